"""A model on disk: its tensors in safetensors, beside a JSON record. Loading runs no code."""

import hashlib
import json
import math
from dataclasses import asdict, fields, replace
from pathlib import Path

import safetensors.torch
import torch

from feat.diffusion.coordinates import Coordinates, Internal, PlainCoordinates
from feat.diffusion.networks import Network, Shape
from feat.diffusion.reference import GaussianReference, NoiseSchedule
from feat.diffusion.score_model import ScoreModel
from feat.errors import InputError
from feat.estimators.estimate import finite
from feat.estimators.verdict import Reason
from feat.storage import write_atomic

FORMAT = 1
RECORD, TENSORS = "model.json", "model.safetensors"


def write(model: ScoreModel, folder: Path) -> None:
    if not isinstance(model.base, Network):
        raise InputError("This model holds a wrapped function or a run's transport, and code cannot be saved.")
    if (folder / TENSORS).exists() or (folder / RECORD).exists():
        try:
            read(folder, torch.device("cpu"))
        except InputError as error:
            raise InputError(f"{folder} has model files that feat did not write. Save to another folder.") from error
    networks = [model.base, *model.controls]
    tensors = {f"reference.{field.name}": getattr(model.reference, field.name) for field in fields(GaussianReference)}
    tensors |= {f"coordinates.{name}": tensor for name, tensor in model.coordinates.tensors().items()}
    for k, network in enumerate(networks):
        tensors |= network.state_dict(prefix=f"network{k}.")
    data = safetensors.torch.save({name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()})
    record = {
        "format": FORMAT,
        "networks": [asdict(network.shape) for network in networks],
        "schedule": asdict(model.schedule),
        "float64": model.coordinates.like.dtype == torch.float64,
        "doubts": [asdict(doubt) for doubt in model.doubts],
        "error": finite(model.error),
        "sha256": hashlib.sha256(data).hexdigest(),
    }
    write_atomic(folder / TENSORS, data)
    write_atomic(folder / RECORD, json.dumps(record, indent=2) + "\n")


def read(folder: Path, where: torch.device) -> ScoreModel:
    try:
        record, data = json.loads((folder / RECORD).read_bytes()), (folder / TENSORS).read_bytes()
        if record["format"] != FORMAT:
            raise InputError(f"{folder} has a model of format {record['format']!r}; this feat reads format {FORMAT}.")
        if record["sha256"] != hashlib.sha256(data).hexdigest():
            raise InputError(f"{folder / TENSORS} is damaged, or is not the file that {RECORD} was written with.")
        tensors = safetensors.torch.load(data)

        def under(prefix: str) -> dict[str, torch.Tensor]:
            return {name.removeprefix(prefix): t.to(where) for name, t in tensors.items() if name.startswith(prefix)}

        reference, stored = GaussianReference(**under("reference.")), under("coordinates.")
        like = torch.zeros(0, dtype=torch.float64 if record["float64"] else torch.float32)
        coordinates: Coordinates = (
            Internal.restored(stored) if "chart" in stored else PlainCoordinates(stored["periodic"], like)
        )
        networks = [Network(Shape(**shape), reference, 0, torch.Generator()) for shape in record["networks"]]
        for k, network in enumerate(networks):
            network.requires_grad_(False).load_state_dict(under(f"network{k}."))
        doubts = tuple(Reason(**doubt) for doubt in record["doubts"])
        schedule, error = NoiseSchedule(**record["schedule"]), record.get("error")
        model = ScoreModel(networks[0], coordinates, reference, schedule, doubts, True, tuple(networks[1:]))
        return replace(model, error=math.nan if error is None else float(error))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read a model from {folder}: {error.strerror} ({error.filename}).") from error
    except (ValueError, KeyError, TypeError, IndexError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"The model in {folder} is damaged ({type(error).__name__}: {error}).") from error
