# feat with all that SMILES input needs. From a checkout:  conda env create -f environment.yml && conda activate feat
name: feat
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - ambertools>=24
  - rdkit>=2025.9
  - pytorch-cpu>=2.6
  - pandas
  - pip
  - pip: [.]
