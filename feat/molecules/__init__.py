"""Molecule files, force fields and internal coordinates."""
