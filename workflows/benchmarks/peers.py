"""What a user would run in place of feat. Each function is called in a process of its own, and returns a record.

Where the record has `sampling`, that many of its seconds bought its `error`, and shrink or grow as 1 / error².
"""

import copy
import json
import logging
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np

logging.disable(logging.WARNING)
CORES = 2  # over which a peer's sampling is taken to spread without loss


def _bar(forward: np.ndarray, reverse: np.ndarray) -> dict:
    import pymbar

    found = pymbar.bar(forward, reverse)
    return {"delta_f": found["Delta_f"], "error": found["dDelta_f"]}


def pymbar_lists(forward: str, reverse: str) -> dict:
    return _bar(np.loadtxt(forward), np.loadtxt(reverse))


def alchemlyb_switches(*paths: str) -> dict:
    from alchemlyb.parsing.gmx import _extract_dataframe  # `extract_dHdl` needs a fixed λ
    from generated import KT

    slopes = [_extract_dataframe(path).to_numpy()[:, 1] for path in paths]
    forward, reverse = np.split(np.array([np.trapezoid(s, dx=1 / (len(s) - 1)) for s in slopes]) / KT, 2)
    return _bar(forward, -reverse)


def alchemlyb_windows(*paths: str) -> dict:
    import alchemlyb
    from alchemlyb.estimators import MBAR
    from alchemlyb.parsing.gmx import extract_u_nk

    fit = MBAR().fit(alchemlyb.concat([extract_u_nk(path, T=298, filter=False) for path in paths]))
    return {"delta_f": fit.delta_f_.iloc[0, -1], "error": fit.d_delta_f_.iloc[0, -1]}


def json_mean(folder: str) -> dict:
    """The plain mean of some runs, with no check that they belong together."""
    values = [json.loads(path.read_text())["delta_f"] for path in Path(folder).glob("*/result.json")]
    return {"delta_f": np.mean(values), "error": np.std(values, ddof=1) / len(values) ** 0.5}


def transport(prmtop: str, inpcrd: str, error: str) -> dict:
    """A molecule's absolute f, which no other tool here gives, by feat's main route."""
    import feat

    return feat.free_energy(feat.State.from_files(prmtop, inpcrd), target_error=float(error)).to_dict()


def antechamber(smiles: str) -> dict:
    """GAFF2 and AM1-BCC with AmberTools' defaults, from one RDKit conformer."""
    from rdkit import Chem
    from rdkit.Chem import AllChem

    molecule = Chem.AddHs(Chem.MolFromSmiles(smiles))
    AllChem.EmbedMolecule(molecule, randomSeed=1)
    AllChem.MMFFOptimizeMolecule(molecule)
    leap = "source leaprc.gaff2\nloadamberparams m.frcmod\nm = loadmol2 m.mol2\nsaveamberparm m m.prmtop m.crd\nquit\n"
    with tempfile.TemporaryDirectory() as folder:
        Chem.MolToMolFile(molecule, f"{folder}/m.sdf")
        Path(folder, "leap.in").write_text(leap)
        for line in (
            "antechamber -i m.sdf -fi sdf -o m.mol2 -fo mol2 -at gaff2 -c bcc",
            "parmchk2 -i m.mol2 -f mol2 -o m.frcmod -s gaff2",
            "tleap -f leap.in",
        ):
            subprocess.run(line.split(), cwd=folder, check=True, capture_output=True)
    return {}


def openmm_mbar(prmtop: str, inpcrd: str, seconds: str) -> dict:
    """Hydration by the cheaper of two ladders in exchange.py, each judged by its spread over ten short repeats."""
    import exchange
    import pymbar  # noqa: F401 (its import is part of the start-up)
    import umbrella

    began, found = time.perf_counter(), []
    for ladder in ("solvation", "solvation, no heat"):
        once = partial(exchange.estimate, ladder, files=(prmtop, inpcrd))
        found.append(umbrella.measure(10, float(seconds), CORES, repeat_once=once) | {"ladder": ladder})
    best = min(found, key=lambda each: each["core_seconds_for_error"])
    record = {"delta_f": best["mean"], "error": best["spread"], "sampling": best["core_seconds_per_repeat"] / CORES}
    return record | {"spent": time.perf_counter() - began, "ladders": found}


def _reference_platform() -> None:
    import openmm
    from openmmtools import cache

    cache.global_context_cache.platform = openmm.Platform.getPlatformByName("Reference")


