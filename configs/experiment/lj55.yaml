# 55 particles in a harmonic trap: ideal gas → Lennard-Jones droplet
states:
  A: {model: cluster, settings: {particles: 55, depth: 0}}
  B: {model: cluster, settings: {particles: 55, depth: 2}}
method: transport
target_error: 0.07
max_minutes: 45
