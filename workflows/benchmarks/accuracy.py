"""The error of `feat solvation` and `feat logp` against experiment. Needs AmberTools.

    python workflows/benchmarks/accuracy.py solvation FILE.csv [--count 30] [--error 0.3] [charges=am1bcc]

The file has `smiles` and the measured value as `experiment` or `logp`. Runs are kept under runs/, so a stopped
benchmark goes on, and a larger count adds to it.
"""

import argparse
import csv
from pathlib import Path

import commands
import numpy as np

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("question", choices=["solvation", "logp"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--count", type=int, help="of rows, from the first")
    parser.add_argument("--error", default="0.1")
    parser.add_argument("overrides", nargs="*")
    given = parser.parse_intermixed_args()
    folder = Path("runs", "-".join([given.file.stem, *given.overrides]))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "list.csv").write_text("\n".join(given.file.read_text().splitlines()[: given.count and given.count + 1]))
    cost = commands.command(given.question, folder / "list.csv", "--error", given.error, "-o", folder, *given.overrides)

    ours, theirs = ("logp", "input_logp") if given.question == "logp" else ("dg_kcal_mol", "experiment")
    rows = list(csv.DictReader((folder / "results.csv").read_text("utf-8-sig").splitlines()))
    commands.header("molecule", "feat", "experiment", "verdict")
    for row in rows:
        commands.row(row["name"], f"{float(row[ours] or 'nan'):.2f}", row[theirs], f"{row['verdict']} {row['reasons']}")
    gaps = np.array([float(row[ours]) - float(row[theirs]) for row in rows if row[ours]])
    print(f"\n{len(gaps)} of {len(rows)} answered: RMSE {np.sqrt(np.mean(gaps**2)):.2f}, mean gap {gaps.mean():+.2f}")
    print(f"{cost['wall']:.0f} s, {cost['cpu'] / cost['wall']:.1f} busy cores, {cost['megabytes']:.0f} MB")
