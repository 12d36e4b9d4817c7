"""Each program's windows of u = (1 + 3λ) x²/2, whose Δf is ln 2."""

import json
from itertools import pairwise

import numpy as np
import pytest

from feat.cli.main import main
from feat.errors import InputError
from feat.readers.units import Conditions
from feat.readers.windows import read_windows

LAMBDAS, FRAMES, KCAL = np.array([0, 0.25, 0.5, 1]), 300, 0.0019872043 * 300
X = np.random.default_rng(0).normal(size=(4, FRAMES)) / np.sqrt(1 + 3 * LAMBDAS)[:, None]
U = X[:, :, None] ** 2 * (1 + 3 * LAMBDAS) / 2  # (sampled, frames, state)
AMBER = """
          -------------------------------------------------------
          Amber 22 PMEMD                              2022
          -------------------------------------------------------



   2.  CONTROL  DATA  FOR  THE  RUN

Nature and format of output:
     ntpr    =     100

Molecular dynamics:
     nstlim  =     30000, dt      =   0.00200

Langevin dynamics temperature regulation:
     temp0   = 300.00000

Free energy options:
     clambda =  {own:.4f}

FEP MBAR options:
     ifmbar  =       1,  bar_intervall =      100
     mbar_states =       4

    MBAR - lambda values considered:
       4 total:  0.0000 0.2500 0.5000 1.0000
    Extra energies will be computed    300 times.

   3.  ATOMIC COORDINATES AND VELOCITIES

 begin time read from input coords =     0.000 ps

   4.  RESULTS
"""


def amber(folder):
    for own, frames in zip(LAMBDAS, KCAL * U - 500, strict=True):
        lines = ("".join(map("Energy at {:.4f} = {:.6f}\n".format, LAMBDAS, frame)) for frame in frames)
        blocks = "".join(f"MBAR Energy analysis:\n{each} {'-' * 70}\n" for each in lines)
        (folder / f"ti{own}.out").write_text(AMBER.format(own=own) + blocks, newline="\r\n")


def namd(folder):
    for name, order in (("forward", [0, 1, 2, 3]), ("backward", [3, 2, 1, 0])):
        lines = []
        for k, to in pairwise(order):
            lines += [f"#NEW FEP WINDOW: LAMBDA SET TO {LAMBDAS[k]} LAMBDA2 {LAMBDAS[to]}", "#STARTING COLLECTION", ""]
            lines += [f"FepEnergy: {t} 0 0 0 0 {KCAL * (u[to] - u[k])} 0 300 0" for t, u in enumerate(U[k])]
            lines.append(f"#Free energy change for lambda window [ {LAMBDAS[k]} {LAMBDAS[to]} ] is 0 ; net is 0")
        (folder / f"{name}.fepout").write_text("\n".join(lines))


def expanded(folder):
    legends = ["Thermodynamic state", *(f"DH to {to:.4f}" for to in LAMBDAS)]
    header = '@ yaxis label "DH (kcal/mol)"\n@ subtitle "T = 300 (K)"'
    header += "".join(f'\n@ s{k} legend "{text}"' for k, text in enumerate(legends))
    rows = [[4 * t + k, k, *(KCAL * (U[k, t] - U[k, t, k]))] for t in range(FRAMES) for k in range(4)]
    np.savetxt(folder / "dhdl.xvg", rows, header=header, comments="")


def netcdf(folder):
    import netCDF4

    states = np.random.default_rng(1).permuted(np.tile(np.arange(4), (FRAMES, 1)), axis=1)
    with netCDF4.Dataset(folder / "simulation.nc", "w") as data:
        for name, size in {"iteration": None, "replica": 4, "state": 4, "scalar": 1}.items():
            data.createDimension(name, size)
        data.createVariable("last_iteration", "i8", "scalar")[0] = FRAMES
        data.createVariable("states", "i4", ("iteration", "replica"))[1 : FRAMES + 1] = states
        shape = ("iteration", "replica", "state")
        data.createVariable("energies", "f8", shape)[1 : FRAMES + 1] = U[states, np.arange(FRAMES)[:, None]]
        data.createVariable("neighborhoods", "i1", shape, fill_value=1)[FRAMES + 1] = 1  # an unfinished iteration


def pymbar(folder):
    np.savez(folder / "energies.npz", u_kn=np.concatenate(U).T, N_k=[FRAMES] * 4)


def plain(folder):
    np.save(folder / "u.npy", np.concatenate(U))


def by_window(folder):
    np.save(folder / "u_kln.npy", U.transpose(0, 2, 1))


@pytest.mark.parametrize("write", [amber, namd, expanded, netcdf, pymbar, plain, by_window])
def test_each_format_gives_the_same_energies(write, tmp_path, capsys):
    write(tmp_path)
    paths = sorted(tmp_path.iterdir(), reverse=True)
    for k, found in enumerate(read_windows(paths, Conditions(temperature=300)).energies):
        for other in {k - 1, k + 1} & {0, 1, 2, 3}:
            known = found[:, other][~np.isnan(found[:, other])]
            assert known == pytest.approx(U[k, :, other] - U[k, :, k], abs=1e-4)
    assert main(["analyze", "--windows", *map(str, paths), "--temperature", "300", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert abs(record["delta_f"] - np.log(2)) < 3 * record["error"] < 0.1


def test_faults_are_named(tmp_path):
    amber(tmp_path), namd(tmp_path), np.save(tmp_path / "odd.npy", np.ones((4, 9)))
    np.savez(tmp_path / "code.npz", u_kn=np.array([{}]))
    (tmp_path / "cut.out").write_text((tmp_path / "ti0.0.out").read_text()[:-120])
    (tmp_path / "empty.out").touch()
    (tmp_path / "text.nc").write_text("1 2 3")
    for names, temperature, message in [
        ("ti0.0.out ti1.0.out", 310, "300 K, but --temperature"),
        ("ti0.5.out cut.out", None, r"cut\.out as AMBER"),
        ("ti0.0.out odd.npy", None, "files of one kind"),
        ("forward.fepout", 300, "other direction"),
        ("forward.fepout backward.fepout", None, "Give --temperature"),
        ("odd.npy", None, "do not divide evenly"),
        ("code.npz", None, "real numbers"),
        ("ti0.0.out empty.out", None, "empty.out has no rows"),
        ("text.nc", None, "as NetCDF"),
    ]:
        with pytest.raises(InputError, match=message):
            read_windows([tmp_path / name for name in names.split()], Conditions(temperature=temperature))
