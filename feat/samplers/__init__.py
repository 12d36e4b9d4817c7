"""Samplers that need only an energy. A mode search fits a normalised reference, which each carries to the target."""
