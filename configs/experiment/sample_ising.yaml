# from the energy alone: the 16 × 16 Ising model at its critical point
sample:
  target: ising
  side: 16
  beta: 0.4407
method: mdns
target_error: 0.003
