import csv
import json
import math
import re
import sys
from types import SimpleNamespace

import pytest

import feat
from feat.cli.main import main
from feat.errors import InputError
from feat.questions import accuracy, base, library, transfer
from feat.questions.compounds import Compound
from tests import examples
from tests.programs import needs_amber

pytest.importorskip("rdkit")
KCAL = 0.0019872043 * 298.15
KNOWN = {"C#CCCO": "butynol", "S": "hydrogen-sulfide"}


@pytest.fixture
def stored(monkeypatch):
    """Parameters from the benchmark set in place of AmberTools, which fails on any other molecule."""

    def files_in(compound, folder, charges):
        if compound.smiles not in KNOWN:
            raise InputError("No parameters.")
        return dict(zip(("topology", "coordinates"), examples.files(KNOWN[compound.smiles]), strict=True))

    monkeypatch.setattr(Compound, "files_in", files_in)
    monkeypatch.setattr(base, "search_path", lambda: "")


@pytest.fixture
def calls(stored, monkeypatch):
    """The jobs that are asked for, each of which is answered at once with 2 ± 0.1 kT."""
    jobs = []

    def free_energy(*states, output, **options):
        jobs.append(SimpleNamespace(states=states, **options))
        output.mkdir(parents=True, exist_ok=True)
        (output / "result.json").touch()
        return feat.Result("test", 2.0, 0.1, "reliable", target_reached=True)

    monkeypatch.setattr(transfer, "free_energy", free_energy)
    monkeypatch.setattr(library, "can_fork", lambda: False)
    return jobs


