"""Solvation free energies in explicit solvent, as whole commands at the default ±0.1 kcal/mol.

    python workflows/benchmarks/solvation.py freesolv FOLDER   # with freesolv.csv, and freesolv/ID.prmtop and .inpcrd
    python workflows/benchmarks/solvation.py repeats|bias|solvents|conformers|large

Each finished run is kept in runs/solvation.jsonl, so a stopped benchmark goes on. Delete that file to remeasure.
`conformers` and `large` need AmberTools.
"""

import argparse
import csv
import json
import math
import tempfile
from pathlib import Path

import commands
import numpy as np
import yaml
from commands import header, row

KCAL = 0.0019872043 * 298.15
KEPT = Path("runs", "solvation.jsonl")
FOLDER = Path(__file__).parent / "molecules"
REPEATED = ("butynol", "methyltetrahydrofuran", "naphthol")
# g/mol, and g/ml at 298.15 K (CRC Handbook of Chemistry and Physics)
MEASURED = {
    "water": (18.015, 0.9970),
    "methanol": (32.042, 0.7866),
    "octanol": (130.23, 0.8216),
    "hexane": (86.178, 0.6548),
    "toluene": (92.141, 0.8622),
    "chloroform": (119.38, 1.4797),
    "dmso": (78.13, 1.0954),
    "acetonitrile": (41.053, 0.7766),
}
# SMILES, and SMARTS for the torsion whose two conformers are tried as starts
TURNED = {
    "aspirin": ("CC(=O)Oc1ccccc1C(=O)O", "O=CO[H]", (0, 180)),
    "N-methylacetamide": ("CC(=O)NC", "O=CN[C]", (0, 180)),
    "ethylene glycol": ("OCCO", "OCCO", (60, 180)),
}
LARGE = "COC(=O)N(OC)c1ccccc1COc1ccn(-c2ccc(Cl)cc2)n1"  # pyraclostrobin, of 45 atoms


def solvation(stem, seed=0, coordinates=None, **state):
    """Gas → solvent in kcal/mol, with the run's costs and its solvent's metrics."""
    stem = FOLDER / stem / stem if isinstance(stem, str) else stem
    key = json.dumps([stem.name, seed, coordinates and coordinates.name, state])
    KEPT.parent.mkdir(exist_ok=True)
    KEPT.touch()
    if key not in (kept := dict(map(json.loads, KEPT.read_text().splitlines()))):
        files = {
            "topology": f"{stem.absolute()}.prmtop",
            "coordinates": str(coordinates or f"{stem.absolute()}.inpcrd"),
        }
        job = {
            "molecule": files | {"temperature": 298.15},
            "states": {"gas": {}, "liquid": {"solvent": "water"} | state},
        }
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
            yaml.safe_dump(job | {"seed": seed}, file, sort_keys=False)
            record = commands.run(file.name)
        kept[key] = {name: record[name] for name in ("verdict", "reasons", "wall", "megabytes")}
        kept[key] |= {
            name: KCAL * (math.nan if record[name] is None else record[name]) for name in ("delta_f", "error")
        }
        kept[key] |= record["metrics"].get("solvent", {}).get("liquid", {})
        with KEPT.open("a") as file:
            print(json.dumps([key, kept[key]]), file=file)
    return kept[key]


def shown(record):
    return commands.shown(record, 2)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def freesolv(given):
    entries = list(csv.DictReader((given.folder / "freesolv.csv").read_text().splitlines()))[: given.count or 60]
    header("molecule", "atoms", "feat", "FreeSolv's calculation", "gap", "seconds")
    for entry in entries:
        entry |= solvation(given.folder / "freesolv" / entry["id"])
        entry["gap"] = entry["delta_f"] - float(entry["gaff_tip3p"])
        row(
            entry["name"],
            entry["atoms"],
            shown(entry),
            entry["gaff_tip3p"],
            f"{entry['gap']:+.2f}",
            f"{entry['wall']:.0f}",
        )
    gaps, small = [e["gap"] for e in entries], [e["wall"] for e in entries if int(e["atoms"]) <= 20]
    print(f"\nGap: RMS {rms(gaps):.2f}, mean {np.mean(gaps):+.2f}, median {np.median(gaps):+.2f} kcal/mol")
    print(f"RMS from experiment: {rms([e['delta_f'] - float(e['experiment']) for e in entries]):.2f} kcal/mol")
    print(
        f"Median up to 20 atoms: {np.median(small):.0f} s. Most memory: {max(e['megabytes'] for e in entries):.0f} MB"
    )


