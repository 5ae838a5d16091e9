"""`tvmkern run`, `info`, and what `build` refuses."""

import inspect
import json
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import tvmkern as tk
from tvmkern import cli
from tvmkern.cli.flags import FLAGS
from tvmkern.operations.operation import OPERATIONS

from .sandbox import finish

X = np.float32([[3, 2, 4, 1], [5, 8, 6, 7]])
MOVING_MIN = [[2, 2, 1, 1], [5, 5, 6, 6]]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("bytes.npy", np.uint8([[1, 200], [3, 3]]))
    np.save("nan.npy", np.float32([1, np.nan]))
    Path("out.npy").write_text("precious")


def run(line, *more):
    assert cli.main(["run", *line.split(), *more]) == 0


@pytest.fixture
def refusal(capsys):
    """The one line with which a command fails, having changed no file."""

    def refuse(line):
        before = sorted(os.listdir())
        try:
            status = cli.main(line.split())
        except SystemExit as stop:
            status = stop.code
        assert status
        assert Path("out.npy").read_text() == "precious"
        assert sorted(os.listdir()) == before
        (message,) = capsys.readouterr().err.splitlines()
        return message

    return refuse


@pytest.mark.parametrize("stored", [X, np.asfortranarray(X), X.astype(">f4"), X.astype(">f4", "F")])
def test_any_order_of_axes_and_bytes_under_any_name(stored):
    np.save("Messung 1 é 光.npy", stored)
    run("moving_min --window 3", "Messung 1 é 光.npy", "-o", "résultat final")
    assert np.load("résultat final").tolist() == MOVING_MIN


@pytest.mark.posix
def test_the_output_may_be_the_input_or_a_link_and_keeps_its_mode():
    Path("link.npy").symlink_to("x.npy")
    Path("x.npy").chmod(0o600)
    run("moving_min x.npy --window 3 --axis -1 -o link.npy")
    assert np.load("x.npy").tolist() == MOVING_MIN
    assert Path("x.npy").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("saturating_add bytes.npy bytes.npy --device cpu", [[2, 255], [6, 6]]),
        ("sum bytes.npy --axis 0,1", 207),
        ("sum bytes.npy --axis 0 --keepdims", [[4, 203]]),
        ("minmax bytes.npy --axis 1", [[1, 3], [200, 3]]),
        ("cumsum bytes.npy --exclusive", [0, 1, 201, 204]),
        ("moving_min x.npy --window 3,3 --axis 0,1", [[2, 2, 1, 1]] * 2),
        ("moving_min nan.npy --window 3 --nan-policy omit", [1, 1]),
        ("nanmax nan.npy --initial -inf", 1),
        ("sum bytes.npy --axis -2,-1", 207),
        ("histogram bytes.npy --bins 1 --range -1e3 4", [(3, -1000, 4)]),
        ("histogram bytes.npy --bins 2 --range 0 4", [(1, 0, 2), (2, 2, 4)]),
    ],
)
def test_results_are_saved_as_one_array(line, expected):
    run(line, "-o", "out.npy")
    assert np.load("out.npy").tolist() == expected


@pytest.mark.parametrize("name", ["result.out", "scan.2", "result.NPY"])
def test_a_suffix_that_names_no_other_format_is_kept(name):
    run("sum bytes.npy -o", name)
    assert np.load(name) == 207


def test_a_warning_is_one_line_in_flags(capsys):
    np.save("table.npy", np.ones((99, 2), np.float32))
    run("opening table.npy --window 61 -o out.npy")
    (line,) = capsys.readouterr().err.splitlines()
    assert "--window 61 is far longer" in line
    assert "pass --axis 0 (or --axis -1 to" in line


def test_statistics_are_records_or_lines(capsys):
    run("channel_stats bytes.npy -o out.npy")
    assert np.load("out.npy")[["mean", "range", "count"]].tolist() == [(2, 2, 2), (101.5, 197, 2)]
    run("stats bytes.npy")
    assert {"max: 200", "mean: 51.75", "count: 4"} <= set(capsys.readouterr().out.splitlines())


def test_weights_are_numbers_or_a_file():
    np.save("line.npy", np.float32([1, 2, 4, 8]))
    np.save("weights.npy", [-1, 0, 1])
    for weights in ("--weights=-1,0,1", "--weights weights.npy", "weights.npy"):
        run(f"correlate1d line.npy {weights} --mode nearest -o out.npy")
        assert np.load("out.npy").tolist() == [1, 3, 6, 4]


def test_every_argument_of_every_operation_has_a_flag():
    functions = [OPERATIONS[name] for name in tk.__all__ if name in OPERATIONS]
    names = {name for each in functions for name in inspect.signature(each).parameters}
    assert names - {"x", "a", "b", "out", "dim"} == set(FLAGS)


