"""From a specification and exactly observed paths to the spells of each clock."""
