# tetraalanine (a zwitterion of 43 atoms), 300 K: vacuum → OBC2
molecule:
  topology: ../../systems/tetraalanine/tetraalanine.prmtop
  coordinates: ../../systems/tetraalanine/tetraalanine.inpcrd
  temperature: 300
states:
  vacuum: {solvent: vacuum}
  water: {solvent: obc2}
method: transport
target_error: 0.1
