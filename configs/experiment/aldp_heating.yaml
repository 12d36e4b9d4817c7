# alanine dipeptide in vacuum: 300 K → 500 K
molecule:
  topology: ../../systems/alanine-dipeptide/alanine-dipeptide.prmtop
  coordinates: ../../systems/alanine-dipeptide/alanine-dipeptide.crd
states:
  cold: {temperature: 300}
  hot: {temperature: 500}
method: transport
