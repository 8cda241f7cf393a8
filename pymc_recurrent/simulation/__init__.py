"""From a specification and values of its parameters to paths. Start at `first_reaction.run_paths`."""
