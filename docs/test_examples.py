"""Runs the manual's examples: `pytest docs`.

A page's blocks run in order, in one folder that starts with `mol.prmtop`, `mol.inpcrd` and `job.yaml`. A `python` block
is executed, a `yaml` block is read as a job, and each line of an `sh` block must succeed. Plain blocks need what a test
lacks, such as a cluster or the reader's own files.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import feat
from feat.cli.plan import read_job_file

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|yaml|sh)\n(.*?)^```$", re.M | re.S)
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(page.read_text("utf-8"))
]
JOB = "molecule: {topology: mol.prmtop, coordinates: mol.inpcrd}\nstates: {vacuum: {}, water: {solvent: obc2}}\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    stem = ROOT / "systems/alanine-dipeptide/alanine-dipeptide"
    shutil.copy(f"{stem}.prmtop", tmp_path / "mol.prmtop")
    shutil.copy(f"{stem}.crd", tmp_path / "mol.inpcrd")
    (tmp_path / "job.yaml").write_text(JOB)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {}
    for language, text in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(text, str(page), "exec"), names)
        elif language == "sh":
            subprocess.run(["bash", "-ec", text], check=True)
        else:
            (tmp_path / "shown.yaml").write_text(text, "utf-8")
            assert read_job_file(tmp_path / "shown.yaml").job()
            if "mol.prmtop" in text:
                shutil.copy("shown.yaml", "job.yaml")
    assert all(value.verdict != "unreliable" for value in names.values() if hasattr(value, "verdict"))


def test_the_reference_has_every_public_name():
    listed = set(re.findall(r":: feat\.(\S+)", (ROOT / "docs/api.md").read_text("utf-8")))
    assert listed == {*feat.__all__, *(f"diffusion.{name}" for name in feat.diffusion.__all__)} - {"diffusion"}
