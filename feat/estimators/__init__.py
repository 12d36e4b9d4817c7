"""Works in, a typed estimate and verdict out. Everything here is in kT, and needs only NumPy."""
