"""Quantum-level potentials: tautomers against experiment, exactness, calls, and plain dynamics. Needs AmberTools.

    python workflows/benchmarks/potentials.py tautomers FILE.csv --potential aimnet2 --rows 0:60:2
    python workflows/benchmarks/potentials.py exact
    python workflows/benchmarks/potentials.py calls --potential aimnet2
    python workflows/benchmarks/potentials.py dynamics --potential aimnet2

Tautomers are kept under runs/, so a stopped benchmark goes on.
"""

import argparse
import csv
import json
import time
from pathlib import Path

import commands
import numpy as np

import feat

KT = 0.0019872043 * 298.15  # kcal/mol


def pair(row, given):
    """Its second row, with the seconds that it took."""
    folder = Path("runs", f"tautomers-{given.potential}-{given.solvent}", row["id"])
    if not (kept := folder.with_suffix(".json")).exists():
        began, keys = time.perf_counter(), {"potential": given.potential, "weights": given.weights}
        rows = feat.tautomers(
            [row["smiles_1"], row["smiles_2"]], given.solvent, error=0.5, max_minutes=4, output=folder, **keys
        )
        kept.write_text(json.dumps(rows[-1] | {"seconds": time.perf_counter() - began}))
    return json.loads(kept.read_text())


def tautomers(given):
    table = list(csv.DictReader(Path(given.file).read_text().splitlines()))
    commands.header("id", "first", "second", "feat, kcal/mol", "experiment", "verdict", "seconds")
    found = []
    for row in table[slice(*map(int, given.rows.split(":")))]:
        own, measured = pair(row, given), -KT * np.log(10) * float(row["log_k"])
        found.append((np.nan if own["dg_kcal_mol"] is None else own["dg_kcal_mol"], measured, own["seconds"]))
        cells = f"{found[-1][0]:.1f} ± {own['error_kcal_mol'] or 0:.1f}", f"{measured:.1f}", own["verdict"]
        commands.row(row["id"], row["smiles_1"], row["smiles_2"], *cells, f"{own['seconds']:.0f}")
    ours, theirs, seconds = np.transpose(found)
    clear, gaps = np.abs(theirs) > KT * np.log(10), (ours - theirs)[np.isfinite(ours)]
    print(f"\n{len(gaps)} of {len(ours)} have an answer: RMSE {np.sqrt(np.mean(gaps**2)):.2f}", end=", ")
    print(
        f"mean absolute error {np.abs(gaps).mean():.2f}. Seconds: median {np.median(seconds):.0f}, most {seconds.max():.0f}."
    )
    print(f"The major form is right in {(ours * theirs > 0)[clear].sum()} of the {clear.sum()} with |log K| > 1.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tautomers,)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("file", nargs="?", help="with the columns id, smiles_1, smiles_2 and log_k")
    parser.add_argument("--potential", default="gfn2-xtb")
    parser.add_argument("--weights")
    parser.add_argument("--solvent", default="water")
    parser.add_argument("--rows", default="0:1000", help="a slice, such as 0:60:2, to share the work between cores")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
