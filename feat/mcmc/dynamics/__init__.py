"""Equilibrium runs and switches of an `OpenMMSystem`, on OpenMM's own integrator and platforms."""
