"""Coordinates in which to learn: the Z-matrix, whitening, and symmetries."""
