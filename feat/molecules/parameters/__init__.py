"""A force field's parameters, read from an OpenMM System into tables."""
