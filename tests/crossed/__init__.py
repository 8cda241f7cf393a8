"""Whole analyses that cross every feature with every other. `design.py` lists the features."""
