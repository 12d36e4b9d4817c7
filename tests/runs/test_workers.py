import logging
import os
import signal
import subprocess
import sys
import time
from functools import partial
from threading import Event

import pytest
import torch

import feat
from feat.errors import InputError
from feat.runs.workers import can_fork, side_by_side
from tests.examples import chain, window

pytestmark = pytest.mark.skipif(not can_fork(), reason="jobs run in threads here")


def test_outputs_calls_and_logs_come_back_from_other_processes(caplog):
    heard = []

    def job(k, progress):
        progress(k, "", 0.0)
        logging.getLogger("feat.anywhere").warning("from %d", k)
        return os.getpid(), torch.arange(100_000) * k

    done = side_by_side([partial(job, k) for k in range(3)], 2, Event(), lambda k, *_: heard.append((k, os.getpid())))
    assert os.getpid() not in [process for process, _ in done]
    assert [int(values[7]) for _, values in done] == [0, 7, 14]
    assert sorted(heard) == [(k, os.getpid()) for k in range(3)]
    assert sorted(caplog.messages) == ["from 0", "from 1", "from 2"]


def test_one_failure_lets_the_other_job_wind_up(tmp_path):
    stop = Event()

    def patient(_):
        (tmp_path / "begun").touch()
        (tmp_path / "saved").write_text(str(stop.wait(60)))

    def failing(_):
        while not (tmp_path / "begun").exists():
            time.sleep(0.01)
        raise InputError("the cause")

    with pytest.raises(InputError) as caught:
        side_by_side([patient, failing], 2, stop, print)
    assert str(caught.value) == "the cause" and (tmp_path / "saved").read_text() == "True"


def test_a_killed_worker_is_an_error():
    with pytest.raises(MemoryError, match="was killed"):
        side_by_side([lambda _: os.kill(os.getpid(), signal.SIGKILL), lambda _: time.sleep(600)], 2, Event(), print)


def test_workers_end_with_their_parent():
    code = """
import os, threading, time
from feat.runs.workers import side_by_side
side_by_side([lambda _: (os.write(1, b"begun\\n"), time.sleep(600))] * 2, 2, threading.Event(), print)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        assert [parent.stdout.readline() for _ in range(2)] == [b"begun\n"] * 2
        parent.kill()
        assert parent.communicate(timeout=60)[0] == b""  # the pipe closes only when every worker has gone


def test_a_job_gives_the_same_result_on_one_core_and_on_two(monkeypatch):
    states = [feat.State.from_openmm(*chain(5), region=region) for region in ([], window([0, 1, 2, 3], 0, 120))]
    states.append(feat.State.from_openmm(*chain(5), 400))
    records = []
    for cores in (1, 2):
        monkeypatch.setattr("feat.runs.legs.allocated_cores", lambda cores=cores: cores)
        results = feat.free_energy(*states[:2], device="cpu"), feat.free_energy(*states[::2], device="cpu")
        records.append([result.to_dict() | {"seconds": None} for result in results])
    assert records[0] == records[1]
