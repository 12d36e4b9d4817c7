# Molecules whose conformers are hard to connect, for symmetry.py. `chiral` marks those whose labelled atoms have no
# mirror image within the state, so that two mirror regions need not be equal.
dimethylphenanthrene: {smiles: "Cc1cccc2ccc3cccc(C)c3c12"}
tetrahelicene: {smiles: "c1ccc2c(c1)ccc1ccc3ccccc3c12"}
pentahelicene: {smiles: "c1ccc2c(c1)ccc1ccc3ccc4ccccc4c3c12"}
hexahelicene: {smiles: "c1ccc2c(c1)ccc1ccc3ccc4ccc5ccccc5c4c3c12"}
dimethyltetrahelicene: {smiles: "Cc1cccc2ccc3ccc4cccc(C)c4c3c12"}
corannulene: {smiles: "c1cc2ccc3ccc4ccc5ccc1c1c2c3c4c51"}
sumanene: {smiles: "C1c2ccc3Cc4ccc5Cc6ccc1c1c2c3c4c5c61"}
dibutylnaphthalene: {smiles: "CC(C)(C)c1cccc2cccc(C(C)(C)C)c12"}
octamethylnaphthalene: {smiles: "Cc1c(C)c(C)c2c(C)c(C)c(C)c(C)c2c1C"}
tetrachloroperylene: {smiles: "Clc1ccc2ccc(Cl)c3c2c1c1c(Cl)ccc2ccc(Cl)c3c21"}
hydroxyethylmethylphenanthrene: {smiles: "C[C@H](O)c1cccc2ccc3cccc(C)c3c12", chiral: true}
metacyclophane: {smiles: "c1cc2cc(c1)CCc1cccc(c1)CC2"}
paracyclophane: {smiles: "c1cc2ccc1CCc1ccc(cc1)CC2"}
metaparacyclophane: {smiles: "c1cc2cc(c1)CCc1ccc(cc1)CC2"}
dithiametacyclophane: {smiles: "c1cc2cc(c1)CSCc1cccc(c1)CSC2"}
tetraphenylene: {smiles: "c1ccc2c(c1)-c1ccccc1-c1ccccc1-c1ccccc1-2"}
dibenzocyclooctadiene: {smiles: "c1ccc2CCc3ccccc3CCc2c1"}
cyclooctatetraene: {smiles: 'C1=C\C=C/C=C\C=C/1'}
transcyclooctene: {smiles: 'C1CCC/C=C/CC1'}
binol: {smiles: "Oc1ccc2ccccc2c1-c1c(O)ccc2ccccc12"}
dinitrodiphenicacid: {smiles: "OC(=O)c1cccc([N+](=O)[O-])c1-c1c(C(=O)O)cccc1[N+](=O)[O-]"}
methaqualone: {smiles: "Cc1ccccc1-n1c(C)nc2ccccc2c1=O"}
diazepam: {smiles: "CN1C(=O)CN=C(c2ccccc2)c2cc(Cl)ccc12"}
carbamazepine: {smiles: "NC(=O)N1c2ccccc2C=Cc2ccccc12"}
nevirapine: {smiles: "Cc1ccnc2c1NC(=O)c1cccnc1N2C1CC1", chiral: true}
thianthrene: {smiles: "c1ccc2Sc3ccccc3Sc2c1"}
cisdecalin: {smiles: "C1CC[C@@H]2CCCC[C@@H]2C1", chiral: true}
bicyclononane: {smiles: "C1C[C@H]2CCC[C@@H](C1)C2", chiral: true}
manxine: {smiles: "C1CC2CCCN(C1)CCC2", chiral: true}
caprylolactam: {smiles: "O=C1CCCCCCCN1"}
