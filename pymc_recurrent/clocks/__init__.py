"""Clocks, and what switches them on and off: a graph of states, or rules."""
