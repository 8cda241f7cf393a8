"""Plain numba code: how it is compiled and cached, and the loops that use SIMD."""
