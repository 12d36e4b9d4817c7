# φ⁴ theory on a 16 × 16 lattice: umbrella at magnetisation −0.3 → 0.6
states:
  A: {model: phi4, settings: {size: 16, mass_squared: -1, coupling: 0.8, umbrella: 5, centre: -0.3}}
  B: {model: phi4, settings: {size: 16, mass_squared: -1, coupling: 0.8, umbrella: 5, centre: 0.6}}
method: transport
target_error: 0.02
max_minutes: 30
