"""Samplers that need only an energy. A survey finds a normalised reference; each method carries it to the target."""
