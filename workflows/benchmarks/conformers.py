"""`feat conformers` beside CREST, and against molecular balances. Needs AmberTools.

    python workflows/benchmarks/conformers.py crest ibuprofen       # needs crest on the PATH
    python workflows/benchmarks/conformers.py balances FILE.csv B1 C6 --minutes 2

Runs are kept under runs/, so a stopped benchmark goes on.
"""

import argparse
import csv
import subprocess
import time
from pathlib import Path

import commands
import mdtraj
import numpy as np
from rdkit import Chem
from rdkit.Chem import rdMolAlign

import feat
from feat.molecules.chemistry import lewis_structure

DRUGS = {
    "ibuprofen": "CC(C)Cc1ccc(cc1)[C@H](C)C(=O)O",
    "lidocaine": "CCN(CC)CC(=O)Nc1c(C)cccc1C",
    "imatinib": "Cc1ccc(NC(=O)c2ccc(CN3CCN(C)CC3)cc2)cc1Nc1nccc(-c2cccnc2)n1",
}
SAME = 0.5  # Å of heavy-atom RMSD
SOLVENTS = {"chloroform": 4.8, "acetonitrile": 37.5, "methanol": 32.7}  # and their dielectric constants
HARTREE, KT = 627.509, 0.0083144626 * 298.15  # kcal/mol; kJ/mol


def conformers(smiles, folder, *options):
    cost = commands.command("conformers", smiles, "-o", folder, *options)
    return list(Chem.SDMolSupplier(str(folder / "conformers.sdf"), removeHs=False)), cost


def crest_conformers(start, folder):
    """Those within 3 kcal/mol, and the seconds that they took."""
    if not (folder / "seconds").exists():
        folder.mkdir(exist_ok=True)
        Chem.MolToXYZFile(start, str(folder / "start.xyz"))
        command, began = ["crest", "start.xyz", "--gfnff", "--alpb", "water", "-T", "2"], time.perf_counter()
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
        (folder / "seconds").write_text(str(time.perf_counter() - began))
    lines, size, found = (folder / "crest_conformers.xyz").read_text().splitlines(), start.GetNumAtoms() + 2, []
    for first in range(0, len(lines), size):
        if HARTREE * (float(lines[first + 1]) - float(lines[1])) <= 3:
            found.append(Chem.Mol(start))
            rows = [line.split()[1:] for line in lines[first + 2 : first + size]]
            found[-1].GetConformer().SetPositions(np.array(rows, dtype=float))
    return found, float((folder / "seconds").read_text())


def distance(first, second):
    """Mirror images count as equal; for a chiral molecule they never are."""
    first, second = (Chem.RemoveHs(each) for each in (first, second))
    direct = rdMolAlign.GetBestRMS(first, second)
    first.GetConformer().SetPositions(-first.GetConformer().GetPositions())
    return min(direct, rdMolAlign.GetBestRMS(first, second))


def crest(given):
    commands.header("molecule", "feat: s", "conformers", "CREST: s", "conformers", "CREST's found", "feat's found")
    for name in given.names:
        ours, cost = conformers(DRUGS[name], Path("runs", f"conformers-{name}"))
        theirs, seconds = crest_conformers(ours[-1], Path("runs", f"crest-{name}"))
        near = np.array([[distance(a, b) < SAME for b in theirs] for a in ours])
        shares = (f"{near.any(axis).mean():.0%}" for axis in (0, 1))
        commands.row(name, f"{cost['wall']:.0f}", len(ours), f"{seconds:.0f}", len(theirs), *shares)


def balance(smiles, solvent, folder, given):
    """G(|φ| > 90°) − G(|φ| < 90°) and its error, in kJ/mol, from all frames of the search for conformers."""
    solvent, options = (solvent, []) if given.explicit else ("obc2", [f"dielectric={SOLVENTS[solvent]}"])
    if not (folder / "results.csv").exists():
        options += ["--solvent", solvent, "--error", "0.2", f"max_minutes={given.minutes}"]
        commands.command("conformers", smiles, "-o", folder, *options)
    own = next(folder.glob("molecules/*"))
    mol = lewis_structure(feat.State.from_files(own / "molecule.prmtop", own / "molecule.inpcrd").molecule)
    atoms = mol.GetSubstructMatch(Chem.MolFromSmarts("c[NX3][CH1]=O"))
    samples = feat.load_samples(own, solvent)
    share = samples.average(lambda frames: np.cos(mdtraj.compute_dihedrals(frames, [atoms], periodic=False)) > 0)
    return KT * np.log(share.value / (1 - share.value)), KT * share.error / share.value / (1 - share.value)


def balances(given):
    table = list(csv.DictReader(Path(given.names[0]).read_text().splitlines()))
    commands.header("balance", *(f"{solvent}: feat, NMR" for solvent in SOLVENTS), "r")
    correlations = []
    for name in given.names[1:]:
        rows = [
            next(row for row in table if (row["id"], row["solvent"], row["flag"]) == (name, each, ""))
            for each in SOLVENTS
        ]
        folders = (
            Path("runs", f"{'balance' if given.explicit else 'implicit'}-{name}-{solvent}") for solvent in SOLVENTS
        )
        ours = [
            balance(row["smiles"], row["solvent"], folder, given) for row, folder in zip(rows, folders, strict=True)
        ]
        theirs = [float(row["dg_kj_mol"]) for row in rows]
        correlations.append(np.corrcoef([value for value, _ in ours], theirs)[0, 1])
        commands.row(
            name,
            *(f"{a:.1f} ± {error:.1f}, {b:.1f}" for (a, error), b in zip(ours, theirs, strict=True)),
            f"{correlations[-1]:.2f}",
        )
    print(f"\nMedian r: {np.median(correlations):.2f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (crest, balances)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--minutes", type=float, default=30, help="for each balance in each solvent")
    parser.add_argument("--explicit", action="store_true", help="real solvents, in place of their dielectric constants")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
