"""For each kind of state, a sampler of its equilibrium ensemble."""
