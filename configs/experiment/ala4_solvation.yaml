# alanine tetrapeptide (Ace-Ala₃-Nme, 42 atoms), 300 K: vacuum → OBC2
molecule:
  topology: ../../systems/alanine-tetrapeptide/alanine-tetrapeptide.prmtop
  coordinates: ../../systems/alanine-tetrapeptide/alanine-tetrapeptide.inpcrd
  temperature: 300
states:
  vacuum: {solvent: vacuum}
  water: {solvent: obc2}
method: transport
target_error: 0.1
