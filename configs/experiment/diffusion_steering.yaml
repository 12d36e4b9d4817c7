# diffusion models of mixtures, steered: reward tilting, annealing, a product and classifier-free guidance
diffusion:
  task: steering
  mixtures:
    - means: [[-3, 0, 1], [3, 1, 0], [0, 4, -1], [1, -3, 2]]
      widths: [0.4, 0.5, 0.4, 0.45]
      weights: [0.35, 0.3, 0.2, 0.15]
    - means: [[-2.8, 0, 1], [3, 1.2, 0], [0, 4, -1], [1, -3, 1.8]]
      widths: [0.4, 0.45, 0.4, 0.4]
      weights: [0.2, 0.2, 0.3, 0.3]
  tilt: [0.4, 0.2]
  beta: 3
  guidance: 2
