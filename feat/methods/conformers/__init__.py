"""A molecule's conformers and their populations, by counting equilibrium frames."""
