"""Energies, transition kernels and the path log-ratio."""
