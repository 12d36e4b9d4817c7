# MCMC on a learned energy of alanine dipeptide in water, with and without the path-ratio regulariser
molecule:
  topology: ../../systems/alanine-dipeptide/alanine-dipeptide.prmtop
  coordinates: ../../systems/alanine-dipeptide/alanine-dipeptide.crd
states:
  water: {temperature: 300, solvent: obc2}
diffusion:
  task: energy
  forces: false
  width: 128
  training_steps: 4000
  particles: 4000
  sweeps: 900
