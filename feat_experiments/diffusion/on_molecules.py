"""Jobs that train on a molecule, and compare with chains of its true energy."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from feat import arguments
from feat.diffusion.chains import mcmc
from feat.diffusion.model import Model
from feat.diffusion.molecules import FRAMES, drawn, energy_of, fit_molecule, sampler_of
from feat.diffusion.steering import steer
from feat.errors import InputError
from feat.estimators.distances import distances
from feat.estimators.verdict import judge
from feat.mcmc.equilibrium.molecules import MolecularSampler
from feat.molecules.geometry import dihedrals
from feat.molecules.torsions import named_torsions
from feat.molecules.trajectory import write_frames
from feat_experiments.diffusion import findings as figures
from feat_experiments.diffusion.trial import Trial

CORRECTORS: dict[str, dict[str, Any]] = {
    "none": {"method": "none"},
    "fkc": {"method": "fkc"},
    "rnc-1-0": {"c_a": 1.0, "c_b": 0.0},
    "rnc-0.6-0.4": {"c_a": 0.6, "c_b": 0.4},
    "rnc": {},
}
_TIMED = 20_000  # unsteered samples, at most, that the cost of steering is compared with
_REFERENCE = 100_000  # frames, at least: successive ones are correlated, and the floor should not show that


def _samplers(trial: Trial, count: int, roles: str) -> list[MolecularSampler]:
    if len(trial.states) != count:
        raise InputError(f"diffusion.task={trial.findings.task} takes {roles}; the job has {len(trial.states)}.")
    return [sampler_of(state, trial.device) for state in trial.states]


def _trained(trial: Trial, sampler: MolecularSampler, name: str, **fixed: Any) -> Model:
    frames, forces = trial.options.get("samples", FRAMES), trial.options.get("forces", True)
    model = trial.timed(
        f"training {name}", partial(fit_molecule, sampler, trial.stages, frames, forces, trial.settings(**fixed))
    )
    model.save(trial.folder / "models" / name)
    trial.findings.doubt(judge(model.doubts), [doubt.text for doubt in model.doubts])
    return model


def _reference(trial: Trial, sampler: MolecularSampler, n: int) -> Tensor:
    count = arguments.count(
        trial.options.get("reference", min(max(8 * n, _REFERENCE), 2_000_000)), "reference", 1000, 2_000_000
    )
    frames, doubts = drawn(sampler, trial.stages, f"reference-{count}", count)
    trial.findings.doubt(judge(doubts), [doubt.text for doubt in doubts])
    return frames.cpu()


def _basins(sampler: MolecularSampler, x: Tensor) -> dict[str, float]:
    """The shares of the Ramachandran plot's basins, for a peptide's first residue; nothing for another molecule."""
    torsions = named_torsions(sampler.state.molecule.topology)
    residues = [label[4:] for label in torsions if label.startswith("phi:") and f"psi:{label[4:]}" in torsions]
    if not residues:
        return {}
    phi, psi = dihedrals(x, torch.tensor([torsions[f"{name}:{residues[0]}"] for name in ("phi", "psi")])).rad2deg().T
    left = (phi > 0) & (phi < 130)
    helix, turn = ~left & (psi > -120) & (psi < 20), ~left & (psi >= 20) & (psi < 115)
    regions = {"extended": ~(left | helix | turn), "c7eq": turn, "alpha_r": helix, "left_handed": left}
    return {name: float(inside.double().mean()) for name, inside in regions.items()}


def _compare(trial: Trial, sampler: MolecularSampler, row: str, x: Tensor, reference: Tensor, **more: Any) -> None:
    trial.add_distances(row, distances(x, reference, energy_of(sampler)), **more)
    if true := _basins(sampler, reference):
        found = _basins(sampler, x)
        trial.findings.add("basins", "reference", **true)
        trial.findings.add("basins", row, **found, largest_error=max(abs(found[k] - true[k]) for k in true))


def _energies(
    trial: Trial, sampler: MolecularSampler, title: str, reference: Tensor, others: dict[str, Tensor]
) -> None:
    energy = energy_of(sampler)
    curves = {name: energy(x) for name, x in others.items()}
    trial.findings.figures[trial.findings.task] = figures.histograms(title, "energy (kT)", energy(reference), curves)


def _keep(trial: Trial, sampler: MolecularSampler, x: Tensor) -> None:
    write_frames(trial.folder / "samples" / "generated.dcd", x.numpy(), sampler.state.molecule)


def training(trial: Trial) -> None:
    (sampler,) = _samplers(trial, 1, "one state")
    model = _trained(trial, sampler, "model")
    x = trial.timed("sampling", lambda: model.sample(**trial.sizes(10_000)))
    _compare(trial, sampler, "denoised", x, reference := _reference(trial, sampler, len(x)))
    _energies(trial, sampler, "Samples of the model", reference, {"denoised": x})
    _keep(trial, sampler, x)


def annealing(trial: Trial) -> None:
    trained, target = _samplers(trial, 2, "two states: the one to train on, then the same at another temperature")
    if not trained.state.same_forces(target.state) or trained.restraints != target.restraints:
        raise InputError("Annealing needs two states that differ in nothing but their temperature.")
    rows = [arguments.choice(name, "A corrector", CORRECTORS) for name in trial.options.get("correctors") or ["rnc"]]
    model, sizes = _trained(trial, trained, "model"), trial.sizes(20_000)
    reference, beta = _reference(trial, target, sizes["n"]), trained.state.temperature / target.state.temperature
    timed = min(sizes["n"], _TIMED)
    trial.timed("unsteered", lambda: model.sample(**sizes | {"n": timed}))
    seconds, shown = trial.findings.seconds, dict[str, Tensor]()
    for row in rows:
        energy = None if row == "none" else energy_of(trained)
        exact = trial.timed(row, partial(steer, model, beta=beta, energy=energy, **sizes, **CORRECTORS[row]))
        own, cost = exact.uncorrected or exact, seconds.pop(row) / seconds["unsteered"] * timed / sizes["n"]
        worth: dict[str, Any] = {"effective_ancestors": own.effective_ancestors, "cost": cost} if energy else {}
        _compare(trial, target, row, own.samples, reference, verdict=own.verdict, **worth)
        if energy:
            worth = {"effective_ancestors": exact.effective_ancestors, "log_z": exact.log_z, "error": exact.error}
            _compare(trial, target, f"{row}, reweighted", exact.samples, reference, verdict=exact.verdict, **worth)
        shown |= {row: own.samples} if row in ("none", rows[-1]) else {}
    trial.findings.doubt(exact.verdict, exact.reasons)  # the last row is the job's answer, and the others its company
    title = f"Annealed from {trained.state.temperature:g} K to {target.state.temperature:g} K"
    _energies(trial, target, title, reference, shown | ({"reweighted": exact.samples} if exact.uncorrected else {}))
    _keep(trial, target, exact.samples)


def learned_energy(trial: Trial) -> None:
    (sampler,), sizes, shown = _samplers(trial, 1, "one state"), trial.sizes(10_000), {}
    reference = _reference(trial, sampler, sizes["n"])
    sweeps = {"sweeps": trial.options["sweeps"]} if "sweeps" in trial.options else {}
    for name, fixed in (("plain", {"regulariser": 0.0}), ("regularised", {})):
        model = _trained(trial, sampler, name, kind="energy", **fixed)
        _compare(trial, sampler, f"{name}, denoised", model.sample(**sizes), reference)
        chains = trial.timed(f"mcmc {name}", partial(mcmc, model, sizes["n"], sizes["seed"], **sweeps))
        _compare(trial, sampler, f"{name}, mcmc", chains.samples, reference, between_chains=chains.between)
        shown[name] = chains.samples
    trial.findings.doubt(chains.verdict, chains.reasons)
    _energies(trial, sampler, "MCMC on the learned energy", reference, shown)
    if true := list(_basins(sampler, reference).values()):
        pairs = {name: (true, list(_basins(sampler, x).values())) for name, x in shown.items()}
        trial.findings.figures["basins"] = figures.against_truth("MCMC on the learned energy: basins", pairs)
