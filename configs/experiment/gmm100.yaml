# Gaussian mixtures in 100 dimensions: 40 wide components → 16 narrow ones
states:
  A: {model: mixture, settings: {components: 40, dim: 100, width: 0.126928011, span: 4, seed: 0}}
  B: {model: mixture, settings: {components: 16, dim: 100, width: 0.048587352, span: 4, seed: 10}}
method: transport
target_error: 0.03
max_minutes: 30
