# the FEAT paper's ALDP-S: OBC1's surface-area term alone → all of OBC1
molecule:
  topology: ../../systems/alanine-dipeptide/alanine-dipeptide.prmtop
  coordinates: ../../systems/alanine-dipeptide/alanine-dipeptide.crd
  temperature: 300
  solvent: obc1
states:
  nonpolar: {polar_solvation: false}  # what the paper calls vacuum
  obc1: {}
method: transport
