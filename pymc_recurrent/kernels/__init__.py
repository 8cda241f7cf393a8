"""Plain numba code: how it is compiled and cached, and the loops that use SIMD."""

# Imported for its effect, which must come before anything is compiled.
from pymc_recurrent.kernels import whole_powers  # noqa: F401
