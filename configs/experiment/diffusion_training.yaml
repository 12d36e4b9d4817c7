# a diffusion model of alanine dipeptide at 300 K, saved and sampled
molecule:
  topology: ../../systems/alanine-dipeptide/alanine-dipeptide.prmtop
  coordinates: ../../systems/alanine-dipeptide/alanine-dipeptide.crd
states:
  vacuum: {temperature: 300}
diffusion:
  task: training
  training_steps: 2400
