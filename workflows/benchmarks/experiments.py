"""The packaged dipeptide experiments from the command line: accuracy, time, memory, and the spread over seeds.

python workflows/benchmarks/experiments.py [--device cuda] [--target 0.01] [--seeds 20] [--cold]
"""

import argparse
import math
import statistics
import tempfile

from commands import header, row, run, shown

# In kT, from replica exchange or Hamiltonian Monte Carlo with BAR, and no transport.
REFERENCES = {
    "aldp_conformers": (4.733, 0.024),
    "aldp_solvation": (-22.426, 0.008),
    "aldp_heating": (3.867, 0.006),
    "paper_aldp_s": (-29.432, 0.009),
    "paper_aldp_t": (4.465, 0.023),
}


def report(label: str, name: str, record: dict) -> None:
    truth, error = REFERENCES[name]
    off = (record["delta_f"] - truth) / math.hypot(record["error"], error)
    overlaps = [f"{leg['overlap']:.2f} ({record['metrics']['map_overlap'][leg['to']]:.2f})" for leg in record["legs"]]
    cells = shown(record), f"{truth:.3f} ± {error:.3f}", f"{off:+.1f}", ", ".join(overlaps)
    row(label, *cells, f"{record['wall']:.1f}", f"{record['megabytes']:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(REFERENCES))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--target", type=float, default=0.05)
    parser.add_argument("--seeds", type=int, default=0, help="also repeat the first experiment this many times")
    parser.add_argument("--cold", action="store_true", help="also time a first run, with nothing compiled")
    options = parser.parse_args()
    settings, first = [f"device={options.device}", f"target_error={options.target}"], options.names[0]

    header("experiment", "Δf (kT)", "reference", "off, in errors", "overlaps (map alone)", "seconds", "MB")
    if options.cold:
        with tempfile.TemporaryDirectory() as empty:
            report(f"`{first}`, first run", first, run(f"experiment={first}", *settings, NUMBA_CACHE_DIR=empty))
    for name in options.names:
        report(f"`{name}`", name, run(f"experiment={name}", *settings))
    if options.seeds:
        records = [run(f"experiment={first}", *settings, f"seed={seed}") for seed in range(options.seeds)]
        values = [record["delta_f"] for record in records]
        error = math.sqrt(statistics.mean(record["error"] ** 2 for record in records))
        spread = statistics.stdev(values)
        header("seeds", "mean Δf", "spread", "reported error", "ratio", "lowest overlap", "slowest, seconds")
        mean = shown({"delta_f": statistics.mean(values), "error": spread / math.sqrt(len(values))})
        lowest = min(leg["overlap"] for record in records for leg in record["legs"])
        slowest = max(record["wall"] for record in records)
        row(
            len(values),
            mean,
            f"{spread:.4f}",
            f"{error:.4f}",
            f"{spread / error:.2f}",
            f"{lowest:.2f}",
            f"{slowest:.1f}",
        )


if __name__ == "__main__":
    main()
