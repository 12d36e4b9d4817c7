"""Maps, interpolants, networks and the training loop."""
