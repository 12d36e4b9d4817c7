"""Runs `feat` as a user would, and measures it from outside."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# A process reports its own peak memory or its largest worker's: its `ru_maxrss` can be that of its parent.
_PEAK = """
import atexit, resource, sys
def peak():
    own = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
    print("VmHWM:", max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss), file=sys.stderr)
atexit.register(peak)
"""


def python(code: str, *arguments: object, **environment: str) -> dict:
    """The JSON that some code prints, if any, with its process's `wall` and `cpu` seconds and peak `megabytes`."""
    command, before = [sys.executable, "-c", _PEAK + code, *map(str, arguments)], os.times()
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    cost = {"wall": time.perf_counter() - began, "cpu": sum(os.times()[2:4]) - sum(before[2:4])}
    if done.returncode not in (0, 3):
        raise SystemExit(done.stderr)
    record = json.loads(done.stdout) if done.stdout.startswith("{") else {}
    return record | cost | {"megabytes": int(done.stderr.rpartition("VmHWM:")[2].split()[0]) / 1024}


def command(*arguments: object, **environment: str) -> dict:
    return python("from feat.cli.main import main; sys.exit(main())", *arguments, **environment)


def run(*arguments: object, **environment: str) -> dict:
    """The result record of `feat run`, with its costs."""
    with tempfile.TemporaryDirectory() as folder:
        return command("run", *arguments, f"output={folder}/run", "--json", **environment)


def prepared(smiles: str) -> Path:
    """The stem of a molecule's files, which are kept under runs/. Making them needs AmberTools."""
    folder = Path("runs", "molecules", smiles.encode().hex()).absolute()
    if not folder.exists():
        command("prepare", smiles, "--output", folder, "--charges", "am1bcc")
    return next(folder.glob("*.prmtop")).with_suffix("")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def shown(record: dict, digits: int = 3) -> str:
    if record["delta_f"] is None:
        return "no estimate"
    doubt = "" if record.get("verdict", "reliable") == "reliable" else f" ({record['verdict']})"
    return f"{record['delta_f']:.{digits}f} ± {record['error']:.{digits}f}{doubt}"
