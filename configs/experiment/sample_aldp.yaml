# from the energy alone: alanine dipeptide's absolute free energy in vacuum, 300 K
sample:
  target: molecule
molecule:
  topology: ../../systems/alanine-dipeptide/alanine-dipeptide.prmtop
  coordinates: ../../systems/alanine-dipeptide/alanine-dipeptide.crd
states:
  vacuum: {solvent: vacuum}
method: ais
