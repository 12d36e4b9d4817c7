# from the energy alone: a mixture of 40 Gaussians in a plane
sample:
  target: gmm40
method: ais
