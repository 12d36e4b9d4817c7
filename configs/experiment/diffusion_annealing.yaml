# a diffusion model of alanine dipeptide, trained at 800 K and steered to 300 K
molecule:
  topology: ../../systems/alanine-dipeptide/alanine-dipeptide.prmtop
  coordinates: ../../systems/alanine-dipeptide/alanine-dipeptide.crd
states:
  hot: {temperature: 800}
  cold: {temperature: 300}
diffusion:
  task: annealing
  samples: 400000
  correctors: [none, fkc, rnc-1-0, rnc-0.6-0.4, rnc]
