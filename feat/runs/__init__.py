"""Whole calculations: routes, budget, run folder and resume."""
