"""Chemistry: molecule files, bonds and rings, solvent models, and force-field parameters."""
