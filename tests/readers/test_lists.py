"""Works listed in text, pmx and .npy files, as people save them."""

import bz2
import gzip
import lzma

import numpy as np
import pytest

import feat
from feat.errors import InputError
from feat.readers import text
from feat.readers.units import Conditions
from feat.readers.works import Options, read_repeat
from tests.examples import FAULTS

WORKS = [1.5, -2.25, 30.0]


def read(path, content=None, unit="kT", temperature=None, **options):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_repeat([path], [], Conditions(unit, temperature), Options(**options))[0]


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ("1.5\n-2.25\n30", None),
        ("\ufeff# works\r\n\r\n 1.5 \r\n−2.25 # slow\r\n3.0D+01\r\n\r\n", None),
        ("Forward works, run 2\nwork\n1.5\n-2.25\n3e1\n", None),
        ('"work"\n"1,5"\n"-2,25"\n"30"\n', None),
        ("name,work\na,1.5\nb,-2.25\n,\nc,30\n", None),
        ("frame,Work (kT)\n0,1.5\n1,-2.25\n2,30\n", "work"),
        ("Results 2024;;\n\nframe;WORK;note\n0;1,5;\n1;-2,25;odd, slow\n2;30;\n", "Work"),
        ('id\twork\n"a b"\t1.5\n"c d"\t-2.25\ne\t30\n', "2"),
        ("0   1.5\n1   -2.25\n2   30\n", "2"),
        ("a,1.5\nb,-2.25\nc,30\nTotal,29.25\n", None),
        ("Mean work: 9.75\n1.5\n-2.25\n30\n", None),
        ("0\n1.5\n-2.25\n30.0\n", None),
        (",0\n0,1.5\n1,-2.25\n2,30.0\n", None),
        (",work\n0,1.5\n1,-2.25\n2,30\n", None),
        ("    work\n0   1.5\n1  -2.25\n2   30\n", None),
        ('"","x"\n"1",1.5\n"2",-2.25\n"3",30\n', None),
        ("run,work\n#1,1.5\n#2,-2.25\n#3,30\n", None),
        ("run #1,1.5\nrun #2,-2.25\nrun #3,30\n", None),
        ("1 1.5\n#2 99\n3 -2.25\n4 30\n", "2"),
        ("a 1,5\nb -2,25\nc 30,0\n", None),
        ("Work, kT\n1,5\n-2,25\n30,0\n", "1"),
        ("# kT = 2.49 kJ/mol, spring 100 kJ/mol/nm2\n# frame work(kT) heat(kJ/mol)\n0 1.5 1\n1 -2.25 1\n2 30 1\n", "2"),
        ("1.5,\n-2.25,\n30,\n", None),
    ],
)
def test_spellings_of_one_table(tmp_path, content, column):
    assert read(tmp_path / "w.csv", content, column=column).values.tolist() == WORKS


@pytest.mark.parametrize(
    ("content", "column", "message"),
    [
        ("", None, "no numbers"),
        ("1\n\nnan\n", None, "line 3: the work is NaN"),
        ("1\n-inf\n", None, "line 2: the work is -inf"),
        ("1\n2\nfailed\n3\n", None, "line 3: 'failed' is not a number"),
        ("1.5x\n2\n3\n", None, "line 1: '1.5x' is not a number"),
        ("NA\n2\n3\n", None, "line 1: 'NA'"),
        ("1\n#N/A\n3\n", None, "line 2: '#N/A'"),
        ("a,\nb,2\nc,3\nd,4\n", None, "line 1: the work is missing"),
        ("i,w\n1,\n2,3\n3,4\n", "w", "line 2: the work is missing"),
        ("i,w\n1,2\n2,3\n3\n", "w", "line 4: found 1 fields"),
        ("i,w\n1,2\n2,3\n", None, r"--column: 1 \(i\), 2 \(w\)"),
        ("i,w\n1,2\n2,3\n", "work", "no column 'work'"),
        ("w,w\n1,2\n2,3\n", "w", "more than one column"),
        ("1,5\n2,25\n", None, "decimal marks"),
        ("a;1,234\nb;2,345\n", None, "line 1: .*decimals or thousands"),
        ('a,1\n"b\nc",2\nd,3\n', None, "line 2: a quotation mark"),
        ("a,1\nb,2\nc,4\nTotal,7\nSpan,3\n", None, "line 5: .*follows a summary"),
        ("run,work\na,7,25\nb,8,05\n", "2", "commas both between columns and as decimal marks"),
        ("# in kcal/mol\n1\n", None, "in kcal/mol, but --unit says kT"),
        ("Works (Hartree)\nrun,work\na,1\n", None, "in Hartree, but --unit says kT"),
        ("run,work,unit\na,1,eV\n", None, "in eV, but --unit says kT"),
        ("     Amber 24 SANDER      2024\n 1.0\n", None, "output of AMBER"),
        ("1.234567\n" * 6 + "1.2", None, "line 7: .*truncated"),
        ("work (kcal/mol)\n1\n", None, "in kcal/mol, but --unit says kT"),
        (b"1\n\xff\n", None, "line 2: .*UTF-8"),
        (b"1\n2\n\0\0\0", None, "damaged"),
    ],
)
def test_faults_are_named_with_their_file(tmp_path, content, column, message):
    with pytest.raises(InputError, match=f"w.csv.*{message}"):
        read(tmp_path / "w.csv", content, column=column)


