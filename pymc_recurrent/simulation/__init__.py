"""From a specification and values of its parameters to paths. Start at `kernel.run_paths`."""
