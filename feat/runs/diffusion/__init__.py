"""Diffusion models of states, and the jobs that try them."""
