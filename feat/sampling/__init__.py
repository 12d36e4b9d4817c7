"""Equilibrium sampling and its diagnostics."""
