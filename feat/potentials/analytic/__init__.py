"""Analytic systems: torch energies in kT, from a batch (n, d) to (n,)."""
