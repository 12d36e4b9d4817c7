# a diffusion model of a mixture, fine-tuned to a reward by adjoint matching
diffusion:
  task: finetuning
  mixtures:
    - means: [[-3, 0, 1], [3, 1, 0], [0, 4, -1], [1, -3, 2]]
      widths: [0.4, 0.5, 0.4, 0.45]
      weights: [0.35, 0.3, 0.2, 0.15]
  tilt: [0.4, 0.2]
  training_steps: 4000
