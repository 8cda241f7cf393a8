"""Frailty laws: one to a file, on the interface of `Frailty`."""
