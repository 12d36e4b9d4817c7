"""Experiments that train a diffusion model, use it, and compare with the truth."""
