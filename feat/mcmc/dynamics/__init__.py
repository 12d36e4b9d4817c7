"""Equilibrium runs and switches of a `OpenMMSystem`, on OpenMM's own integrator and platforms."""
