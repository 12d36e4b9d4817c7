"""Interpolants, networks, the transports made of them, and the training loop."""
