"""Times each feature through the command line and through Python, on a small and a large input, beside its peer.

    pip install ".[benchmarks]" && python workflows/benchmarks/features.py [GROUP ...]

It needs AmberTools' programs on the PATH, and about half an hour on two quiet cores. The rows come out ranked, with the
smallest lead over a peer first.
"""

import argparse
import json
import math
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import generated
from commands import command, header, prepared, python, row, shown

HERE = Path(__file__).parent
SMALL, RIGID, LARGE = "CC(=O)NCCO", "NC(=O)c1cccnc1", "CC(C)NC[C@H](O)COc1ccc(CC(N)=O)cc1"
FIVE = [SMALL, RIGID, "NCCc1c[nH]cn1", "CC(=O)Oc1ccccc1C(=O)O", "OCCN1CCOCC1"]
# Up to 30 atoms, and awkward: rings, chains, hydrogen bonds and a salt bridge. The moves were tuned on the first eight.
AWKWARD = [
    "[NH3+]CCCC(=O)[O-]",
    "OC[C@H]1O[C@@H](O)[C@H](O)[C@@H](O)[C@@H]1O",
    "OC1CCCCCCC1",
    "OC[C@H](O)[C@@H](O)[C@H](O)[C@H](O)CO",
    "C1COCCOCCOCCO1",
    "C1CC[C@H]2CCCC[C@H]2C1",
    "COCCOCCOCCOC",
    "C1CCCCCCCCC1",
    "O=C1CCCCCCCCN1",
    "C1CNCCNCCN1",
    "O[C@H]1[C@H](O)[C@@H](O)[C@H](O)[C@@H](O)[C@@H]1O",
    "OCCN(CCO)CCO",
]
_TIMED = """
import json, time
import feat
{imports}
began = time.perf_counter()
{code}
print(json.dumps({{"call": time.perf_counter() - began}}))
"""


@dataclass
class Case:
    """`code` is timed after its `imports`. `peer` names a function in peers.py, and gives its arguments."""

    feature: str
    input: str
    arguments: list
    code: str | None = None
    imports: str = "feat.free_energy"
    peer: tuple = ()
    error: float | None = None  # to which the peer's time is extrapolated
    cache: str = ""  # a folder for the compiled kernel, in place of the usual one


def _molecule(smiles: str) -> tuple[str, tuple[str, str]]:
    stem = prepared(smiles)
    atoms = int(stem.with_suffix(".inpcrd").read_text().splitlines()[1].split()[0])
    return f"`{smiles}`, {atoms} atoms", (f"{stem}.prmtop", f"{stem}.inpcrd")


def _job(folder: Path, job: dict) -> list:
    place = Path(tempfile.mkdtemp(dir=folder))
    (place / "job.yaml").write_text(json.dumps(job))
    return ["run", place / "job.yaml", f"output={place}/run", "--json"]


def _hydration(folder: Path, feature: str, smiles: str, peer: str | None, both: bool = True, **settings) -> Case:
    label, files = _molecule(smiles)
    states = {solvent: {"solvent": solvent} for solvent in ("vacuum", "obc2")}
    job = {"molecule": {"topology": files[0], "coordinates": files[1]}, "states": states} | settings
    code = f"feat.free_energy(*(feat.State.from_files(*{files}, solvent=s) for s in {list(states)}), **{settings})"
    seconds = (3 if peer == "openmm_mbar" else 20) * (2 if smiles == LARGE else 1)
    against = (peer, *files, seconds) if peer else ()
    return Case(feature, label, _job(folder, job), code * both, peer=against, error=settings.get("target_error", 0.05))


def start(folder: Path) -> Iterator[Case]:
    yield Case("`feat --help`", "", ["--help"])
    example = ["run", "experiment=aldp_conformers", "--json"]
    yield Case("the README's example, first run", "22 atoms", [*example, f"output={folder}/a"], cache=f"{folder}/cache")
    yield Case("the README's example", "22 atoms", [*example, f"output={folder}/b"], cache=f"{folder}/cache")


