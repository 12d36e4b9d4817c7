"""Runs jobs: the folder, checkpoints, worker processes and outputs. The algorithms are in the packages below."""
