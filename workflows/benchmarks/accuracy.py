"""The error of `feat solvation` and `feat logp` against experiment. Needs AmberTools.

    python workflows/benchmarks/accuracy.py solvation FILE.csv [--count 30] [--error 0.3] [charges=am1bcc]

The file has `smiles` and the measured value as `experiment` or `logp`; if it has a `solvent`, only the rows of the
command's default count. Runs are kept under runs/, so a stopped benchmark goes on, and a larger count adds to it.
"""

import argparse
import csv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import commands
import numpy as np

PEERS = ("gaff_tip3p", "cosmors")  # columns of published calculations


def read(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def from_smiles(given, entries, folder):
    (folder / "list.smi").write_text(
        "".join(f"{each['smiles']} {each.get('name', each.get('id'))}\n" for each in entries)
    )
    cost = commands.command(given.question, folder / "list.smi", "--error", given.error, "-o", folder, *given.overrides)
    print(f"{cost['wall']:.0f} s, {cost['cpu'] / cost['wall']:.1f} busy cores, {cost['megabytes']:.0f} MB")
    return read(folder / "results.csv")


def from_systems(given, entries, folder):
    def one(entry):
        stem, output = given.systems / entry["id"], folder / entry["id"]
        files = f"{stem}.xml", "--coordinates", f"{stem}.pdb"
        commands.command(given.question, *files, "--error", given.error, "-o", output, OMP_NUM_THREADS="1")
        return read(output / "results.csv")[0] | {"name": entry["name"]}

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(one, entries))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("question", choices=["solvation", "logp"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--count", type=int, help="of rows, from the first")
    parser.add_argument("--error", default="0.1")
    parser.add_argument("--systems", type=Path, help="a folder of ID.xml and ID.pdb, as sage.py writes it")
    parser.add_argument("overrides", nargs="*")
    given = parser.parse_intermixed_args()
    ours, theirs, solvent = (
        ("logp", "logp", "octanol") if given.question == "logp" else ("dg_kcal_mol", "experiment", "water")
    )
    entries = [entry for entry in read(given.file) if entry.get("solvent", solvent) == solvent][: given.count]
    model = [given.systems.name] if given.systems else [word for word in given.overrides if "max_minutes" not in word]
    (folder := Path("runs", "-".join([given.file.stem, *model]))).mkdir(parents=True, exist_ok=True)
    rows = (from_systems if given.systems else from_smiles)(given, entries, folder)

    commands.header("molecule", "feat", "experiment", "verdict")
    for row, entry in zip(rows, entries, strict=True):
        entry["feat"] = row[ours]
        value = f"{float(row[ours] or 'nan'):.2f} ± {float(row.get('error') or row.get('error_kcal_mol') or 'nan'):.2f}"
        commands.row(row["name"], value, entry[theirs], f"{row['verdict']} {row['reasons']}")
    answered = [entry for entry in entries if entry["feat"]]
    commands.header(f"on {len(answered)} of {len(rows)}", "RMSE", "mean absolute error", "median", "mean gap")
    for column in ("feat", *(peer for peer in PEERS if peer in entries[0])):
        gaps = np.array([float(entry[column]) - float(entry[theirs]) for entry in answered])
        figures = np.sqrt(np.mean(gaps**2)), np.abs(gaps).mean(), np.median(np.abs(gaps)), gaps.mean()
        commands.row(column, *(f"{figure:.2f}" for figure in figures))
