"""From a specification and its parameters to paths. Start at `first_reaction.run_paths`."""
