"""Energies and forces: the compiled kernel, OpenMM, torch functions and analytic models."""
