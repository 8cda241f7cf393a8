"""Numerical PyTensor Ops, with their numba and JAX forms."""
