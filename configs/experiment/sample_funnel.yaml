# from the energy alone: the funnel in 10 dimensions
sample:
  target: funnel
method: ais
target_error: 0.003
