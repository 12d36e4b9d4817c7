"""`feat run`: a free energy from a job file or a packaged experiment."""

import argparse
import json
import sys
from pathlib import Path

from feat.cli import plan
from feat.cli.execute import execute
from feat.cli.job_file import job_text
from feat.cli.keys import Job
from feat.cli.signals import Interrupted, say_how_to_resume, stopping_on
from feat.errors import InputError

_EXAMPLES = """examples:
  feat run experiment=aldp_conformers
  feat run job.yaml seed=1 molecule.temperature=310 output=runs/warm
  feat run molecule=alanine_dipeptide states=hydration --cfg job
  feat run -m job.yaml seed=0,1,2 hydra/launcher=submitit_slurm

The same command with the same output resumes a run that was stopped.
Exit status: 0 a result, 2 bad input, 3 no trustworthy estimate."""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="feat run",
        description="Compute a free energy from a job file or a packaged experiment.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("words", nargs="*", metavar="JOB.yaml | KEY=VALUE", help="a job file, then Hydra overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="run every combination of the values given")
    parser.add_argument("-cd", "--config-dir", type=Path, metavar="DIR", help="a folder of your config groups")
    parser.add_argument("-cn", "--config-name", metavar="NAME", help="the job file NAME.yaml in that folder")
    parser.add_argument("-c", "--cfg", choices=["job"], help="print the composed and resolved job, and run nothing")
    parser.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)  # Hydra's; --cfg always resolves
    parser.add_argument("--json", action="store_true", help="print the result record, in kT, and nothing else")
    return parser


def main(arguments: list[str]) -> int:
    given = _parser().parse_intermixed_args(arguments)
    folders = [given.config_dir] * bool(given.config_dir)
    if folders and not given.config_dir.is_dir():
        raise InputError(f"--config-dir takes a folder, and there is none called {given.config_dir}.")
    if given.config_name:
        given.words.insert(0, str(Path(*folders, given.config_name.removesuffix(".yaml") + ".yaml")))
    request = plan.read_request(given.words, *folders)
    if given.cfg:
        print(
            "---\n".join(map(job_text, plan.sweep_jobs(request) if given.multirun else [plan.single_job(request)])),
            end="",
        )
        return 0
    if given.multirun:
        from feat.cli.sweep import run_sweep

        return run_sweep(plan.sweep_jobs(request), request.hydra, given.config_dir, given.json)
    return _run(plan.single_job(request), arguments, given.json)


def _run(job: Job, arguments: list[str], as_json: bool) -> int:
    folder = plan.folder_of(job)
    try:
        with stopping_on():
            result = execute(job)
    except Interrupted as stop:
        say_how_to_resume("run", arguments, folder, stop)
        return stop.status

    from feat.report.summary import summary

    if as_json:
        print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
    else:
        print(result.summary() if hasattr(result, "summary") else summary(result))
    print(f"\nResults are in {folder}; open report.html there.", file=sys.stderr if as_json else sys.stdout)
    return 3 if result.verdict == "unreliable" else 0
