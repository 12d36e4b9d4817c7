"""A job: states and settings, checked against one another before any long work."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from feat import arguments
from feat.errors import InputError
from feat.molecules.graph import bond_graph, configuration
from feat.molecules.kernel.launch import cuda_problem
from feat.runs.options import Switching
from feat.runs.simulation import check_pair
from feat.states.comparison import elements, size
from feat.states.simulated import SimulatedState
from feat.states.state import MolecularState, State

log = logging.getLogger(__name__)

METHODS = ("auto", "transport", "switching", "mbar")
MAX_STATES = 200
MAX_ATOMS = {"transport": 300, "switching": 500, "mbar": 500}


def state_keys(name: str, state: State) -> dict[str, str]:
    """A state's part of a job's identity."""
    return {f"states.{name}: {key}": value for key, value in state.identity().items()}


def named(states: Sequence[State]) -> dict[str, State]:
    if not 0 < len(states) <= MAX_STATES or not all(isinstance(state, State) for state in states):
        raise InputError(f"Give 1 to {MAX_STATES} states, each as an argument of its own: free_energy(a, b).")
    names = [str(state.name or (chr(ord("A") + k) if k < 26 else f"state{k}")) for k, state in enumerate(states)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two states are called {repeated[0]!r}. Give each a name of its own.")
    return dict(zip(names, states, strict=True))


def _bonds(state: MolecularState) -> set[frozenset[int]]:
    return {frozenset((a.index, b.index)) for a, b in state.molecule.topology.bonds()}


@dataclass(frozen=True)
class Job:
    """See `free_energy` for the settings. `models` holds the trained models that are reused, by state."""

    states: dict[str, State]
    method: str
    target_error: float
    max_minutes: float
    seed: int
    device: torch.device
    two_sided: bool = False
    cross_check: bool = False
    switching: Switching | None = None
    models: dict[str, dict[str, Tensor]] = field(default_factory=dict)

    @property
    def molecules(self) -> dict[str, MolecularState]:
        return {name: state for name, state in self.states.items() if isinstance(state, MolecularState)}

    @property
    def simulated(self) -> bool:
        return any(isinstance(state, SimulatedState) for state in self.states.values())

    def identity(self) -> dict[str, Any]:
        """All that must stay the same when a run is resumed."""
        record: dict[str, Any] = {"states": list(self.states), "method": self.method, "seed": int(self.seed)}
        record |= {"two_sided": self.two_sided, "cross_check": self.cross_check}
        record["switching"] = self.switching and self.switching.identity()
        record["reuse"] = {name: f"{float(model['samples'].double().sum()):.9g}" for name, model in self.models.items()}
        return record | {k: v for name, state in self.states.items() for k, v in state_keys(name, state).items()}

    def checked(self, gpu_optional: bool) -> "Job":
        """The job with its method narrowed by its other settings, and on the CPU if an optional GPU is unusable."""
        arguments.choice(self.method, "method", METHODS)
        arguments.positive(self.target_error, "target_error")
        arguments.positive(self.max_minutes, "max_minutes")
        arguments.whole(self.seed, "seed")
        job = replace(self, method=self._implied_method())
        candidates = ("transport", "switching") if job.method == "auto" else (job.method,)
        if all(obstacles := [job.obstacle(method) for method in candidates]):
            raise InputError(obstacles[0])
        if job.cross_check and (obstacle := job.simulated or job.obstacle("transport") or job.obstacle(job.classical)):
            cause = "Only switching serves states with global_parameters." if obstacle is True else obstacle
            raise InputError(f"cross_check needs two routes. {cause}")
        if job.device.type == "cuda" and job.molecules and (problem := cuda_problem()):
            if not gpu_optional:
                raise InputError(problem)
            log.warning("%s Running on the CPU.", problem)
            job = replace(job, device=torch.device("cpu"))
        return job

    def _implied_method(self) -> str:
        implied: dict[str, object] = {"two_sided": self.two_sided and "transport", "reuse": self.models and "transport"}
        implied |= {"switching": self.switching and "switching", "global_parameters": self.simulated and "switching"}
        method = self.method
        for key, needed in implied.items():
            if needed and method not in ("auto", needed):
                raise InputError(f"{key} goes with method={needed}, not method={method}.")
            method = str(needed or method)
        if self.two_sided and self.models:
            raise InputError("Only one-sided transports can be reused. Leave out two_sided or reuse.")
        return method

    @property
    def classical(self) -> str:
        """The route that checks a transport."""
        return self.method if self.method in ("switching", "mbar") else "mbar" if self.molecules else "switching"

    def obstacle(self, method: str) -> str | None:
        """Why this route cannot serve the job, with a way out; None if it can."""
        first, *others = self.states.values()
        paired = method != "transport" or self.two_sided
        route = "two_sided" if method == "transport" else f"method={method}"
        if self.simulated:
            for other in others:
                check_pair(first, other)
            if self.switching:
                return "States with global_parameters are switched by OpenMM, which takes no `switching` settings."
            return None if others else "global_parameters need at least two states: only differences are defined."
        limited = "transport" if self.switching and self.switching.learns else method
        for name, state in self.molecules.items():
            if (atoms := len(state.molecule.positions)) > MAX_ATOMS[limited]:
                way = (
                    "method=switching"
                    if atoms <= MAX_ATOMS["switching"]
                    else "global_parameters, which OpenMM switches"
                )
                return f"{name} has {atoms} atoms, and {limited} serves up to {MAX_ATOMS[limited]}. Use {way}."
            if paired and state.potential:
                return f"{route} would call the potential of {name} at every step. Use one-sided method=transport."
        if not paired:
            return None
        if not others:
            return f"{route} needs two or more states. One-sided method=transport gives a single state's f."
        molecules = list(self.molecules.values()) if method != "transport" else []
        if len(set(map(size, self.states.values()))) > 1 or any(
            (elements(state), _bonds(state)) != (elements(molecules[0]), _bonds(molecules[0])) for state in molecules
        ):
            return f"{route} cannot join states with different atoms or sizes. One-sided method=transport can."
        if len({tuple(configuration(bond_graph(state.molecule), state.molecule.positions)) for state in molecules}) > 1:
            return (
                f"{route} cannot change the configuration of a stereocentre, a double bond or a carbon's labelled "
                "hydrogens, in which these states' coordinates differ. Use method=transport."
            )
        if len({frozenset(w for w in state.region if len(w.atoms) == 2) for state in molecules}) > 1:
            return f"{route} cannot move between different windows on a distance. Use method=transport."
        if method == "mbar" and not molecules:
            return "method=mbar serves molecules. For functions with samples, use method=switching or transport."
        return None
