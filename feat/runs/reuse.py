"""Finds a state's trained model in the folders of earlier runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import safetensors.torch
from torch import Tensor

from feat.errors import InputError
from feat.runs.folder import file_stem, read_record
from feat.states.state import State


def state_keys(name: str, state: State) -> dict[str, str]:
    """A state's part of a job's identity."""
    return {f"states.{name}: {key}": value for key, value in state.identity().items()}


def stored_models(folders: Sequence[str | Path], states: Mapping[str, State]) -> dict[str, dict[str, Tensor]]:
    """By name, the one-sided model of each state that one of these runs also had, under any name."""
    found: dict[str, dict[str, Tensor]] = {}
    for folder in map(Path, folders):
        job, matched = read_record(folder)["job"], False
        for index, old in enumerate(job.get("states", [])):
            path = folder / "models" / f"{file_stem(index, old)}.safetensors"
            same = [name for name, state in states.items() if state_keys(old, state).items() <= job.items()]
            if same and path.exists():
                try:
                    model = safetensors.torch.load_file(path)
                except (safetensors.SafetensorError, OSError) as error:
                    raise InputError(f"Cannot reuse {path}, which is damaged: {error}.") from error
                if "samples" in model:
                    found, matched = found | dict.fromkeys(same, model), True
        if not matched:
            raise InputError(
                f"There is nothing to reuse in {folder}: it has no finished one-sided transport to a state with the "
                "same files, solvent, temperature and region as one of this job's."
            )
    return found
