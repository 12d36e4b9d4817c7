# from the energy alone: 4 particles in a plane with a double well between each pair
sample:
  target: dw4
method: ais
