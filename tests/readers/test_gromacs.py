"""GROMACS switches and equilibrium windows."""

import gzip
from pathlib import Path

import numpy as np
import pytest

from feat.constants import GAS_CONSTANT
from feat.errors import InputError
from feat.estimators.windows import analyze_windows
from feat.readers.switch import integrated
from feat.readers.units import Conditions
from feat.readers.windows import read_windows
from feat.readers.works import Options, read_repeat
from feat.readers.xvg import read_xvgs
from tests.examples import FAULTS

XVG = Path(__file__).parents[1] / "data/works/xvg"
KT = GAS_CONSTANT * 298
LAMBDA = r"\xl\f{}"
SCHEDULE = ["(0.0000, 0.0000)", "(1.0000, 0.0000)", "(1.0000, 1.0000)"]


def write(path, rows, subtitle="", legends=(), temperature=298):
    header = [f'@    yaxis  label "dH/d{LAMBDA} (kJ/mol)"', f'@ subtitle "T = {temperature} (K) {subtitle}"']
    header += [f'@ s{k} legend "{legend}"' for k, legend in enumerate(legends)]
    path.write_text("\n".join(header + [" ".join(map(str, row)) for row in rows]) + "\n")
    return path


def flat(value, count=5):
    return [(0.1 * k, value) for k in range(count)]


def window(folder, state, schedule=SCHEDULE, **header):
    legends = ["Total Energy (kJ/mol)", *(rf"\xD\f{{}}H {LAMBDA} to {to}" for to in schedule), "pV (kJ/mol)"]
    rows = [(t, -900, *(KT * (k - state) * (t + 1) for k in range(len(schedule))), 0.7) for t in range(2)]
    subtitle = f"{LAMBDA} state {state}: (coul-lambda, vdw-lambda) = {SCHEDULE[state]}"
    return write(folder / f"dhdl{state}.xvg", rows, subtitle, legends, **header)


def read(forward, reverse=(), temperature=None, **options):
    return read_repeat(forward, reverse, Conditions(None, temperature), Options(**options))


def test_work_of_a_complete_a_compressed_and_a_restarted_switch(tmp_path):
    packed = tmp_path / "DHDL.XVG.gz"
    packed.write_bytes(gzip.compress((XVG / "complete.xvg").read_bytes().replace(b"\n", b"\r\n\r\n").rstrip()))
    forward, _ = read([XVG / "complete.xvg", XVG / "restart.xvg", packed])
    assert forward.values * KT == pytest.approx([10.03401] * 3, abs=1e-5)
    assert len(forward.notes) == 1 and "restart.xvg, line 508" in forward.notes[0] and "101" in forward.notes[0]


def test_reverse_work_is_minus_the_integral_and_files_go_in_natural_order(tmp_path):
    forward = [write(tmp_path / f"a{k}.xvg", flat(k * KT)) for k in (1, 10, 2)]
    reverse = [write(tmp_path / "b.xvg", flat(4 * KT), f"{LAMBDA} = 1.0000")]
    for options in ({}, {"format": "pmx"}):
        works = read(forward, reverse, **options)
        assert works[0].values == pytest.approx([1, 2, 10]) and works[1].values == pytest.approx([-4])
    with pytest.raises(InputError, match=r"b\.xvg starts at λ = 1"):
        read(reverse, forward)


def test_components_add_and_the_energy_column_does_not(tmp_path):
    legends = ["Total Energy (kJ/mol)", f"dH/d{LAMBDA} coul-lambda = 0.0000", f"dH/d{LAMBDA} vdw-lambda = 0.0000"]
    path = write(tmp_path / "a.xvg", [(t, -900, KT, 2 * KT) for t in range(4)], legends=legends)
    assert read([path])[0].values == pytest.approx([3])


def test_truncation_is_seen_by_either_clue(tmp_path):
    with pytest.raises(InputError, match=r"truncated\.xvg, line 707.*incomplete"):
        read([XVG / "truncated.xvg"])
    (ended := tmp_path / "ended.xvg").write_text((XVG / "truncated.xvg").read_text() + "\n")
    for forward, reverse in (([XVG / "complete.xvg", ended], []), ([ended], [XVG / "complete.xvg"])):
        with pytest.raises(InputError, match=r"ended\.xvg, line 707.*incomplete"):
            read(forward, reverse)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no rows"),
        (flat(1, 1), "incomplete"),
        ([*flat(1), (0.5, "nan")], "line 8: the work is NaN"),
        ([*flat(1), (0.5,), (0.6, 1)], "line 8: .*damaged"),
        ([("0,0", "1,5"), *flat(1)], "line 3: .*damaged"),
        ([*flat(1), (0.9, 1)], "line 8: rows are missing"),
        ([(t, 1, 2) for t in range(4)], "no column labelled"),
    ],
)
def test_faulty_switches(tmp_path, rows, message):
    with pytest.raises(InputError, match=f"a.xvg.*{message}"):
        read([write(tmp_path / "a.xvg", rows)])


def test_temperatures_must_agree(tmp_path):
    with pytest.raises(InputError, match="298 K, but --temperature says 300"):
        read([XVG / "complete.xvg"], temperature=300)
    with pytest.raises(InputError, match=r"310 K, but .*dhdl0\.xvg says 298"):
        read_windows([window(tmp_path, 0), window(tmp_path, 1, temperature=310)], Conditions())


def test_windows_and_switches_are_not_taken_for_each_other(tmp_path):
    for path in (window(tmp_path, 0), write(tmp_path / "a.xvg", flat(1), f"{LAMBDA} = 0.2500")):
        with pytest.raises(InputError, match="--windows"):
            read([path])
    with pytest.raises(InputError, match="--forward"):
        read_windows([XVG / "complete.xvg"], Conditions())


