"""The keys of a job and their types, which pydantic checks. Whether a value makes sense is for the library to say."""

import difflib
import reprlib
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from feat.errors import InputError

Job = dict[str, Any]
"""A job as plain data, with only the keys that the user set."""
KINDS = {"sample": "feat_experiments.sampling", "diffusion": "feat_experiments.diffusion.job"}
"""A job with one of these sections is no free-energy job, and that module has its `execute`."""

Text: Any = Annotated[str, Field(pattern=r"^[^\x00-\x1f]*[^\x00-\x20][^\x00-\x1f]*$")]
Length: Any = Annotated[
    float, BeforeValidator(lambda v: v.replace("−", "-").replace(".inf", "inf") if isinstance(v, str) else v)
]
Number: Any = Annotated[Length, Field(allow_inf_nan=False)]
Positive: Any = Annotated[Number, Field(gt=0)]


def _list(item: Any) -> Any:
    """One item stands for a list of it."""
    return Annotated[list[item], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]


def _section(keys: dict[str, Any]) -> Any:
    """Each key may be missing or null. A null stays, so that a state can take back what `molecule` sets."""
    section = TypedDict("section", {key: kind | None for key, kind in keys.items()}, total=False)  # type: ignore[misc]
    strict = with_config(ConfigDict(extra="forbid", coerce_numbers_to_str=True))(section)
    return Annotated[strict, BeforeValidator(lambda value: {} if value is None else value)]


def _each(kind: Any, keys: str) -> dict[str, Any]:
    return dict.fromkeys(keys.split(), kind)


_ATOM: Any = Annotated[int | Text, Field(union_mode="left_to_right")]
_TORSION = Annotated[list[_ATOM] | Text, Field(union_mode="left_to_right")]
_REGION = {"torsion": _TORSION, "degrees": _list(Number), "distance": _list(_ATOM), "nm": _list(Length)}
STATE = _each(Text, "topology coordinates smiles charges solvent potential weights trajectory include_dir model")
STATE |= _each(Positive, "temperature timestep box dielectric") | _each(_list(Text), "forcefield parameters")
STATE |= _each(dict[Text, Number], "global_parameters settings")
STATE |= {"polar_solvation": bool, "region": _list(_section(_REGION))}
_SWITCHING = (
    _each(Text, "kernel escort form") | _each(bool, "resample after_transport") | {"steps": int, "noise": Number}
)
_SAMPLE = _each(Text, "target loss order") | _each(int, "n training_steps steps components side") | {"beta": Positive}
_MIXTURE = _each(_list(Positive), "widths weights") | _each(int, "components dim seed") | _each(Positive, "width span")
_MIXTURE |= {"means": _list(_list(Number))}
_DIFFUSION = _each(int, "samples training_steps width depth particles steps reference sweeps tuning_steps")
_DIFFUSION |= _each(Text, "task kind") | _each(Number, "regulariser guidance") | {"forces": bool, "beta": Positive}
_DIFFUSION |= {"correctors": _list(Text), "weights": _list(Positive), "tilt": _list(Number)}
_DIFFUSION |= {"mixtures": _list(_section(_MIXTURE))}
OPTIONS = _each(Text, "method device output") | _each(bool, "two_sided cross_check") | {"seed": int}
OPTIONS |= _each(Positive, "target_error max_minutes") | {"switching": _section(_SWITCHING), "reuse": _list(Text)}
JOB = {"molecule": _section(STATE), "states": dict[Text, _section(STATE)], **OPTIONS}  # type: ignore[misc]
JOB |= {"sample": _section(_SAMPLE), "diffusion": _section(_DIFFUSION)}
QUESTION = {key: JOB[key] for key in ("seed", "max_minutes", "device", "output")} | {"error": Positive}
QUESTION |= {key: STATE[key] for key in ("solvent", "temperature", "charges", "box", "timestep", "coordinates")}
QUESTION |= {
    key: STATE[key] for key in ("forcefield", "parameters", "include_dir", "potential", "weights", "dielectric")
}

_CHECKER: TypeAdapter[Job] = TypeAdapter(_section(JOB))
_SECTIONS = {
    "switching": _SWITCHING,
    "sample": _SAMPLE,
    "diffusion": _DIFFUSION,
    "region": _REGION,
    "mixtures": _MIXTURE,
}
_WANTED = {  # by the start of pydantic's name for the fault
    "int": "a whole number",
    "float": "a number, with a decimal point and no unit",
    "finite": "a number, with a decimal point and no unit",
    "greater": "above zero",
    "bool": "true or false",
    "string": "one piece of text on one line",
    "dict": "a mapping of `name: ...` entries",
}


def checked(job: Any, known: dict[str, Any] = JOB) -> Job:
    """A copy with every value in its type. Checking it again changes nothing."""
    checker = _CHECKER if known is JOB else TypeAdapter(_section(known))
    try:
        return {key: value for key, value in checker.validate_python(job).items() if value is not None}
    except ValidationError as faults:
        fault = faults.errors()[0]
    path = [str(part) for part in fault["loc"] if "[" not in str(part)]
    if fault["type"] in ("extra_forbidden", "invalid_key"):
        raise InputError(f"Unknown key {'.'.join(path)!r}. {_hint(path, known)}")
    wanted = _WANTED.get(fault["type"].split("_")[0], "a name or a list of atoms")
    raise InputError(f"{'.'.join(path) or 'A job'} must be {wanted}, not {reprlib.repr(fault['input'])}.")


def _hint(path: list[str], top: dict[str, Any]) -> str:
    parents = [part for part in path[:-1] if not part.isdecimal()]
    name, known = path[-1], _SECTIONS.get(parents[-1], STATE) if parents else top
    if close := difflib.get_close_matches(name.lower(), known, 1, 0.75):
        return f"Did you mean {close[0]}?"
    if top is not JOB:
        return f"The keys are {', '.join(top)}."
    if name in STATE:
        return f"It belongs to a state, or to all of them as molecule.{name}."
    return "It belongs at the top level of the job." if name in JOB else f"The keys there are {', '.join(known)}."


def kind(job: Job) -> str | None:
    """Which of `KINDS` the job is, if any."""
    found = [name for name in KINDS if name in job]
    if len(found) > 1:
        raise InputError(f"A job has one of {' and '.join(found)}, not both.")
    return found[0] if found else None


def state_arguments(job: Job) -> dict[str, dict[str, Any]]:
    """Each state's keywords for `State.from_files`, `from_smiles` or `from_model`."""
    if not job.get("states") and not kind(job):
        raise InputError("The job has no states. Add at least one, as in `states: {vacuum: {solvent: vacuum}}`.")
    states = {}
    for name, own in job.get("states", {}).items():
        states[name] = {key: value for key, value in (job.get("molecule", {}) | own).items() if value is not None}
        if {"model", "settings"} & (keys := states[name].keys()):
            if "model" not in keys or keys - {"model", "settings"}:
                raise InputError(f"The state {name} is either a model with its settings or a molecule, not a mix.")
        elif not {"topology", "smiles"} & keys:
            raise InputError(f"The state {name} has no topology or smiles. Give one under `molecule`, or in the state.")
        elif "charges" in keys and "smiles" not in keys:
            raise InputError(f"The state {name} has the charges of its topology. `charges` goes with `smiles`.")
    return states
