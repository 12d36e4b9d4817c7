"""Transport on each molecule of molecules/set.yaml, against replica exchange with MBAR.

    python workflows/benchmarks/molecule_set.py references [--device cuda] [NAME ...]
    python workflows/benchmarks/molecule_set.py transport [--chart FILE.svg] [--method auto] [NAME ...]

Each molecule has up to three jobs of two states: vacuum → OBC2, 300 → 500 K, and one conformer → the other. The
target is 0.05 kT up to 30 atoms and 0.1 kT above. The references come from `method=mbar`, whose every move has a
Metropolis test and which shares no map or network with the transport; they are kept in molecules/references.json.
"""

import argparse
import json
import math
import resource
import sys
import time
from pathlib import Path

import numpy as np
import yaml
from commands import header, row, shown

import feat
from feat.report.plot import BLUE, INK, ORANGE, Axis, Plot

FOLDER = Path(__file__).parent / "molecules"
MOLECULES = dict(sorted(yaml.safe_load((FOLDER / "set.yaml").read_text()).items(), key=lambda item: item[1]["atoms"]))
COLOURS = {"solvation": BLUE, "heating": ORANGE, "conformers": INK}


def jobs(name):
    """Each job's two sets of state options."""
    entry = MOLECULES[name]
    found = {"solvation": [{}, {"solvent": "obc2"}], "heating": [{}, {"temperature": 500}]}
    if "windows" in entry:
        found["conformers"] = [{"region": [{"torsion": entry["torsion"], "degrees": w}]} for w in entry["windows"]]
    return found


def run(name, options, **settings):
    began, stem = time.perf_counter(), FOLDER / name / name
    states = [feat.State.from_files(f"{stem}.prmtop", f"{stem}.inpcrd", **each) for each in options]
    result = feat.free_energy(*states, **settings)
    record = {key: getattr(result, key) for key in ("delta_f", "error", "verdict", "overlap")}
    return record | {"seconds": time.perf_counter() - began}


def target(name):
    return 0.05 if MOLECULES[name]["atoms"] <= 30 else 0.1


def references(names, device, path, minutes, errors, wanted):
    stored = json.loads(path.read_text()) if path.exists() else {}
    for name in names:
        for job, options in jobs(name).items():
            if job not in wanted:
                continue
            settings = {
                "target_error": errors[job == "conformers"],
                "max_minutes": minutes,
                "seed": 1,
                "device": device,
            }
            record = run(name, options, method="mbar", **settings)
            print(name, job, shown(record), f"{record['seconds']:.0f} s", flush=True)
            kept = {key: record[key] and round(record[key], 4) for key in ("delta_f", "error")}
            stored.setdefault(name, {})[job] = kept | {"verdict": record["verdict"]}
            path.write_text(
                "{\n" + ",\n".join(f" {json.dumps(k)}: {json.dumps(v)}" for k, v in stored.items()) + "\n}\n"
            )


def transport(names, device, path, chart, method):
    stored, misses, times = json.loads(path.read_text()), [], {job: [] for job in COLOURS}
    header("molecule", "atoms", *(f"{job}: Δf, errors off, seconds" for job in COLOURS), "lowest overlap")
    for name in names:
        cells, overlaps, atoms = dict.fromkeys(COLOURS, ""), [], MOLECULES[name]["atoms"]
        for job, options in jobs(name).items():
            record = run(name, options, method=method, target_error=target(name), max_minutes=10, device=device)
            truth, off = stored.get(name, {}).get(job, {}), "no reference"
            if truth.get("verdict") == "reliable" and record["delta_f"] is not None:
                misses.append((record["delta_f"] - truth["delta_f"]) / math.hypot(record["error"], truth["error"]))
                off = f"{misses[-1]:+.1f}"
            cells[job] = f"{shown(record)}, {off}, {record['seconds']:.0f}"
            print(name, job, cells[job], f"overlap {record['overlap'] or 0:.2f}", file=sys.stderr, flush=True)
            overlaps.append(record["overlap"] or 0.0)
            times[job].append((atoms, record["seconds"]))
        row(
            name + " (held out)" * MOLECULES[name].get("held_out", False),
            atoms,
            *cells.values(),
            f"{min(overlaps):.2f}",
        )
    rms = np.sqrt(np.mean(np.square(misses)))
    print(f"\n{len(misses)} comparisons: RMS {rms:.2f} errors, worst {max(misses, key=abs):+.1f}")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
    if chart:
        atoms, seconds = np.concatenate([points for points in times.values() if points]).T
        plot = Plot(
            "Time to the target error", Axis.around("atoms", atoms), Axis.around("seconds", seconds, log=True), 520, 320
        )
        for job, points in times.items():
            plot.error_bars(*np.reshape(points, (-1, 2)).T, np.zeros(len(points)), COLOURS[job], job)
        plot.figure().save(chart)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["references", "transport"])
    parser.add_argument("names", nargs="*", default=list(MOLECULES))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--references", type=Path, default=FOLDER / "references.json")
    parser.add_argument("--minutes", type=float, default=30, help="the most for one reference")
    parser.add_argument("--errors", type=float, nargs=2, default=[0.02, 0.04], help="of a reference; of conformers'")
    parser.add_argument("--jobs", nargs="+", default=list(COLOURS), help="the references to make")
    parser.add_argument("--chart")
    parser.add_argument("--method", default="transport", help="another route to compare with the references")
    given = parser.parse_intermixed_args()
    if given.what == "references":
        references(given.names, given.device, given.references, given.minutes, given.errors, given.jobs)
    else:
        transport(given.names, given.device, given.references, given.chart, given.method)
