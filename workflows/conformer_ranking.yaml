# Ranks the three rotamers of but-3-yn-1-ol in water:  feat run workflows/conformer_ranking.yaml
# The two gauche forms are mirror images, so their agreement checks the run.
molecule:
  topology: benchmarks/molecules/butynol/butynol.prmtop
  coordinates: benchmarks/molecules/butynol/butynol.inpcrd
  solvent: obc2
states:
  anti: {region: [{torsion: [1, 2, 3, 4], degrees: [120, -120]}]}
  gauche+: {region: [{torsion: [1, 2, 3, 4], degrees: [0, 120]}]}
  gauche-: {region: [{torsion: [1, 2, 3, 4], degrees: [-120, 0]}]}
