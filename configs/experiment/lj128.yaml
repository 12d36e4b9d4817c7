# 128 particles in a harmonic trap: ideal gas → Lennard-Jones droplet
states:
  A: {model: cluster, settings: {particles: 128, depth: 0}}
  B: {model: cluster, settings: {particles: 128, depth: 2}}
method: transport
target_error: 0.5
max_minutes: 45
