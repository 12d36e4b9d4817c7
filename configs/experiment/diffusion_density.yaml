# a diffusion model's log density on a 10-dimensional mixture: each estimator's error against its cost
diffusion:
  task: density
  mixtures:
    - {components: 8, dim: 10, width: 0.2, span: 4, seed: 1}
