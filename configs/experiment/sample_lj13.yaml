# from the energy alone: a cluster of 13 Lennard-Jones particles
sample:
  target: lj13
method: ais
target_error: 0.02
