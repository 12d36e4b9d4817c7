# alanine dipeptide, 300 K: vacuum → OBC1
molecule:
  topology: ../../systems/alanine-dipeptide/alanine-dipeptide.prmtop
  coordinates: ../../systems/alanine-dipeptide/alanine-dipeptide.crd
  temperature: 300
states:
  vacuum: {solvent: vacuum}
  obc1: {solvent: obc1}
method: transport
