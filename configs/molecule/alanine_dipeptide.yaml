topology: ../../systems/alanine-dipeptide/alanine-dipeptide.prmtop
coordinates: ../../systems/alanine-dipeptide/alanine-dipeptide.crd
