# The benchmark molecules. `python build.py` makes <name>/<name>.prmtop and <name>.inpcrd from this file.
#
# smiles     GAFF2 and AM1-BCC, by `feat prepare`
# sequence   ff14SB, by tleap
# held_out   not to be run while developing a method, only to judge it
# torsion    four atom indices, from 0, that tell two conformers apart
# windows    the two conformers, in degrees; each runs upward, wrapping at 360, with its edges on the barriers
# flipped    torsions, as [i, j, k, l, degrees], that turn the structure into <name>-flipped.inpcrd

tripeptide:
  sequence: ACE ALA PHE SER NME
  atoms: 53
  tests: size; many coupled torsions; chi1 of the phenylalanine
  torsion: [16, 18, 20, 23]
  windows: [[120, -105], [-105, 0]]
methylcyclohexanone:
  smiles: 'C[C@@H]1CCCC(=O)C1'
  atoms: 20
  tests: a flipping six-ring, with the methyl group equatorial or axial
  torsion: [1, 2, 3, 4]
  windows: [[0, 180], [-180, 0]]
  flipped:
    - [1, 2, 3, 4, -56]
    - [2, 3, 4, 5, 51]
    - [3, 4, 5, 7, -48]
    - [4, 5, 7, 1, 48]
    - [5, 7, 1, 2, -51]
    - [7, 1, 2, 3, 56]
proline:
  sequence: ACE PRO NME
  atoms: 26
  tests: a puckering five-ring; a trans or cis peptide bond
  torsion: [1, 4, 6, 16]
  windows: [[90, -90], [-90, 90]]
hydrogen-sulfide:
  smiles: 'S'
  atoms: 3
  tests: three atoms, bent
hydrogen-cyanide:
  smiles: 'C#N'
  atoms: 3
  tests: three atoms, linear
butyronitrile:
  smiles: 'CCCC#N'
  atoms: 12
  tests: a nitrile; anti or gauche
  torsion: [0, 1, 2, 3]
  windows: [[120, -120], [-120, 120]]
butynol:
  smiles: 'C#CCCO'
  atoms: 11
  tests: a terminal alkyne; anti or gauche
  torsion: [1, 2, 3, 4]
  windows: [[125, -125], [-125, 125]]
hexadiyne:
  smiles: 'CC#CC#CC'
  atoms: 12
  tests: four linear angles in a row, between two free rotors
naphthol:
  smiles: 'Oc1cccc2ccccc12'
  atoms: 19
  tests: fused aromatic rings; the two sides of the hydroxyl group
  torsion: [11, 0, 1, 2]
  windows: [[-100, 100], [100, -100]]
bipyridine:
  smiles: 'n1ccccc1-c1ccccn1'
  atoms: 20
  tests: a biaryl; its nitrogens anti or syn
  torsion: [0, 5, 6, 11]
  windows: [[68, -68], [-68, 68]]
methyltetrahydrofuran:
  smiles: 'C[C@@H]1CCCO1'
  atoms: 16
  tests: a pseudorotating five-ring
  held_out: true
ethylmethylacetamide:
  smiles: 'CCN(C)C(C)=O'
  atoms: 18
  tests: the two isomers of a tertiary amide
  torsion: [1, 2, 4, 6]
  windows: [[-80, 80], [80, -80]]
  flipped:
    - [1, 2, 4, 6, 180]
ethylmethylamine:
  smiles: 'CCNC'
  atoms: 13
  tests: amine inversion; the two windows are mirror images, so their difference is exactly zero
  torsion: [1, 2, 3, 9]
  windows: [[0, 180], [-180, 0]]
butyrate:
  smiles: 'CCCC(=O)[O-]'
  atoms: 13
  tests: an anion; anti or gauche
  torsion: [0, 1, 2, 3]
  windows: [[120, -120], [-120, 120]]
ephedrinium:
  smiles: 'C[NH2+][C@@H](C)[C@H](O)c1ccccc1'
  atoms: 28
  tests: a cation with two stereocentres
  held_out: true
  torsion: [1, 2, 4, 5]
  windows: [[-10, 130], [-135, -10]]
pentenol:
  smiles: 'CC/C=C\CO'
  atoms: 16
  tests: a Z double bond, which must stay Z
  held_out: true
halothane:
  smiles: 'FC(F)(F)[C@H](Cl)Br'
  atoms: 8
  tests: fluorine, chlorine and bromine; a stereocentre
paracetamol:
  smiles: 'CC(=O)Nc1ccc(O)cc1'
  atoms: 20
  tests: an aromatic drug; a trans or cis secondary amide
  torsion: [0, 1, 3, 4]
  windows: [[90, -90], [-90, 90]]
ibuprofen:
  smiles: 'CC(C)Cc1ccc(cc1)[C@H](C)C(=O)O'
  atoms: 33
  tests: a drug with a stereocentre; a syn or anti carboxylic acid
  torsion: [10, 12, 14, 32]
  windows: [[68, -72], [-72, 68]]
tolbutamide:
  smiles: 'CCCCNC(=O)NS(=O)(=O)c1ccc(C)cc1'
  atoms: 36
  tests: a sulfonamide drug with a flexible chain
  held_out: true
  torsion: [0, 1, 2, 3]
  windows: [[125, -125], [-125, 125]]
lidocaine:
  smiles: 'CCN(CC)CC(=O)Nc1c(C)cccc1C'
  atoms: 39
  tests: a drug with a hindered aryl rotor, an amide and an inverting amine
  torsion: [5, 6, 8, 9]
  windows: [[90, -90], [-90, 90]]
propranolol:
  smiles: 'CC(C)NC[C@H](O)COc1cccc2ccccc12'
  atoms: 40
  tests: a drug with fused rings, a stereocentre and a long chain with hydrogen bonds
  torsion: [5, 7, 8, 9]
  windows: [[115, -115], [-115, 115]]