def main_job(folder: Path) -> Iterator[Case]:
    for smiles in (*FIVE, LARGE):
        yield _hydration(folder, "hydration, ±0.05", smiles, "openmm_mbar", smiles in (SMALL, LARGE))
    for smiles in FIVE:
        yield _hydration(folder, "hydration, ±0.01", smiles, "openmm_mbar", False, target_error=0.01)


def awkward(folder: Path) -> Iterator[Case]:
    for smiles in AWKWARD:
        yield _hydration(folder, "hydration, ±0.05", smiles, None, False, max_minutes=1.5)


def routes(folder: Path) -> Iterator[Case]:
    peers = {"transport": "openmm_mbar", "switching": "openmmtools_switches", "mbar": "openmmtools_exchange"}
    for method, against in peers.items():
        for smiles, error in ((SMALL, 0.02), (LARGE, 0.05)):
            yield _hydration(folder, f"`{method}`, ±{error}", smiles, against, method=method, target_error=error)
    yield _hydration(folder, "`two_sided`, ±0.02", SMALL, "openmm_mbar", two_sided=True, target_error=0.02)


def scaling(folder: Path) -> Iterator[Case]:
    for method in ("transport", "switching", "mbar"):
        for error in (0.01, 0.0032):
            yield _hydration(
                folder,
                f"`{method}`, ±{error}",
                RIGID if method != "transport" else SMALL,
                None,
                False,
                method=method,
                target_error=error,
            )


def analyze(folder: Path) -> Iterator[Case]:
    def fresh() -> Path:
        return Path(tempfile.mkdtemp(dir=folder))

    for count in (80, 100_000, 1_000_000):
        forward, reverse = map(str, generated.lists(fresh(), count))
        arguments = ["analyze", "--json", "--forward", forward, "--reverse", reverse, "--unit", "kT"]
        code, imports = f"feat.crooks(np.loadtxt({forward!r}), np.loadtxt({reverse!r}))", "import numpy as np"
        peer = ("pymbar_lists", forward, reverse)
        yield Case("`analyze`, lists", f"2 × {count:,} works", arguments, code, f"{imports}; feat.crooks", peer)
    for rows in (2_500, 25_000):
        forward, reverse = generated.switches(fresh(), 80, rows)
        arguments = ["analyze", "--json", "--forward", *forward, "--reverse", *reverse]
        peer = ("alchemlyb_switches", *forward, *reverse)
        yield Case("`analyze`, xvg switches", f"160 × {rows:,} rows", arguments, peer=peer)
    for count, rows in ((5, 4_000), (20, 50_000)):
        paths = generated.windows(fresh(), count, rows)
        arguments, peer = ["analyze", "--json", "--windows", *paths], ("alchemlyb_windows", *paths)
        yield Case("`analyze`, xvg windows", f"{count} × {rows:,} rows", arguments, peer=peer)


def prepare(folder: Path) -> Iterator[Case]:
    for k, smiles in enumerate((SMALL, LARGE)):
        arguments, code = ["prepare", smiles, "--output", folder / f"a{k}"], f"prepare({smiles!r}, '{folder}/b{k}')"
        imports = "from feat.molecules.prepare import prepare"
        yield Case("`prepare`", _molecule(smiles)[0], arguments, code, imports, ("antechamber", smiles))


def report(folder: Path) -> Iterator[Case]:
    command("run", "experiment=aldp_heating", f"output={folder}/run")
    for count in (10, 5_000):
        runs = generated.repeats(folder / "run", folder / str(count), count)
        yield Case("`report`", f"{count:,} runs", ["report", runs, "--json"], peer=("json_mean", runs))


