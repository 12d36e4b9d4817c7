"""What the chemist's commands share: their arguments, their launcher and their output."""

import argparse
import json
import math
import re
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from feat.cli import keys, overrides, plan, progress
from feat.cli.execute import load_library
from feat.cli.signals import Interrupted, say_how_to_resume, stopping_on
from feat.errors import InputError

if TYPE_CHECKING:
    from feat.questions.library import Library

PER_TASK, MOST_TASKS = 8, 1000  # molecules in a launcher's task; and the tasks that Slurm's arrays hold by default
_OVERRIDE = re.compile(r"[+~]*(?![bcnops]+=)[a-z_./]+=")  # SMILES have = too
_MOLECULES = (
    "SMILES in quotes; a .smi, .csv, .sdf or .mol2 file; a topology",
    """"CC(=O)Nc1ccc(O)cc1"\n  feat {name} mol.prmtop --coordinates mol.inpcrd""",
)
_POSES = "a 3D .sdf or .mol2 file; an SDF may lack hydrogens", "poses.sdf"
_TAUTOMERS = "SMILES or a file, to enumerate; or several SMILES, to compare", '"O=c1cccc[nH]1" "Oc1ccccn1"'
_EPILOG = """examples:
  feat {name} {example}
  feat {name} compounds.sdf --output runs/compounds temperature=310 max_minutes=10
  feat {name} compounds.sdf --output runs/compounds hydra/launcher=submitit_slurm

The same command with the same output resumes a run that was stopped.
Exit status: 0 every molecule has an answer, 2 bad input, 3 some molecule has none."""


def _parser(name: str, description: str, solvent: str, unit: str) -> argparse.ArgumentParser:
    source, example = {"strain": _POSES, "tautomers": _TAUTOMERS}.get(name, _MOLECULES)
    parser = argparse.ArgumentParser(
        prog=f"feat {name}",
        description=description,
        epilog=_EPILOG.format(name=name, example=example.format(name=name)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("input", metavar="INPUT", help=source)
    parser.add_argument("words", nargs="*", metavar="KEY=VALUE", help=f"overrides of {', '.join(keys.QUESTION)}")
    parser.add_argument("--solvent", default=solvent, help=f"by default {solvent}")
    parser.add_argument("--potential", metavar="NAME", help="aimnet2, ani2x or gfn2-xtb, in place of the force field")
    parser.add_argument("--error", metavar="X", help=f"the target, in {unit}; by default 0.1")
    parser.add_argument("--coordinates", metavar="FILE", help="for a topology, whose parameters are used as they are")
    parser.add_argument("-o", "--output", metavar="DIR", help="by default a new folder in ./runs")
    parser.add_argument("-cd", "--config-dir", type=Path, metavar="DIR", help="a folder of your launchers")
    parser.add_argument("-m", "--multirun", action="store_true", help=argparse.SUPPRESS)  # Hydra's users will type it
    parser.add_argument("--json", action="store_true", help="print the rows, and nothing else")
    return parser


def _settings(given: argparse.Namespace, words: list[str]) -> dict[str, Any]:
    settings = {key: vars(given)[key] for key in ("solvent", "potential", "error", "coordinates", "output")}
    for word in words:
        if "=" not in word:
            raise InputError(f"{word} is not KEY=VALUE. Give one SMILES or file; several molecules go in a .smi file.")
        override, *others = overrides.parse(word)
        if others:
            raise InputError(f"{override.key} has several values. Run the command once for each.")
        settings[override.key] = override.value
    return keys.checked(settings, keys.QUESTION)


def ask(name: str, arguments: list[str], description: str, solvent: str, unit: str, several: bool = False) -> int:
    """`several` is whether further SMILES may follow the first."""
    given = _parser(name, description, solvent, unit).parse_intermixed_args(arguments)
    others = [word for word in given.words if several and not _OVERRIDE.match(word)]
    words = [word for word in given.words if word not in others]
    hydra = list(filter(plan.is_for_hydra, words))
    settings = _settings(given, [word for word in words if word not in hydra])
    root = Path(settings.pop("output", None) or plan.RUNS / plan.unique_name(name)).expanduser()
    try:
        with stopping_on(), progress.shown() as report:
            load_library()
            from feat.questions.ask import library
            from feat.report.library import summary

            own = library(name, [given.input, *others] if others else given.input, root, **settings)
            rows = own.run(report, _launch(own, hydra, given.config_dir) if hydra else None)
    except Interrupted as stop:
        say_how_to_resume(name, arguments, root, stop)
        return stop.status
    print(json.dumps(rows, indent=2, allow_nan=False) if given.json else summary(own.quantity(rows), rows))
    files = ", ".join(filter(None, ("results.csv", own.question.structures)))
    print(f"\nResults are in {root}: {files} and report.html.", file=sys.stderr if given.json else sys.stdout)
    return 3 if any(row["verdict"] == "unreliable" for row in rows) else 0


def _launch(own: "Library", hydra: list[str], config_dir: Path | None) -> Callable[[], object] | None:
    from feat.cli.launcher import launcher

    size = max(PER_TASK, math.ceil(len(own.distinct) / MOST_TASKS))
    compounds: list[dict[str, Any]] = [asdict(each) | {"columns": {}} for each in own.distinct]
    shared = {"question": own.question.name, "settings": asdict(own.question), "output": str(own.root.absolute())}
    tasks = [shared | {"compounds": compounds[first : first + size]} for first in range(0, len(compounds), size)]
    launch = launcher(hydra, config_dir, own.root.absolute(), _task)
    return partial(launch, tasks) if launch and tasks else None


def _task(job: dict[str, Any]) -> None:
    from feat.cli.launcher import saving_first
    from feat.questions.ask import QUESTIONS
    from feat.questions.compounds import Compound
    from feat.questions.library import calculate

    with saving_first(job["output"]) as warning, stopping_on(warning), progress.shown() as report:
        question = QUESTIONS[job["question"]](**job["settings"])
        calculate(question, [Compound(**each) for each in job["compounds"]], Path(job["output"]), report)
