"""Equilibrium runs and switches of a `SimulatedState`, on OpenMM's own integrator and platforms."""
