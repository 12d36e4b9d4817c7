"""`sample` and `sample_spins`: from an energy alone to weighted samples and ln Z."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feat import arguments
from feat.coordinates.symmetry import Lattice, Particles, Symmetry, require_size
from feat.core.budget import OutOfTime
from feat.core.device import resolve_device
from feat.core.stages import Progress
from feat.errors import InputError
from feat.estimators.result import Result, out_of_time
from feat.methods.requirements import MAX_TRANSPORT_ATOMS
from feat.potentials.base import Energy
from feat.potentials.kernel.launch import cuda_problem
from feat.report.page import render
from feat.runs.draw import Draw
from feat.runs.runner import Attempt, Job, run
from feat.samplers.fitting import MAX_COMPONENTS
from feat.samplers.mdns import ORDERS
from feat.samplers.pipeline import MAX_NUMBERS, Weighted, weighted_samples
from feat.samplers.setups import FunctionSetup, MoleculeSetup, SamplerChoice, Setup, SpinSetup
from feat.samplers.spins import SpinTarget
from feat.samplers.target import FunctionTarget
from feat.states.state import State
from feat.storage import atomic, write_atomic

_FILE = Path("samples", "weighted.npz")
MAX_DIMENSION = 1000
MAX_SITES = 1024


def sample(
    u: Energy | State,
    dim: int | None = None,
    method: str = "ais",
    *,
    loss: str | None = None,
    symmetry: Symmetry | None = None,
    starts: Any = None,
    samples: Any = None,
    n: int | None = None,
    target_error: float = 0.01,
    max_minutes: float = 10.0,
    steps: int | None = None,
    training_steps: int | None = None,
    components: int = MAX_COMPONENTS,
    seed: int = 0,
    device: str = "auto",
    output: str | Path | None = None,
    config: str | None = None,
    progress: Progress | None = None,
) -> Draw:
    """Weighted samples of exp(−u), and ln Z = ln ∫ exp(−u) dx with its error and verdict.

    Args:
        u: a differentiable torch function from (n, dim) to (n,), in kT; or a molecule's `State`.
        method: `ais`, `cmcd`, `nets`, `adjoint` or `asbs`.
        loss: `log-variance` or `kl` for cmcd; `pinn` or `action-matching` for nets. The first is the default.
        symmetry: `Particles` leaves out the centre of mass, and makes the networks equivariant.
        starts: points (m, dim) that the search for modes sets out from, in place of the origin.
        samples: true samples (m, dim), if some exist. They only check the result, by reverse paths.
        n: the fewest samples to draw. By default 8,192, or fewer where they are long or have many coordinates.
        target_error: more are drawn until ln Z has this standard error,
        max_minutes: or until this, which covers the whole run.
        steps: of a path. By default trial paths choose them.
        training_steps: in place of the method's default.
        components: the most that the reference mixture may have.
        seed: the same seed gives the same result on the same machine, if the clock shortens nothing.
        output, device, config, progress: as in `free_energy`.
    """
    chosen = SamplerChoice(method, loss, steps)
    arguments.optional_counts(MAX_COMPONENTS, components=components)

    def set_up(where: torch.device) -> Setup:
        if not isinstance(u, State):
            size = _size(u, "dim", dim, symmetry, MAX_DIMENSION)
            target = FunctionTarget(u, size, symmetry, _points("starts", starts, size), where)
            return FunctionSetup(target, chosen, components, _points("samples", samples, size))
        if any(value is not None for value in (dim, symmetry, starts, samples)):
            raise InputError("dim, symmetry, starts and samples go with an energy function, not with a State.")
        if where.type == "cuda" and (problem := cuda_problem()):
            raise InputError(problem)
        return MoleculeSetup(_molecule(u), chosen, where)

    setup = _where_it_works(set_up, device)
    job = SampleJob(
        setup,
        method,
        n,
        training_steps,
        target_error=target_error,
        max_minutes=max_minutes,
        seed=seed,
        device=setup.target.device,
    )
    return _draw(*run(job, output, config, progress))


def sample_spins(
    u: Energy,
    sites: int | None = None,
    *,
    symmetry: Lattice | None = None,
    order: str = "rows",
    n: int | None = None,
    target_error: float = 0.01,
    max_minutes: float = 10.0,
    training_steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    output: str | Path | None = None,
    config: str | None = None,
    progress: Progress | None = None,
) -> Draw:
    """Weighted samples of ±1 spins and ln Σ exp(−u), by the masked diffusion sampler. The rest is as in `sample`.

    Args:
        u: a torch function from spins (n, sites), as floating-point numbers, to (n,) in kT. It needs no gradient.
        symmetry: a `Lattice`, if no shift of it changes the energy. All sites then share one network.
        order: in which the spins are revealed: `rows`, by their index, or the published `random`, which is harder
            to learn.
    """
    if order not in ORDERS or isinstance(symmetry, Particles):
        raise InputError(f"Spins take the order {' or '.join(ORDERS)}, and no symmetry but a Lattice.")
    size = _size(u, "sites", sites, symmetry, MAX_SITES)
    setup = _where_it_works(lambda where: SpinSetup(SpinTarget(u, size, symmetry, where), order), device)
    job = SampleJob(
        setup,
        "mdns",
        n,
        training_steps,
        target_error=target_error,
        max_minutes=max_minutes,
        seed=seed,
        device=setup.target.device,
    )
    return _draw(*run(job, output, config, progress))


def _draw(result: Result, weighted: Weighted) -> Draw:
    return Draw(result, weighted.samples, weighted.log_weights)


@dataclass(frozen=True)
class SampleJob(Job[Weighted]):
    setup: Setup
    method: str
    n: int | None
    training_steps: int | None

    def __post_init__(self) -> None:
        arguments.optional_counts(MAX_NUMBERS // self.setup.target.dim, n=self.n)
        arguments.optional_counts(10_000_000, training_steps=self.training_steps)
        super().__post_init__()

    def identity(self) -> dict[str, Any]:
        own = {"method": self.method, "seed": int(self.seed), "n": self.n, "training_steps": self.training_steps}
        return {"states": [self.setup.name]} | own | self.setup.identity()

    def own_code(self) -> dict[str, Energy | None]:
        return {self.setup.name: self.setup.energy}

    def compute(self, attempt: Attempt) -> tuple[Result, Weighted]:
        setup, stages = self.setup, attempt.stages(0, self.setup.name, int(self.seed), self.device.type)
        try:
            with replace(attempt.budget, cutoff=attempt.budget.deadline).enforced():
                result, data = weighted_samples(
                    setup, self.method, self.n, self.training_steps, self.target_error, stages
                )
        except OutOfTime:
            result = replace(out_of_time(self.method, [setup.name], self.target_error), metrics={"ess": 0.0})
            data = Weighted(torch.zeros(0, setup.target.dim), torch.zeros(0, dtype=torch.float64))
        metrics = result.metrics | {"log_z": (-result).delta_f, "energy_calls": setup.target.calls}
        return replace(result, metrics=metrics, seconds=dict(stages.seconds)), data

    def save(self, folder: Path, result: Result, data: Weighted) -> None:
        with atomic(folder / _FILE) as path:
            np.savez(path, allow_pickle=False, samples=data.samples.numpy(), log_weights=data.log_weights.numpy())
        write_atomic(
            folder / "report.html", render(result, title=self.setup.name, training={self.setup.name: data.losses})
        )

    def load(self, folder: Path) -> Weighted | None:
        with suppress(Exception), np.load(folder / _FILE, allow_pickle=False) as arrays:
            return Weighted(torch.as_tensor(arrays["samples"]), torch.as_tensor(arrays["log_weights"]))
        return None


def _where_it_works(set_up: Callable[[torch.device], Setup], device: str) -> Setup:
    """`auto` falls back on the CPU, which is where the constants of most energies are."""
    where = resolve_device(device)
    if where.type == "cuda" and str(device).lower() == "auto":
        with suppress(InputError):
            return set_up(where)
        where = torch.device("cpu")
    return set_up(where)


def _size(u: object, name: str, size: int | None, symmetry: object, most: int) -> int:
    if not callable(u):
        raise InputError(f"The energy must be a function of a batch of points, not a {type(u).__name__}.")
    size = size if symmetry is None else require_size(symmetry, size, name)
    if size is None:
        raise InputError(f"Give {name}=, the length of one row of the energy's argument.")
    arguments.optional_counts(most, **{name: size})
    return int(size)


def _points(name: str, given: Any, size: int) -> Tensor | None:
    if given is None:
        return None
    try:
        x = torch.atleast_2d(torch.as_tensor(given).detach()).float()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be an array of numbers of shape (m, {size}): {error}") from error
    if x.shape[1:] != (size,) or not len(x) or not bool(x.isfinite().all()):
        raise InputError(f"{name} must be finite and of shape (m, {size}); these have the shape {tuple(x.shape)}.")
    return x


def _molecule(state: State) -> State:
    if not state.is_molecule or state.potential:
        raise InputError("sample takes a function, or one molecule under its own force field. Use free_energy.")
    if not 3 <= (atoms := len(state.molecule.positions)) <= MAX_TRANSPORT_ATOMS:
        raise InputError(f"sample serves molecules of 3 to {MAX_TRANSPORT_ATOMS} atoms, and this one has {atoms}.")
    return state
