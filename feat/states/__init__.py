"""Thermodynamic states: an energy with its region and samples."""
