"""Writes Sage 2.3 Systems with NAGL's charges, for `accuracy.py` and `potentials.py`. Needs the OpenFF toolkit.

python workflows/benchmarks/sage.py FILE.csv FOLDER COUNT
"""

import csv
import sys
from pathlib import Path

import openmm
from openff.toolkit import ForceField, Molecule

if __name__ == "__main__":
    table, folder, count = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
    sage = ForceField("openff_unconstrained-2.3.0.offxml")
    folder.mkdir(parents=True, exist_ok=True)
    for row in list(csv.DictReader(table.read_text().splitlines()))[:count]:
        molecule = Molecule.from_smiles(row["smiles"], allow_undefined_stereo=True)
        molecule.generate_conformers(n_conformers=1)
        system = sage.create_openmm_system(molecule.to_topology())
        (folder / f"{row['id']}.xml").write_text(openmm.XmlSerializer.serialize(system))
        molecule.to_file(str(folder / f"{row['id']}.pdb"), "pdb")