def openmmtools_exchange(prmtop: str, inpcrd: str, seconds: str) -> dict:
    """Hydration by its replica exchange over three strengths of the solvent, with the error that it reports."""
    import exchange
    from openmm import app, unit
    from openmmtools import cache, mcmc, multistate, states

    _reference_platform()
    ends = [states.ThermodynamicState(exchange.system_for((prmtop, inpcrd), s), 300 * unit.kelvin) for s in (0, 0.5, 1)]
    move = mcmc.LangevinDynamicsMove(4 * unit.femtosecond, 2 / unit.picosecond, 250)
    sampler = multistate.ReplicaExchangeSampler(mcmc_moves=move, number_of_iterations=0, online_analysis_interval=None)
    sampler.energy_context_cache = sampler.sampler_context_cache = cache.global_context_cache
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(None):
        reporter = multistate.MultiStateReporter(f"{folder}/run.nc", checkpoint_interval=1000)
        sampler.create(ends, states.SamplerState(app.AmberInpcrdFile(inpcrd).positions), reporter)
        began = time.perf_counter()
        while time.perf_counter() < began + float(seconds):
            sampler.extend(20)
        spent = time.perf_counter() - began
        values, errors = multistate.MultiStateSamplerAnalyzer(reporter).get_free_energy()
    return {"delta_f": values[0, -1], "error": errors[0, -1], "sampling": spent / CORES, "spent": spent}


def openmmtools_switches(prmtop: str, inpcrd: str, seconds: str) -> dict:
    """Hydration by switches of 0.2 ps with its nonequilibrium integrator, from plain dynamics, and BAR."""
    import exchange
    import openmm
    from openmm import unit
    from openmmtools.integrators import AlchemicalNonequilibriumLangevinIntegrator
    from pymbar import timeseries

    files, scaled = (prmtop, inpcrd), openmm.CustomCVForce("strength * solvent")
    wet = exchange.system_for(files, 1)
    solvent = next(force for force in wet.getForces() if isinstance(force, openmm.GBSAOBCForce))
    scaled.addGlobalParameter("strength", 0)
    scaled.addCollectiveVariable("solvent", copy.deepcopy(solvent))
    (system := exchange.system_for(files, 0)).addForce(scaled)

    def switches(strength: int, ramp: str) -> Iterator[float]:
        settings = {"nsteps_neq": 50, "timestep": 4 * unit.femtosecond, "temperature": 300 * unit.kelvin}
        integrator = AlchemicalNonequilibriumLangevinIntegrator({"strength": ramp}, **settings)
        context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("Reference"))
        chain = exchange.context_for(files, 300, strength, 1)
        while True:
            chain.getIntegrator().step(250)
            start = chain.getState(getPositions=True, getVelocities=True)
            context.setPositions(start.getPositions())
            context.setVelocities(start.getVelocities())
            integrator.reset()
            integrator.step(50)
            yield integrator.get_protocol_work(dimensionless=True)

    pairs = zip(switches(0, "lambda"), switches(1, "1 - lambda"), strict=True)
    began, works = time.perf_counter(), []
    while time.perf_counter() < began + float(seconds):
        works.append(next(pairs))
    forward, reverse = np.array(works[len(works) // 10 :]).T
    found, spent = _bar(forward, reverse), time.perf_counter() - began
    found["error"] *= max(map(timeseries.statistical_inefficiency, (forward, reverse))) ** 0.5
    return found | {"sampling": spent / CORES, "spent": spent}


def metropolis_annealing(side: str, beta: str, seconds: str) -> dict:
    """−ln Z of the Ising model by AIS with checkerboard Metropolis sweeps in NumPy."""
    n, rng, began, works = int(side), np.random.default_rng(0), time.perf_counter(), []
    black, betas = np.add.outer(range(n), range(n))[..., None] % 2, np.linspace(0, float(beta), n * n // 2 + 1)
    while time.perf_counter() < began + float(seconds):
        spins, work = 2 * rng.integers(2, size=(n, n, 512), dtype=np.int8) - 1, np.zeros(512)
        for now in betas[1:]:
            work -= betas[1] * (spins * (np.roll(spins, 1, 0) + np.roll(spins, 1, 1))).sum((0, 1))
            costs = rng.standard_exponential(spins.shape, dtype=np.float32)
            for colour in (0, 1):
                field = sum(np.roll(spins, shift, axis) for shift in (1, -1) for axis in (0, 1))
                spins *= 1 - 2 * ((black == colour) & (np.float32(2 * now) * (spins * field) < costs)).view(np.int8)
        works.append(work)
    spent, lowest = time.perf_counter() - began, np.min(works)
    weights = np.exp(lowest - np.concatenate(works))
    found = {"delta_f": lowest - np.log(weights.mean()) - n * n * np.log(2), "sampling": spent / CORES, "spent": spent}
    return found | {"error": weights.std() / weights.mean() / len(weights) ** 0.5}
