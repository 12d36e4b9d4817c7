"""Input files for `feat analyze` and `feat report`, of any size, whose true Δf is known."""

import json
from pathlib import Path

import numpy as np

KT = 0.00831446261815324 * 298
_RECORDS = "run.json", "result.json"
_AXES = '@    xaxis  label "Time (ps)"\n@    yaxis  label "dH/d\\xl\\f{} (kJ/mol [\\xl\\f{}]\\S-1\\N)"\n'


def lists(folder: Path, count: int) -> list[Path]:
    """Forward and reverse works in kT, for Δf = 5."""
    rng, paths = np.random.default_rng(0), [folder / "forward.dat", folder / "reverse.dat"]
    for path, mean in zip(paths, (7, -3), strict=True):
        np.savetxt(path, rng.normal(mean, 2, count), fmt="%.6f")
    return paths


def switches(folder: Path, count: int, rows: int) -> list[list[Path]]:
    """GROMACS switches in each direction, for Δf = 5. They share all rows but the first, which sets each one's work."""
    rng, header = np.random.default_rng(0), f'{_AXES}@ subtitle "T = 298 (K) "\n@ s0 legend "dH/d\\xl\\f{{}}"\n'
    noise = rng.normal(0, 100, rows)
    body = "".join(f"{0.002 * k:.4f} {value:.5f}\n" for k, value in enumerate(noise - noise[1:].mean()) if k)
    paths = [[folder / f"{name}{k}.xvg" for k in range(count)] for name in ("forward", "reverse")]
    for direction, mean in zip(paths, (5.5, 4.5), strict=True):
        for path in direction:
            path.write_text(f"{header}0.0000 {2 * rows * KT * rng.normal(mean, 1):.5f}\n{body}")
    return paths


def windows(folder: Path, count: int, rows: int) -> list[Path]:
    """GROMACS windows of u = (x − λ · count)² / 2 + 5 λ, for Δf = 5."""
    rng, lams, paths = np.random.default_rng(0), np.linspace(0, 1, count).round(4), []
    for k, own in enumerate(lams):
        x = rng.normal(own * count, 1, (rows, 1))
        u, slope = (x - lams * count) ** 2 / 2 + 5 * lams, 5 - count * (x - own * count)
        legends = [f"dH/d\\xl\\f{{}} fep-lambda = {own:.4f}", *(f"\\xD\\f{{}}H \\xl\\f{{}} to {a:.4f}" for a in lams)]
        header = f'{_AXES}@ subtitle "T = 298 (K) \\xl\\f{{}} state {k}: fep-lambda = {own:.4f}"'
        header += "".join(f'\n@ s{column} legend "{text}"' for column, text in enumerate(legends))
        paths.append(folder / f"window{k}.xvg")
        table = np.column_stack([0.2 * np.arange(rows), KT * slope, KT * (u - u[:, [k]])])
        np.savetxt(paths[-1], table, fmt="%.6f", header=header, comments="")
    return paths


def repeats(run: Path, folder: Path, count: int) -> Path:
    """Copies of a finished run's records under other seeds, whose Δf scatter by its error."""
    rng, (record, result) = np.random.default_rng(0), (json.loads((run / n).read_text()) for n in _RECORDS)
    centre = result["delta_f"]
    for seed in range(count):
        record["job"]["seed"], result["delta_f"] = seed, rng.normal(centre, result["error"])
        (folder / str(seed)).mkdir(parents=True)
        for name, content in zip(_RECORDS, (record, result), strict=True):
            (folder / str(seed) / name).write_text(json.dumps(content))
    return folder
