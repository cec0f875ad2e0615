"""All that prediction needs, as plain data. Imports NumPy and, for long work, Numba."""
