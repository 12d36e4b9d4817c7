# equal-density sampling of two diffusion models: OR and AND
diffusion:
  task: superposition
  mixtures:
    - {means: [[-2, 2], [-2, -2]], widths: 0.6, weights: [0.7, 0.3]}
    - {means: [[1, 2], [1, -2]], widths: 0.6, weights: [0.4, 0.6]}
  weights: [0.75, 0.25]
  training_steps: 3000