def write_header(file, text):
    file.write(b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode())


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: None, "empty"),
        (lambda file: file.write(b"1,2,3\n4,5,6\n"), "np.save('bad.npy', np.loadtxt('bad.npy'"),
        (lambda file: file.write("1\t2\n".encode("utf-16")), "is text, not a .npy file"),
        (lambda file: file.write(bytes(range(99))), "is not a .npy file"),
        (
            lambda file: write_header(file, "{'descr': (), 'fortran_order': False, 'shape': ()}"),
            "damaged",
        ),
        (lambda file: write_header(file, "{[]: 1}"), "damaged"),
        (lambda file: write_header(file, "-" * 9000 + "1"), "damaged"),
        (lambda file: file.write(Path("x.npy").read_bytes()[:-1]), "truncated"),
        (lambda file: file.write(Path("x.npy").read_bytes()[:40]), "truncated"),
        (lambda file: file.write(Path("x.npy").read_bytes()[:7]), "truncated"),
        (lambda file: file.write(Path("x.npy").read_bytes().replace(b"}", b"(")), "damaged"),
        (lambda file: pickle.dump(X, file), "a pickle"),
        (lambda file: np.save(file, np.array([{}])), "pickled Python objects"),
        (lambda file: np.savez(file, X), ".npz"),
        (lambda file: np.save(file, X.astype(complex)), "complex128"),
    ],
)
def test_a_bad_file_is_named_for_what_it_is(refusal, write, cause):
    with open("bad.npy", "wb") as file:
        write(file)
    assert cause in refusal("run sum bad.npy -o out.npy")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run sum absent.npy -o out.npy", "absent.npy does not exist"),
        ("run sort x.npy -o out.npy", "unknown operation 'sort'"),
        ("run opening x.npy -o out.npy", "needs --window"),
        ("run opening x.npy --window 0 -o out.npy", "at least 1"),
        ("run opening x.npy --window wide -o out.npy", "'wide'"),
        ("run sum x.npy --window 3 -o out.npy", "takes no --window"),
        ("run sum x.npy --axis 2 -o out.npy", "axis 2"),
        ("run sum x.npy x.npy -o out.npy", "1 input"),
        ("run sum x.npy --device tpu -o out.npy", "unknown device"),
        ("run saturating_add x.npy x.npy -o out.npy", "integers"),
        ("run moving_min nan.npy --window 3 -o out.npy", "nan at index 1"),
        ("run moving_min nan.npy --window 3", "pass --nan-policy propagate or omit to"),
        ("run moving_mean x.npy --window 3,3 --axis 0,1", "--window must be an integer"),
        ("run opening x.npy --window 3,3", "--window 3,3 needs one axis for each of its sizes"),
        ("run rolling_ball_baseline x.npy --window 3 --smooth-window 0", "--smooth-window must"),
        ("run sum x.npy --dtype f4,(", "--dtype 'f4,(' is not supported"),
        ("run sum x.npy --dtype float33", "--dtype 'float33' is not supported"),
        ("run sum x.npy -o result.csv", ".csv stands for text"),
        ("run sum x.npy -o result.TIF", "use -o result.npy"),
        ("run sum x.npy -o result.npz", ".npz stands for an archive"),
        ("tune --device cpu --dtype f4,(", "is not supported"),
        ("run sum x.npy -o absent/out.npy", "folder does not exist"),
        ("run sum x.npy -o .", "not a regular file"),
        ("build --target cpu:pentium", "unknown target"),
        ("build --target cpu --op sort", "unknown operation"),
        ("build --target cpu --dtype complex64", "unknown dtype"),
        ("build --target cpu --op saturating_add --dtype float32", "no kernel"),
        ("build --target metal --op sum --dtype float64", "no kernel"),
        ("build --target cpu --out out.npy", "Not a directory"),
        ("build --update absent", "no readable manifest.json"),
        ("build -j 0", "at least 1"),
    ],
)
def test_a_bad_command_is_one_line(refusal, line, cause):
    assert cause in refusal(line)


@pytest.mark.posix
def test_a_full_disk_leaves_the_old_output(guest):
    def main():
        import resource

        from tvmkern.cli import main

        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        sys.exit(main(["run", "moving_min", "x.npy", "--window", "3", "-o", "out.npy"]))

    np.save("x.npy", np.zeros(10_000, np.float32))
    (line,) = finish(guest.begin(main), status=1).stderr.splitlines()
    assert "cannot write" in line
    assert Path("out.npy").read_text() == "precious"
    assert not list(Path().glob(".*"))


@pytest.mark.full
def test_info_lists_devices_modules_and_cures(guest, small_bundle):
    report, text = json.loads(guest.command("info", "--json")), guest.command("info")
    assert [each["device"] for each in report["devices"]] == [str(each) for each in tk.devices()]
    (cpu,) = (each for each in report["devices"] if each["kind"] == "cpu")
    assert Path(cpu["modules"]["sum.uint8.uint64"]).is_relative_to(small_bundle.resolve())
    assert cpu["modules"]["sum.int8.int64"] is None
    present = {each["kind"] for each in report["devices"]}
    assert set(report["missing"]) == {"cpu", "cuda", "metal", "vulkan"} - present
    assert all(cure in text for kind, cure in report["missing"].items() if kind != "metal")
    assert ("metal" in text.lower()) == (sys.platform == "darwin")
    assert "not been run on Apple hardware" in report["notes"]["metal"]
    assert "any others cannot be compiled here: TVMKERN_NO_COMPILE is set" in text


def _help(capsys, *arguments):
    with pytest.raises(SystemExit) as ending:
        cli.main(["run", *arguments, "--help"])
    printed = capsys.readouterr()
    return ending.value.code, " ".join((printed.out + printed.err).split())


def test_help_explains_one_operation(capsys):
    status, text = _help(capsys, "asls_baseline")
    assert status == 0
    assert "asymmetric least squares" in text
    assert "--lam L the stiffness: a larger one gives a smoother curve (default: 1e+06)" in text
    assert "--window" not in text and ">>>" not in text
    assert "[--window N]" not in _help(capsys, "opening", "x.npy")[1]  # it is required
    assert "--lam" in _help(capsys)[1]
    status, text = _help(capsys, "openin")
    assert status != 0 and "opening" in text


def test_every_operation_has_help_for_each_argument(capsys):
    for name, function in OPERATIONS.items():
        text, own = _help(capsys, name)[1], inspect.signature(function).parameters
        for argument in {*own} - {"x", "a", "b", "out", "dim"}:
            assert f"--{argument.replace('_', '-')} " in text, (name, argument)
