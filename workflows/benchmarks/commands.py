"""Runs `feat` as a user would, and measures it from outside."""

import json
import os
import subprocess
import sys
import tempfile
import time


def run(*arguments: str, **environment: str) -> dict:
    """The result record of `feat run`, with the process's `wall` and `cpu` seconds and peak `megabytes` added."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        command = [sys.executable, "-m", "feat", "run", *arguments, f"output={folder}/run", "--json"]
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=os.environ | environment)
        printed = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
        if not printed:
            log.seek(0)
            raise SystemExit(log.read().decode())
        cost = {"wall": time.perf_counter() - began, "cpu": usage.ru_utime + usage.ru_stime}
        return json.loads(printed) | cost | {"megabytes": usage.ru_maxrss / 1024}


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
