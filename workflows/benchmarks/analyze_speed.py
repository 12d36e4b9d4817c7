"""How fast `feat analyze` is, and how its time and memory grow with the input.

    python workflows/benchmarks/analyze_speed.py

Prints the table of docs/analyze.md, and exits with status 1 if a budget is missed. Each figure is the best of three
runs. Budgets are held against CPU time, which other jobs on the machine disturb less than the clock.
"""

import gzip
import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import feat

HEADER = '@ yaxis label "dH/dl (kJ/mol)"\n@ subtitle "T = 298 (K) "\n'
# Runs the command, then reports its own peak memory: a child's `ru_maxrss` can be that of the parent it forked from.
MEASURED = """
import sys
from feat.cli.main import main
status = main(sys.argv[1:])
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")), file=sys.stderr)
sys.exit(status)
"""


def command(*arguments):
    """CPU seconds, clock seconds and peak megabytes of one whole `feat analyze --json`, start-up included."""
    runs = []
    for _ in range(3):
        before = os.times()
        line = [sys.executable, "-c", MEASURED, "analyze", "--json", *map(str, arguments)]
        peak = subprocess.run(line, capture_output=True, text=True, check=True).stderr
        _, _, user, system, clock = np.subtract(os.times(), before)
        runs.append((user + system, clock, int(peak) / 1000))
    return np.min(runs, axis=0)


def call(function, *arguments):
    runs = []
    for _ in range(3):
        cpu, clock = time.process_time(), time.perf_counter()
        function(*arguments)
        runs.append((time.process_time() - cpu, time.perf_counter() - clock))
    return np.min(runs, axis=0)


def works(count, rng):
    return rng.normal(7, 2, count), rng.normal(-3, 2, count)


def lists(folder, count, rng):
    for name, values in zip(("forward", "reverse"), works(count, rng), strict=True):
        np.savetxt(folder / f"{name}.dat", values, fmt="%.6f")
    return "--forward", folder / "forward.dat", "--reverse", folder / "reverse.dat", "--unit", "kT"


def traces(folder, count, rows, rng, suffix=".xvg"):
    """`count` switches in each direction; they share all rows but the first, which sets each one's work."""
    noise = rng.normal(0, 100, rows)
    body = "".join(f"{0.002 * k:.4f} {value:.5f}\n" for k, value in enumerate(noise - noise.mean()) if k).encode()
    pack = gzip.compress if suffix.endswith(".gz") else bytes
    packed, arguments = pack(body), []
    for name, integrals in (
        ("forward", rng.normal(2.5 * 5.5, 2.5, count)),
        ("reverse", rng.normal(2.5 * 4.5, 2.5, count)),
    ):
        arguments.append(f"--{name}")
        for k, integral in enumerate(integrals):
            arguments.append(folder / f"{name}{k}{suffix}")
            arguments[-1].write_bytes(pack(f"{HEADER}0.0000 {2 * rows * integral:.5f}\n".encode()) + packed)
    return arguments


def show(name, figures):
    print(f"| {name} | {figures[0]:.2f} | {figures[1]:.2f} | {f'{figures[2]:.0f}' if figures[2:].size else '-'} |")
    return figures


def main():
    logging.getLogger("pymbar").setLevel(logging.ERROR)
    import pymbar

    rng = np.random.default_rng(0)
    print("| job | CPU (s) | clock (s) | peak memory (MB) |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small = show("80 + 80 works", command(*lists(folder, 80, rng)))
        tenth = show("100,000 + 100,000 works in text files", command(*lists(folder, 100_000, rng)))
        whole = show("1,000,000 + 1,000,000 works in text files", command(*lists(folder, 1_000_000, rng)))
        short = show("160 xvg files of 2,500 rows", command(*traces(folder, 80, 2500, rng)))
        long = show("160 xvg files of 25,000 rows", command(*traces(folder, 80, 25_000, rng)))
        packed = show("the same, gzipped", command(*traces(folder, 80, 25_000, rng, ".xvg.gz")))
    million = works(1_000_000, rng)
    ours = show("`feat.crooks`, a million works a side, all diagnostics", call(feat.crooks, *million))
    theirs = show("`pymbar.bar`, the same works", call(pymbar.bar, *million))
    growth = np.maximum(whole / tenth, long / short)
    print(f"\nBAR is {theirs[0] / ours[0]:.1f} times pymbar's speed.")
    print(f"Ten times the input costs at most {growth[0]:.1f} times the CPU and {growth[2]:.1f} times the memory.")
    kept = small[0] < 1 and max(long[0], packed[0]) < 3 and theirs[0] > 2 * ours[0] and max(growth[[0, 2]]) < 12
    return 0 if kept else 1


if __name__ == "__main__":
    sys.exit(main())