def samplers(folder: Path) -> Iterator[Case]:
    for smiles in (SMALL, FIVE[4]):
        label, files = _molecule(smiles)
        job = {"sample": {"target": "molecule"}, "states": {"gas": {"topology": files[0], "coordinates": files[1]}}}
        code = f"feat.sample(feat.State.from_files(*{files}), target_error=0.02)"
        peer = ("transport", *files, 0.02)
        yield Case("`sample`, ±0.02", label, _job(folder, job | {"target_error": 0.02}), code, "feat.sample", peer)
    for side in (8, 20):
        job = {"sample": {"target": "ising", "side": side, "beta": 0.4}}
        code = f"feat.sample_spins(Ising({side}, 0.4), symmetry=feat.Lattice(({side}, {side})))"
        imports, peer = (
            "feat.sample; from feat_experiments.ising import Ising",
            ("metropolis_annealing", side, 0.4, 5),
        )
        yield Case("`sample_spins`, ±0.01", f"Ising, {side} × {side}", _job(folder, job), code, imports, peer, 0.01)


def diffusion(folder: Path) -> Iterator[Case]:
    for dim, samples in ((3, 2_000), (30, 10_000)):
        mixture = {"components": 4, "dim": dim, "width": 0.5, "span": 6, "seed": 3}
        job = {"diffusion": {"task": "density", "mixtures": [mixture], "samples": samples}}
        imports = (
            "import torch; from feat.diffusion import steer, train; from feat.potentials.analytic.mixtures import *"
        )
        imports += f"\nx = random_mixture(**{mixture}).sample({samples}, torch.Generator())"
        code = "model = train(x); model.log_density(x[:100]); steer(model, beta=1.5)"
        yield Case("diffusion: train, use", f"{samples:,} samples, d = {dim}", _job(folder, job), code, imports)


_ALL = start, main_job, awkward, routes, scaling, analyze, prepare, report, samplers, diffusion
GROUPS = {group.__name__: group for group in _ALL}


@cache
def _peer(name: str, *arguments: object) -> dict:
    code = f"sys.path[0] = {str(HERE)!r}; import json, peers; print(json.dumps(peers.{name}(*sys.argv[1:])))"
    return python(code, *arguments)


def measured(case: Case) -> tuple[float, list]:
    """The lead of the command over its peer, and the row."""
    ours, lead = command(*case.arguments, NUMBA_CACHE_DIR=case.cache), math.inf
    cells = [case.feature, case.input, shown(ours) if ours.get("legs") else "", ours.get("method", "")]
    called = case.code and python(_TIMED.format(imports=case.imports, code=case.code))
    cells.append(f"{ours['wall']:.1f} s, {ours['megabytes']:.0f} MB, {ours['cpu'] / ours['wall']:.1f}")
    cells.append(f"{called['call']:.2f} s, {called['megabytes']:.0f} MB" if called else "")
    if not case.peer:
        return lead, [*cells, "", "", ""]
    theirs = _peer(*case.peer)
    seconds = theirs["wall"]
    if "sampling" in theirs:
        seconds += theirs["sampling"] * (theirs["error"] / case.error) ** 2 - theirs["spent"]
    lead, answer = seconds / ours["wall"], shown(theirs) if "delta_f" in theirs else ""
    if "sampling" in theirs and abs(theirs["delta_f"] - ours["delta_f"]) > 5 * math.hypot(theirs["error"], case.error):
        return math.inf, [*cells, f"`{case.peer[0]}` {answer}", "", "the two disagree"]
    return lead, [*cells, f"`{case.peer[0]}` {answer}", f"{seconds:,.1f} s", f"{lead:,.1f}×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", default=list(GROUPS), help=f"of {', '.join(GROUPS)}")
    rows = []
    for group in parser.parse_args().groups:
        with tempfile.TemporaryDirectory() as folder:
            for case in GROUPS[group](Path(folder)):
                rows.append(measured(case))
                print(*rows[-1][1], sep=" | ", file=sys.stderr)
    header("feature", "input", "Δf (kT)", "route", "command: time, memory, cores", "Python", "peer", "its time", "lead")
    for _, cells in sorted(rows, key=lambda each: each[0]):
        row(*cells)


if __name__ == "__main__":
    main()
