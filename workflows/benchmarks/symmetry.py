"""Checks awkward molecules against what symmetry demands. Needs RDKit and AmberTools.

    python workflows/benchmarks/symmetry.py --output runs/symmetry [NAME ...]

Each molecule is compared with a twin: the same energy with shuffled atoms, from an unrelated and often strained start.

- `mirror`: two regions that are mirror images have equal free energies.
- `twin`: the molecule and its twin have the same absolute free energy.
- `hydration`: they have the same free energy from vacuum to OBC2, by whichever route `auto` takes.

Results are kept in the folder, so a run that was stopped goes on.
"""

import argparse
import json
import time
import zlib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openmm
import torch
import yaml
from rdkit import Chem
from rdkit.Chem import rdDistGeom, rdForceFieldHelpers

import feat
from feat.molecules import graph
from feat.molecules.files import load_molecule
from feat.molecules.geometry import dihedrals
from feat.molecules.prepare import prepare

CHECKS = ("mirror", "twin", "hydration")


def shuffled(system, order):
    """The System whose particle k is this one's particle order[k]."""
    root, place = ElementTree.fromstring(openmm.XmlSerializer.serialize(system)), np.argsort(order)
    for element in root.iter():
        if element.tag == "Particles":
            element[:] = [element[k] for k in order]
        for key in {"p1", "p2", "p3", "p4"} & set(element.attrib):
            element.set(key, str(place[int(element.get(key))]))
    return openmm.XmlSerializer.deserialize(ElementTree.tostring(root, encoding="unicode"))


def strained_start(smiles, seed):
    """The highest in MMFF94 of twenty minimised conformers, in nm."""
    mol = Chem.AddHs(Chem.MolFromSmiles(smiles))
    ids = rdDistGeom.EmbedMultipleConfs(
        mol, 20, randomSeed=seed, useRandomCoords=True, useExpTorsionAnglePrefs=False, useBasicKnowledge=False
    )
    energies = [energy for _, energy in rdForceFieldHelpers.MMFFOptimizeMoleculeConfs(mol, maxIters=5000)]
    sane = [k for k in range(len(ids)) if energies[k] < min(energies) + 25]
    return mol.GetConformer(ids[max(sane, key=energies.__getitem__)]).GetPositions() / 10


def most_twisted(molecule):
    """The torsion of inner atoms that lies farthest from a plane, within a ring if one is twisted."""
    bonds = graph.bond_graph(molecule)
    found = [atoms for atoms in graph.torsions(bonds) if min(bonds.degree[k] for k in atoms) > 1]
    ring_atoms = {atom for rings in graph.ring_systems(bonds) for ring in rings for atom in ring}
    found = [atoms for atoms in found if ring_atoms.issuperset(atoms)]
    sines = dihedrals(torch.as_tensor(molecule.positions)[None], torch.tensor(found))[0].sin().abs()
    return list(found[int(sines.argmax())])


def checked(name, recipe, check, folder, options):
    """The difference that should be zero, or None if there is nothing to check."""
    if not (folder / name / "job.yaml").exists():
        prepare(recipe["smiles"], folder / name, "am1bcc")
    files, seed = [folder / name / f"{name}.{kind}" for kind in ("prmtop", "inpcrd")], zlib.crc32(name.encode()) % 1000
    if check == "mirror":
        if recipe.get("chiral"):
            return None
        torsion = most_twisted(load_molecule(*files))
        regions = ([{"torsion": torsion, "degrees": degrees}] for degrees in ([-180, 0], [0, 180]))
        return feat.free_energy(*(feat.State.from_files(*files, region=region) for region in regions), **options)
    start = strained_start(recipe["smiles"], seed)
    order = np.random.default_rng(seed).permutation(len(start))
    pairs = [
        (molecule := load_molecule(*files, solvent=solvent), shuffled(molecule.system, order))
        for solvent in ("vacuum", "obc2")[: 1 if check == "twin" else 2]
    ]
    own = [feat.State.from_openmm(molecule.system, molecule.positions) for molecule, _ in pairs]
    twins = [feat.State.from_openmm(system, start[order]) for _, system in pairs]
    if check == "twin":
        return feat.free_energy(*own, *twins, **options)
    return feat.free_energy(*twins, **options | {"seed": options["seed"] + 1}) - feat.free_energy(*own, **options)


def main():
    recipes = yaml.safe_load(Path(__file__).with_name("awkward.yaml").read_text())
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(recipes))
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=CHECKS)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--max-minutes", type=float, default=3)
    given = parser.parse_args()
    options = {"seed": given.seed, "max_minutes": given.max_minutes, "method": given.method}
    rows = []
    for name in given.names:
        for check in given.checks:
            path, began = given.output / name / f"{check}-{given.method}-{given.seed}.json", time.monotonic()
            if not path.exists():
                if (result := checked(name, recipes[name], check, given.output, options)) is None:
                    continue
                path.write_text(json.dumps(result.to_dict() | {"seconds": time.monotonic() - began}))
            rows.append(row := json.loads(path.read_text()))
            value = "no estimate" if row["delta_f"] is None else f"{row['delta_f']:+.3f} ± {row['error']:.3f}"
            print(
                f"{name:31} {check:10} {value:16} {row['verdict']:11} {row['method']:10} {row['seconds']:4.0f} s",
                flush=True,
            )
    errors = np.array([row["delta_f"] / row["error"] for row in rows if row["verdict"] == "reliable"])
    print(
        f"{len(errors)} of {len(rows)} are reliable. They lie {np.sqrt(np.mean(errors**2)):.2f} errors from 0 (RMS), "
        f"and at most {abs(errors).max():.1f}. The median time is {np.median([row['seconds'] for row in rows]):.0f} s."
    )


if __name__ == "__main__":
    main()
