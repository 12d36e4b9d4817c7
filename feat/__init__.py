"""Molecular free energies by learned transport.

Public names load on first use, so that `import feat` brings in neither torch, Numba nor OpenMM.
"""

from importlib import import_module
from typing import Any

__version__ = "0.5.0"

_HOMES = {
    "Draw": "feat.runs.draw",
    "InputError": "feat.errors",
    "Lattice": "feat.coordinates.symmetry",
    "Particles": "feat.coordinates.symmetry",
    "Result": "feat.estimators.result",
    "State": "feat.states.state",
    "Switching": "feat.methods.switching",
    "Table": "feat.tables",
    "check_energy": "feat.potentials.checks",
    "closure": "feat.estimators.result",
    "combine_repeats": "feat.estimators.repeats",
    "conformers": "feat.questions.ask",
    "crooks": "feat.estimators.works",
    "free_energy": "feat.runs.free_energy",
    "girsanov": "feat.core.girsanov",
    "jarzynski": "feat.estimators.works",
    "jump_ratio": "feat.core.jumps",
    "load_samples": "feat.runs.samples",
    "logp": "feat.questions.ask",
    "solvation": "feat.questions.ask",
    "strain": "feat.questions.ask",
    "tautomers": "feat.questions.ask",
    "sample": "feat.runs.sample",
    "sample_spins": "feat.runs.sample",
}
__all__ = [*_HOMES, "diffusion"]


def __getattr__(name: str) -> Any:
    if name == "diffusion":
        return import_module("feat.diffusion")
    if name not in _HOMES:
        raise AttributeError(f"module 'feat' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