def test_a_list_runs_side_by_side_and_a_bad_row_fails_alone(stored, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(library, "allocated_cores", lambda: 2)
    text = "Name,SMILES,verdict\n=1+1,OCCC#C,-1.5\n<b>bad</b>,C1CC,b\nunknown,CCO,c\nsulfide,S,d\nagain,C#CCCO.O,e\n"
    (tmp_path / "list.csv").write_text(text)
    arguments = ["solvation", str(tmp_path / "list.csv"), "--solvent", "OBC2", "-o", str(tmp_path / "out"), "--json"]
    assert main(arguments) == 3
    rows = json.loads((printed := capsys.readouterr()).out)
    assert "3 of 3 done" in printed.err
    assert [row["verdict"] for row in rows] == ["reliable", "unreliable", "unreliable", "reliable", "reliable"]
    assert [row["input_verdict"] for row in rows] == ["-1.5", *"bcde"]
    assert (rows[2]["dg_kcal_mol"], rows[2]["reasons"]) == (None, ["No parameters."])
    assert rows[4]["dg_kcal_mol"] == rows[0]["dg_kcal_mol"] and "solvate" in rows[4]["notes"][0]
    states = [examples.state("hydrogen-sulfide", temperature=298.15, solvent=each) for each in ("vacuum", "obc2")]
    direct = feat.free_energy(*states, seed=1)
    assert examples.agrees(direct, rows[3]["dg_kcal_mol"] / KCAL, rows[3]["error_kcal_mol"] / KCAL)

    saved = list(csv.DictReader((tmp_path / "out/results.csv").read_text("utf-8-sig").splitlines()))
    assert (saved[0]["name"], float(saved[0]["dg_kcal_mol"])) == ("'=1+1", rows[0]["dg_kcal_mol"])
    assert saved[0]["input_verdict"] == "-1.5"
    page = (tmp_path / "out/report.html").read_text()
    assert "<b>" not in page and page.count("<svg") == 4
    assert all((tmp_path / "out" / link).exists() for link in re.findall(r'<a href="(.*?)"', page))
    assert "<figcaption>C#CCCO" in (tmp_path / "out" / rows[0]["folder"] / "report.html").read_text()
    assert main(arguments) == 3
    assert json.loads(capsys.readouterr().out) == rows


def test_log_p_is_minus_the_transfer_from_water_over_ln_ten(calls):
    (row,) = feat.logp("OCCC#C", error=0.2, temperature=310, seed=3)
    assert [row["logp"], row["error"]] == pytest.approx([-2 / math.log(10), 0.1 / math.log(10)], abs=1e-4)
    assert [(state.settings()["solvent"], state.temperature) for state in calls[0].states] == [
        ("water", 310),
        ("octanol", 310),
    ]
    assert (calls[0].target_error, calls[0].seed) == (pytest.approx(0.2 * math.log(10)), 3)


def test_a_folder_takes_a_longer_list_but_loses_nothing(calls, tmp_path):
    feat.solvation(["S"], output=tmp_path)
    assert len(feat.solvation(["C#CCCO", "S", "[SH2]"], output=tmp_path, error=0.05)) == 3
    assert len(calls) == 3
    before = (tmp_path / "results.csv").read_bytes()
    with pytest.raises(InputError, match="that this list lacks"):
        feat.solvation(["S"], output=tmp_path)
    with pytest.raises(InputError, match="solvent was 'water'"):
        feat.solvation(["C#CCCO", "S"], "hexane", output=tmp_path)
    (tmp_path / "library.json").unlink()
    with pytest.raises(InputError, match="not from this job"):
        feat.solvation(["C#CCCO", "S"], output=tmp_path)
    assert (tmp_path / "results.csv").read_bytes() == before


def test_a_users_column_may_have_the_name_of_another_questions_key(calls, tmp_path):
    (tmp_path / "list.csv").write_text("smiles,conformer\nS,first\n")
    assert main(["solvation", str(tmp_path / "list.csv"), "-o", str(tmp_path / "out")]) == 0


def test_an_interrupt_leaves_the_rows_so_far(calls, tmp_path):
    def interrupt(leg, stage, share):
        if share:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        feat.solvation(["S", "C#CCCO"], output=tmp_path, progress=interrupt)
    _, first, second = (tmp_path / "results.csv").read_text().splitlines()
    assert ",reliable," in first and "not been calculated yet" in second


def test_an_answer_shows_its_models_error_and_where_that_ends(calls, monkeypatch, capsys, tmp_path):
    measured = accuracy.Accuracy(0.7, "some alkanes", 10, ("H", "C"))
    monkeypatch.setitem(accuracy.MEASURED, ("solvation", "water", None), measured)
    assert main(["solvation", "C#CCCO", f"output={tmp_path}"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "1.18 ± 0.06" in printed and "0.7 kcal/mol from experiment" in printed
    assert "has 11 atoms" in printed and "has O, and none" in printed


def test_a_molecule_of_drug_size_gets_the_error_of_drugs():
    measured = accuracy.Accuracy(0.7, "", 10, (), drugs := accuracy.Accuracy(3.0, "", 50, ()))
    assert [measured.of(examples.molecule(name)) for name in ("butynol", "lidocaine")] == [measured, drugs]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["solvation", "C1CC"], "valid SMILES"),
        (["solvation", "CCO"], "No parameters"),
        (["solvation", "S", "CCO"], "not KEY=VALUE"),
        (["solvation", "S", "temprature=300"], "Did you mean temperature"),
        (["solvation", "S", "seed=1,2"], "several values"),
        (["solvation", "S", "--error", "0,1"], "decimal point"),
        (["solvation", "S", "temperature=25"], "liquid from 265"),
        (["solvation", "S", "--solvent", "ether"], "one of water"),
        (["logp", "S", "--solvent", "obc2"], "one of methanol"),
        (["solvation", "a.xlsx"], "not plain text"),
        (["solvation", "missing.csv"], "does not exist"),
        (["solvation", "a.prmtop"], "--coordinates"),
    ],
)
def test_bad_input_gets_one_message(stored, tmp_path, capsys, arguments, message):
    assert main([*arguments, "-o", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "results.csv").exists()


def test_a_topology_goes_through_a_launcher(tmp_path, capsys):
    prmtop, inpcrd = map(str, examples.files("hydrogen-sulfide"))
    arguments = ["solvation", prmtop, "--coordinates", inpcrd, "--solvent=obc2", "--json", "-o", str(tmp_path)]
    assert main([*arguments, "hydra/launcher=submitit_local"]) == 0
    (row,) = json.loads(capsys.readouterr().out)
    assert (row["name"], row["smiles"], row["verdict"]) == ("hydrogen-sulfide", "S", "reliable")
    assert (tmp_path / ".submitit").exists()


def test_a_notebook_gets_tables_and_progress(calls, monkeypatch):
    lines = []
    handle = SimpleNamespace(update=lambda data, raw: lines.append(data["text/plain"]))
    monkeypatch.setitem(sys.modules, "ipykernel", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=lambda *_, **__: handle))
    table = feat.solvation(["S", "<b>"])
    assert lines[-1] == "molecules: 1 of 1 done, 100%"
    assert "&lt;b&gt;" in table._repr_html_() and "dg_kcal_mol" in repr(table)
    assert table.to_pandas()["dg_kcal_mol"][0] == pytest.approx(2 * KCAL, abs=1e-4)
    assert "water" in calls[0].states[1]._repr_html_()
    for comparison, kcal in ((None, 2 * 2.5 / 4.184), ("temperatures", None)):
        result = feat.Result("test", 2.0, 0.1, "reliable", kT_kj_mol=2.5, comparison=comparison)
        assert result.to_pandas()["delta_f_kcal_mol"][0] == pytest.approx(kcal)


@needs_amber
def test_smiles_in_a_question_and_in_a_job_file_give_one_answer(tmp_path, capsys):
    (row,) = feat.solvation("CC(O)F", "obc2", output=tmp_path / "asked")
    assert row["force_field"] == "GAFF2/ABCG2"
    taken = re.search(r"taken as (\S+),", row["notes"][0])
    job = {"molecule": {"smiles": taken[1], "temperature": 298.15}, "states": {"gas": {}, "wet": {"solvent": "obc2"}}}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    assert main(["run", str(tmp_path / "job.yaml"), "--json", f"output={tmp_path / 'run'}", "seed=1"]) == 0
    result = feat.Result.from_dict(json.loads(capsys.readouterr().out))
    assert examples.agrees(result, row["dg_kcal_mol"] / KCAL, row["error_kcal_mol"] / KCAL)
    assert "GAFF2/ABCG2" in (tmp_path / "run/report.html").read_text()