def repeats(given):
    header("molecule", "mean", "spread", "reported error", "median seconds")
    ratios = []
    for name in REPEATED:
        runs = [solvation(name, seed) for seed in range(given.count or 8)]
        values, error = [run["delta_f"] for run in runs], rms([run["error"] for run in runs])
        ratios.append(np.std(values, ddof=1) / error)
        seconds = np.median([run["wall"] for run in runs])
        row(name, f"{np.mean(values):.2f}", f"{ratios[-1] * error:.3f}", f"{error:.3f}", f"{seconds:.0f}")
    print(f"\nSpread over error: {rms(ratios):.2f}")


def bias(given):
    """Against the mean of `repeats`, over the same three molecules."""
    header("change", *REPEATED, "mean")
    usual = {name: [solvation(name, seed) for seed in range(8)] for name in REPEATED}
    for label, state in {"half the step": {"timestep": 6}, "a box of 2.1 nm": {"box": 2.1}}.items():
        shifts = []
        for name in REPEATED:
            both = usual[name], [solvation(name, seed, **state) for seed in range(100, 100 + (given.count or 2))]
            before, after = (np.mean([run["delta_f"] for run in runs]) for runs in both)
            shifts.append(
                (after - before, math.hypot(*(rms([r["error"] for r in runs]) / len(runs) ** 0.5 for runs in both)))
            )
        shifts.append((np.mean([s for s, _ in shifts]), rms([e for _, e in shifts]) / len(shifts) ** 0.5))
        row(label, *(f"{shift:+.2f} ± {error:.2f}" for shift, error in shifts))


def solvents(given):
    header("solvent", "g/ml", "from experiment", "butynol, kcal/mol", "seconds")
    for name, (mass, density) in MEASURED.items():
        run = solvation("butynol", **({} if name == "water" else {"solvent": name}))
        own = run["molecules_per_nm3"] * mass / 602.214
        row(name, f"{own:.3f}", f"{own / density - 1:+.1%}", shown(run), f"{run['wall']:.0f}")


def conformers(given):
    from rdkit import Chem
    from rdkit.Chem import rdDetermineBonds, rdMolTransforms

    from feat.molecules.files import load_molecule

    header("molecule", "from one conformer", "from the other", "seconds")
    for name, (smiles, pattern, angles) in TURNED.items():
        stem, runs = commands.prepared(smiles), []
        own = load_molecule(stem.with_suffix(".prmtop"), stem.with_suffix(".inpcrd"))
        lines = [
            f"{a.element.symbol} {x} {y} {z}"
            for a, (x, y, z) in zip(own.topology.atoms(), 10 * own.positions, strict=True)
        ]
        rdDetermineBonds.DetermineBonds(molecule := Chem.MolFromXYZBlock("\n".join([str(len(lines)), "", *lines])))
        atoms = molecule.GetSubstructMatch(Chem.MolFromSmarts(pattern.replace("[H]", "[#1]")))
        for seed, angle in enumerate(angles):
            rdMolTransforms.SetDihedralDeg(molecule.GetConformer(), *atoms, angle)
            numbers = "".join(
                f"{v:12.7f}" + "\n" * (k % 6 == 5) for k, v in enumerate(molecule.GetConformer().GetPositions().ravel())
            )
            (path := stem.with_name(f"{name}-{angle}.inpcrd")).write_text(
                f"{name}\n{len(lines):5}\n{numbers.rstrip()}\n"
            )
            runs.append(solvation(stem, seed, path))
        row(name, *map(shown, runs), ", ".join(f"{run['wall']:.0f}" for run in runs))


def large(given):
    run = solvation(commands.prepared(LARGE))
    print(f"{shown(run)} kcal/mol in {run['wall']:.0f} s and {run['megabytes']:.0f} MB, with {run['molecules']} waters")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (freesolv, repeats, bias, solvents, conformers, large)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--count", type=int, help="of molecules, or of seeds")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
