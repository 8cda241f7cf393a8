"""A register machine, which evaluates scalar expressions inside compiled code."""
