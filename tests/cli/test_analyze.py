"""`feat analyze` on the hard cases of tests/data/works, whose values come from pymbar and SciPy."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from feat.cli.main import main

WORKS = Path(__file__).parents[1] / "data/works"


def pair(case):
    return "--forward", WORKS / case / "forward.dat", "--reverse", WORKS / case / "reverse.dat", "--unit", "kT"


@pytest.fixture
def analyze(capsys):
    def run(*arguments, status=0):
        assert main(["analyze", "--json", *map(str, arguments)]) == status
        out, err = capsys.readouterr()
        assert not (out if status == 2 else err)
        return err if status == 2 else json.loads(out)

    return run


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("case", "delta_f", "error", "jarzynski", "note"),
    [
        ("clean", 5.13316, 0.06764, (5.2638, 5.3703), None),
        ("inf", 5.13753, 0.06777, (5.2662, 5.3703), "1 of 500"),
        ("outlier", 5.13753, 0.06777, (5.2662, 5.3703), None),
        ("offset", 1005.13316, 0.06764, (1005.2638, 1005.3703), None),
        ("constant", 3, 0, (3, 3), None),
    ],
)
def test_sound_cases(analyze, case, delta_f, error, jarzynski, note):
    record = analyze(*pair(case))
    assert (record["delta_f"], record["error"]) == pytest.approx((delta_f, error), abs=1e-5)
    assert (record["verdict"], record["reasons"]) == ("reliable", [])
    averages = [record["estimates"][f"jarzynski_{direction}"]["delta_f"] for direction in ("forward", "reverse")]
    assert averages == pytest.approx(jarzynski, abs=1e-4)
    assert note in record["notes"][0] if note else not record["notes"]


def test_every_estimator_is_exact_on_constant_works(analyze):
    estimates = analyze(*pair("constant"))["estimates"].values()
    assert [(e["delta_f"], e["error"]) for e in estimates] == [(3, 0)] * 6


def test_unequal_counts(analyze):
    record = analyze(*pair("unequal"))
    assert record["delta_f"] == pytest.approx(5.00403, abs=1e-5) and record["verdict"] == "reliable"
    assert record["error"] == pytest.approx(0.079, rel=0.05)  # the real spread of 2000 fresh sets


def test_correlated_works(analyze):
    record = analyze(*pair("autocorrelated"))
    assert record["delta_f"] == pytest.approx(4.78827, abs=1e-5) and "correlated" in record["notes"][0]
    assert record["error"] == pytest.approx(0.151, rel=0.1)  # the real spread of 2000 fresh sets


@pytest.mark.parametrize(
    ("case", "phrase"),
    [("no-overlap", "from -40.06 to 52.33"), ("wrong-sign-negative", "sign"), ("wrong-sign-positive", "sign")],
)
def test_untrustworthy_cases(analyze, case, phrase):
    record = analyze(*pair(case), status=3)
    assert (record["delta_f"], record["error"], record["verdict"]) == (None, None, "unreliable")
    assert phrase in record["reasons"][0] and all(e["delta_f"] is None for e in record["estimates"].values())


@pytest.mark.parametrize(("case", "delta_f"), [("wrong-sign-negative", -5.13316), ("wrong-sign-positive", 5.13316)])
def test_the_advice_on_the_sign_works(analyze, case, delta_f):
    assert analyze(*pair(case), "--format", "pmx")["delta_f"] == pytest.approx(delta_f, abs=1e-5)


def test_nan_stops_unless_told_otherwise(analyze):
    assert "forward.dat, line 138" in analyze(*pair("nan"), status=2)
    for choice, delta_f, verdict in (("drop", 5.13553, "marginal"), ("inf", 5.13753, "reliable")):
        record = analyze(*pair("nan"), "--nan", choice)
        assert record["delta_f"] == pytest.approx(delta_f, abs=1e-5) and record["verdict"] == verdict
        assert "on request: 1" in record["notes"][0]


def test_repeats_and_output_that_reads_back(analyze, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record = analyze(*pair("clean"), *pair("unequal"))
    assert record["delta_f"] == pytest.approx((5.13316 + 5.00403) / 2, abs=1e-5) and len(record["legs"]) == 2
    assert not list(tmp_path.iterdir())
    record = analyze(*pair("inf"), "--output", "out")
    assert json.loads(Path("out/result.json").read_text()) == record
    assert "5.138 ± 0.068 kT" in Path("out/report.html").read_text(encoding="utf-8")
    again = "--forward", "out/works-forward.csv", "--reverse", "out/works-reverse.csv"
    assert analyze(*again)["delta_f"] == record["delta_f"]
    assert "overwrite" in analyze(*again, "--output", "out", status=2)


def test_a_files_name_stays_text_in_the_table_of_works(analyze, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("=1+1.dat", np.random.default_rng(0).normal(1, 0.1, 500))
    analyze("--forward", "=1+1.dat", "--unit", "kT", "--output", "out")
    assert Path("out/works-forward.csv").read_text(encoding="utf-8-sig").splitlines()[1].startswith("'=1+1.dat,")


def test_windows(analyze, tmp_path):
    """u = (1 + 3λ) x²/2, so Δf = ln 2."""
    rng, lambdas = np.random.default_rng(0), np.array([0, 0.5, 1])
    legends = "".join(f'\n@ s{k} legend "DH to {to:.4f}"' for k, to in enumerate(lambdas))
    for own in lambdas:
        x = rng.normal(0, (1 + 3 * own) ** -0.5, 2000)
        rows = np.column_stack([np.arange(2000), 2.494339 * np.outer(1.5 * x**2, lambdas - own)])
        header = f'@ yaxis label "DH (kJ/mol)"\n@ subtitle "T = 300 (K) fep-lambda = {own:.4f}"{legends}'
        np.savetxt(tmp_path / f"{own}.xvg", rows, header=header, comments="")
    record = analyze("--windows", *tmp_path.glob("*.xvg"))
    assert abs(record["delta_f"] - np.log(2)) < 3 * record["error"] < 0.05
    assert (record["method"], record["kT_kj_mol"]) == ("mbar", pytest.approx(2.494339))
    assert "λ = 1" in analyze("--windows", *tmp_path.glob("0.*"))["reasons"][0]


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ((), "--forward"),
        (pair("clean")[:4], "--unit"),
        ((*pair("clean"), "--unit", "erg"), "Unknown unit"),
        (pair("absent"), "No such file"),
        ((*pair("clean"), *pair("clean")), "twice"),
        ((*pair("clean"), *pair("inf")[:2]), "2 --forward and 1 --reverse"),
        ((*pair("clean"), "--windows", "a.xvg"), "--windows"),
        ((*pair("clean"), "--bootstrap", "-1"), "at least 20"),
        (("--forward", WORKS), "directory"),
    ],
)
def test_bad_input_gets_one_message(analyze, arguments, phrase):
    message = analyze(*arguments, status=2)
    assert phrase in message and message.count("\n") == 1


def test_nothing_heavy_is_imported(tmp_path):
    script = (
        "import sys; from feat.cli.main import main; main(sys.argv[1:]); "
        "print({'torch', 'numba', 'openmm', 'scipy', 'pymbar'} & set(sys.modules))"
    )
    line = [sys.executable, "-c", script, "analyze", *pair("clean"), "--output", tmp_path]
    out = subprocess.run(line, capture_output=True, encoding="utf-8", check=True).stdout
    assert "5.133 ± 0.068 kT" in out and out.endswith("set()\n")


def test_an_analysis_replaces_only_its_own_files(analyze, tmp_path, finished):
    out = tmp_path / "out"
    analyze(*pair("clean"), "--output", out)
    both = analyze(*pair("clean"), *pair("unequal"), "--output", out)
    assert "not from this analysis" in analyze(*pair("inf"), "--output", out, status=2)
    assert json.loads((out / "result.json").read_text()) == both

    before = (finished / "result.json").read_bytes()
    assert "not from this analysis" in analyze(*pair("clean"), "--output", finished, status=2)
    assert (finished / "result.json").read_bytes() == before
    (tmp_path / "report.html").write_text("mine")
    assert "report.html" in analyze(*pair("clean"), "--output", tmp_path, status=2)
