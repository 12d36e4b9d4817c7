# from the energy alone: a cluster of 55 Lennard-Jones particles
sample:
  target: lj55
method: ais
target_error: 0.15
max_minutes: 30
