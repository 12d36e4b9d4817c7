# alanine dipeptide in vacuum, 300 K: all other φ → C7ax
molecule:
  topology: ../../systems/alanine-dipeptide/alanine-dipeptide.prmtop
  coordinates: ../../systems/alanine-dipeptide/alanine-dipeptide.crd
  temperature: 300
states:  # φ is atoms 4, 6, 8 and 14; C7ax runs from 0 to 2.15 rad
  other:
    region:
      - {torsion: [4, 6, 8, 14], degrees: [123.186, 360]}
  c7ax:
    region:
      - {torsion: [4, 6, 8, 14], degrees: [0, 123.186]}
method: transport