def test_windows_follow_the_schedule_and_name_what_is_missing(tmp_path):
    paths = [window(tmp_path, state) for state in (2, 0, 1)]
    windows = read_windows(paths, Conditions())
    assert windows.names == ["λ = (0, 0)", "λ = (1, 0)", "λ = (1, 1)"] and not windows.missing_ends
    assert windows.energies[1] == pytest.approx(np.array([[-1, 0, 1], [-2, 0, 2]]))
    assert read_windows(paths[1:], Conditions()).missing_ends == ["λ = (1, 1)"]
    assert "λ = (1, 0)" in read_windows(paths[:2], Conditions()).notes[0]
    with pytest.raises(InputError, match="calc-lambda-neighbors"):
        read_windows([paths[0], window(tmp_path, 0, SCHEDULE[:2])], Conditions())
    with pytest.raises(InputError, match="same frames"):
        read_windows([paths[0], paths[0]], Conditions())


@pytest.mark.parametrize(
    ("name", "method", "truth"),
    [("neighbours-only", "bar", -15.949), ("repeated-lambda", "mbar", -15.952)],
)
def test_windows_with_neighbours_only_or_a_repeated_lambda(name, method, truth):
    windows = read_windows(sorted(FAULTS.glob(f"{name}/*.xvg"), reverse=True), Conditions())
    result = analyze_windows(windows.names, windows.energies)
    assert windows.names[0] == "λ = 0" and (result.method, result.verdict) == (method, "reliable")
    assert result.delta_f == pytest.approx(truth, abs=0.001)


def test_a_gap_between_windows_that_list_only_neighbours_is_named():
    with pytest.raises(InputError, match=r"w1\.xvg has no ΔH to λ = 0\.75"):
        read_windows([FAULTS / f"neighbours-only/w{k}.xvg" for k in (0, 1, 3, 4)], Conditions())


@pytest.mark.parametrize("schedule", [[0, 1], [0, 0.1, 0.3, 0.6, 1], [(0, 0), (1, 0), (1, 1)]])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_switch_follows_its_schedule(tmp_path, schedule, reverse):
    """With H = Σ c λ², the work is ±Σ c on any path, but only if each step of λ gets its true size."""
    states, times = np.reshape(schedule, (len(schedule), -1)).astype(float), np.linspace(0, 1, 401)
    knots, weights = np.linspace(0, 1, len(states)), KT * np.array([3.0, 4.0])[: states.shape[1]]
    lam = np.stack([np.interp(times, knots, column[:: -1 if reverse else 1]) for column in states.T], axis=1)
    rows = np.column_stack([times, 2 * weights * lam, states**2 @ weights - (lam**2 @ weights)[:, None]])
    legends = [f"dH/d{LAMBDA} fep-lambda = {value:.4f}" for value in lam[0]]
    legends += [rf"\xD\f{{}}H {LAMBDA} to ({', '.join(map(str, state))})" for state in states]

    def work(rows, legends):
        return integrated(
            *read_xvgs([write(tmp_path / "a.xvg", rows, "", legends)], Conditions()), reverse=reverse
        ).work

    assert work(rows, legends) == pytest.approx((-1) ** reverse * weights.sum() / KT)
    with pytest.raises(InputError, match="does not run evenly through its schedule"):
        work(rows[:300], legends)
    if not reverse:
        with pytest.raises(InputError, match=r"its (λ )?schedule"):
            work(rows[:, :-1], legends[:-1])


def test_gromacss_own_switches_and_windows_are_told_apart():
    def xvg(name):
        return next(read_xvgs([FAULTS / f"gromacs-switches/{name}.xvg.xz"], Conditions()))

    for name in ("nonlinF0", "nonlinR0", "state01", "staged"):
        # The Hamiltonian is linear in λ, so λ(t) can be read off the energy difference to the first state.
        found = xvg(name)
        slope, first = found.rows[:, found.derivatives[-1]], found.rows[:, min(found.differences)]
        lam = np.clip(-first / slope, 0, 1)
        work = integrated(found, reverse="R" in name).work
        assert work == pytest.approx(np.trapezoid(slope[1:], lam[1:]), abs=0.005)
        with pytest.raises(InputError, match="--forward"):
            read_windows([found.path], Conditions())
    assert xvg("window_init_lambda").fixed and list(xvg("window_init_lambda").differences.values())[1] == (0.5,)


def test_windows_that_are_given_as_switches_are_named(tmp_path):
    legends = ["Thermodynamic state", f"dH/d{LAMBDA}", rf"\xD\f{{}}H {LAMBDA} to 0.0000"]
    expanded = write(tmp_path / "a.xvg", [(t, 0, 1, 0) for t in range(5)], legends=legends)
    (amber := tmp_path / "ti.out").write_text("\n   ------\n   Amber 22 PMEMD      2022\n   ------\n")
    for path, message in ((expanded, "expanded-ensemble"), (amber, "output of AMBER")):
        with pytest.raises(InputError, match=f"{message}.*--windows"):
            read([path])


def test_files_read_on_several_cores_keep_their_order_and_their_errors(tmp_path, monkeypatch):
    paths = [write(tmp_path / f"dhdl{k}.xvg", flat(k * KT)) for k in range(12)]
    monkeypatch.setattr("feat.readers.text._PER_WORKER", 1)
    np.testing.assert_allclose(read(paths)[0].values, np.arange(12), atol=1e-12)
    write(paths[7], [*flat(1), (0.5, "oops")])
    with pytest.raises(InputError, match=r"dhdl7\.xvg, line 8"):
        read(paths)
