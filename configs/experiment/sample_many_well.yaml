# from the energy alone: 16 double wells in 32 dimensions
sample:
  target: many_well
method: ais