def test_a_skipped_title_is_reported(tmp_path):
    assert "read from line 3" in read(tmp_path / "w.dat", "My works\nwork\n1\n2\n").notes[0]


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_compressed_files(tmp_path, suffix, module):
    packed, path = module.compress(b"1.5\n-2.25\n30\n"), tmp_path / f"w.dat.{suffix}"
    assert read(path, packed).values.tolist() == WORKS
    with pytest.raises(InputError, match="truncated"):
        read(path, packed[:-6])
    with pytest.raises(InputError, match="Cannot read"):
        read(path, b"1.5\n" * 9)


def test_the_size_limit_holds_after_decompression(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="limit"):
        read(tmp_path / "w.gz", gzip.compress(b"1\n" * 501))


def test_units_convert_and_none_is_assumed(tmp_path):
    path = tmp_path / "w.dat"
    assert read(path, "2.494338785\n", "kj/mol", 300).values == pytest.approx([1])
    assert read(path, "0.596161278\n", "kcal/mol", 300).values == pytest.approx([1])
    assert read(path, "W [kJ/mol]\n2.494338785\n", None, 300).values == pytest.approx([1])
    for unit, temperature, message in [
        (None, 300, "--unit"),
        ("kJ/mol", None, "--temperature"),
        ("kT", -5, "positive"),
    ]:
        with pytest.raises(InputError, match=message):
            read(path, "1\n", unit, temperature)


def test_pmx_files_must_be_declared_and_then_change_sign(tmp_path):
    paths = tmp_path / "a.dat", tmp_path / "b.dat"
    for path in paths:
        path.write_text("".join(f"run 1/dhdl{k}.xvg {work}\n" for k, work in enumerate(WORKS)))
    forward, reverse = read_repeat(paths[:1], paths[1:], Conditions("kT"), Options("pmx"))
    assert forward.values.tolist() == (-reverse.values).tolist() == WORKS
    for path, content in [(paths[0], None), (paths[0], "dhdl1.xvg 1.5\n"), (tmp_path / "integB.dat", "1.5\n")]:
        with pytest.raises(InputError, match="--format pmx"):
            read(path, content)
    assert read(paths[0], format="table").values.tolist() == [1.5]


def test_npy(tmp_path):
    path = tmp_path / "w.npy"
    np.save(path, np.array(WORKS, dtype=">f4")[:, None])
    assert read(path).values.tolist() == WORKS
    with pytest.raises(InputError, match="truncated"):
        read(path, path.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"not a \.npy"):
        read(path, "1.5\n" * 9)
    for array, message in [([{}], "real numbers"), (np.ones((3, 2)), "shape"), ([1, np.nan], "index 1")]:
        np.save(path, np.array(array))
        with pytest.raises(InputError, match=message):
            read(path)


@pytest.mark.parametrize("name", ["heading-zero", "summary-rows", "hash-ids", "decimal-commas", "r-table"])
def test_tables_as_pandas_r_and_spreadsheets_write_them(name):
    paths = [[FAULTS / f"tables/{name}-{side}.csv"] for side in ("forward", "reverse")]
    forward, reverse = (works.values for works in read_repeat(*paths, Conditions("kT"), Options()))
    result = feat.crooks(forward, reverse)
    assert (len(forward), len(reverse)) == (200, 200)
    assert (result.delta_f, result.error) == pytest.approx((5.114, 0.106), abs=1e-3)


@pytest.mark.parametrize("name", ["unit-in-comment", "unit-ev"])
def test_a_file_keeps_its_own_unit(name):
    paths = [[FAULTS / f"tables/{name}-{side}.csv"] for side in ("forward", "reverse")]
    result = feat.crooks(*(works.values for works in read_repeat(*paths, Conditions(None, 300), Options())))
    assert abs(result.delta_f - 20) < 3 * result.error
    with pytest.raises(InputError, match="but --unit says kT"):
        read_repeat(*paths, Conditions("kT", 300), Options())


def test_a_stated_temperature_is_used_and_cannot_be_contradicted(tmp_path):
    text = "# works in Hartree at 300 K\n0.000950043\n"
    assert read(tmp_path / "w.dat", text, None).values == pytest.approx([1], rel=1e-5)
    with pytest.raises(InputError, match="300 K, but --temperature says 310"):
        read(tmp_path / "w.dat", text, None, 310)


@pytest.mark.parametrize("labels", [("", "", ""), ("Mittelwert;", "Streuung;", "Anzahl;")])
def test_summaries_are_known_by_their_values_in_any_language(tmp_path, labels):
    works = np.random.default_rng(0).normal(7, 2, 50).round(4)
    rows = [f"{'r1;' * bool(labels[0])}{work:.4f}" for work in works]
    tail = [f"{works.mean():.4f}", f"{works.std(ddof=1):.4f}", "50"]
    found = read(tmp_path / "w.csv", "\n".join([*rows, *map(str.__add__, labels, tail), ""]))
    assert found.values.tolist() == works.tolist() and "line 51, 52, 53" in found.notes[0]


def test_a_word_before_the_first_work_does_not_make_it_a_heading(tmp_path):
    (path := tmp_path / "works.csv").write_text("run,work\nr0,about 7.25\nr1,6.5\nr2,6.75\n")
    with pytest.raises(InputError, match="line 2"):
        read_repeat([path], [], Conditions("kT"), Options())
