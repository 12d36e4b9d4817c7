# the FEAT paper's ALDP-T: all other φ → C7ax, with OBC1's surface-area term
molecule:
  topology: ../../systems/alanine-dipeptide/alanine-dipeptide.prmtop
  coordinates: ../../systems/alanine-dipeptide/alanine-dipeptide.crd
  temperature: 300
  solvent: obc1
  polar_solvation: false  # what the paper calls vacuum
states:  # φ is atoms 4, 6, 8 and 14; C7ax runs from 0 to 2.15 rad
  other:
    region:
      - {torsion: [4, 6, 8, 14], degrees: [123.186, 360]}
  c7ax:
    region:
      - {torsion: [4, 6, 8, 14], degrees: [0, 123.186]}
method: transport
