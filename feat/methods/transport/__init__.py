"""FEAT: the works of paths along a learned transport."""
