"""Sweeps on a real one-node Slurm, which these tests start on loopback and stop again.

They need root, the packages slurmctld, slurmd, slurm-client and munge, and FEAT_TEST_SLURM=1.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not os.environ.get("FEAT_TEST_SLURM"), reason="starts Slurm; set FEAT_TEST_SLURM=1")

CLUSTER = Path(__file__).parents[2] / "workflows/cluster"
SLURM_CONF = """\
ClusterName=feat
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={home}/munge.socket,cred_expire=10
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes={host} Default=YES State=UP
"""


def until(condition, what):
    give_up = time.monotonic() + 600
    while not (found := condition()):
        assert time.monotonic() < give_up, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


class Slurm:
    def __init__(self, conf):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.env = os.environ | {"SLURM_CONF": str(conf), "PATH": path, "OMP_NUM_THREADS": "1"}

    def __call__(self, *command):
        return subprocess.run(command, env=self.env, check=True, capture_output=True, text=True).stdout.strip()

    def drain(self):
        until(lambda: not self("squeue", "--noheader"), "the queue to empty")


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
        return one.getsockname()[1], two.getsockname()[1]


@pytest.fixture(scope="module")
def slurm():
    host = socket.gethostname().partition(".")[0]
    assert socket.gethostbyname(host) == "127.0.0.1", "Slurm listens on this host's address, which must be loopback"
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))  # short, for the socket's sake
        (home / "slurm.conf").write_text(SLURM_CONF.format(host=host, home=home, ports=free_ports()))
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(secrets.token_bytes(128))
        slurm = Slurm(home / "slurm.conf")

        def daemon(*command):
            process = stack.enter_context(subprocess.Popen(command, env=slurm.env))
            stack.callback(process.terminate)

        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        daemon("munged", "--foreground", "--force", *(f"--{k}={home}/munge.{suffix}" for k, suffix in files.items()))
        until((home / "munge.socket").exists, "munged")
        daemon("slurmctld", "-D")
        daemon("slurmd", "-D")
        until(lambda: slurm("sinfo", "--noheader", "--format=%t") == "idle", "the node")
        yield slurm
        slurm("scancel", "--partition=main")
        slurm.drain()


def has_saved(folder):
    return until(lambda: any(folder.glob("stages/*/[!.]*")), f"a checkpoint in {folder}")


def test_a_four_job_sweep_survives_preemption_and_a_time_out(slurm, processes, job, unbroken, numbers, tmp_path):
    root = tmp_path / "a sweep $(here)"
    launcher = "--config-dir", CLUSTER, "hydra/launcher=cpu", "hydra.launcher.cpus_per_task=1"
    words = "run", "-m", job, "seed=0,1,2,3", f"output='{root}'", *launcher, "--json"
    sweep = processes.start(*words, env=slurm.env)
    has_saved(root / "nitrile_seed=0")
    array = slurm("squeue", "--noheader", "--format=%F").split()[0]
    slurm("scontrol", "requeue", f"{array}_0")  # what pre-emption does
    has_saved(root / "nitrile_seed=3")
    slurm("scancel", "--signal=USR2", f"{array}_3")  # the warning before the wall time

    report = json.loads(processes.finish(sweep)[0])
    assert [run["seed"] for run in report["runs"]] == [0, 1, 2, 3] and not report["skipped"]
    for task, name in ((0, "SIGTERM"), (3, "SIGUSR2")):
        log = next(root.glob(f".submitit/{array}_{task}/*.err")).read_text()
        assert f"stopped by {name}; its work is saved" in log and "Resuming" in log
    assert numbers(root / "nitrile_seed=0") == numbers(unbroken)
    assert json.loads(processes.run("report", root, "--json")[0]) == report


def test_the_sbatch_example_requeues_itself_before_the_wall_time(slurm, processes, job, unbroken, numbers, tmp_path):
    root = tmp_path / "two $repeats"
    script = CLUSTER / "repeats.sbatch"
    array = slurm("sbatch", "--parsable", "--array=0-1", f"--chdir={tmp_path}", script, job, root)
    has_saved(root / "seed=0")
    slurm("scancel", "--batch", "--signal=USR1", f"{array}_0")
    slurm.drain()

    log = (tmp_path / f"feat-{array}_0.log").read_text()
    assert "its work is saved" in log and "Resuming" in log
    assert numbers(root / "seed=0") == numbers(unbroken)
    assert [run["seed"] for run in json.loads(processes.run("report", root, "--json")[0])["runs"]] == [0, 1]
