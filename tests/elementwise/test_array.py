"""Arithmetic on `tk.Array`, and what NumPy does with one besides."""

import copy
import operator
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import tvmkern as tk
from tvmkern.language.definition import Definition
from tvmkern.operations.operation import OPERATIONS
from tvmkern.runtime import loading

from .support import assert_same

X = np.arange(-3, 9, dtype=np.float32).reshape(3, 4)
OPERATORS = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()  # noqa: SIM905


def check(device, form, *arrays):
    found = form(*(tk.asarray(x.copy(), device) for x in arrays))
    assert isinstance(found, tk.Array)
    assert found.device == device
    assert_same(found.numpy(), np.asarray(form(*(x.copy() for x in arrays))))


@pytest.mark.smoke
def test_operators_broadcast_and_take_numbers(device):
    check(device, lambda a, b: 2 - (a - b) * 0.5, X, X[0])
    check(device, lambda a, b: (a.T[::-1] - b) * np.float32(3), X, X[:, 0])
    check(device, lambda a: np.float32(2) - a[1, 2], X)
    check(device, lambda a: a[:0] * 2, X)


def test_elementwise_functions(device):
    check(device, lambda a: np.where(a > 2, a, -1), X)
    check(device, lambda a: np.clip(a, 0, max(4, 5)).astype("uint8"), X)
    check(device, lambda a: np.full_like(a, 7, dtype=np.int16), X)


@pytest.mark.full
def test_the_other_elementwise_functions(device):
    x = np.float32([1.26, np.nan, -np.inf, -0.0])
    check(device, lambda a: np.nan_to_num(a, nan=2.0, neginf=-1), x)
    check(device, lambda a: np.nan_to_num(a, copy=False) is a and a, x)
    check(device, lambda a: np.clip(a, None, 1, out=a), x)
    check(device, lambda a: np.round(a, decimals=1), x)
    check(device, lambda a: np.zeros_like(a) + np.ones_like(a, bool), x)
    check(device, lambda a: divmod(a, 4)[0] + divmod(9, a * 2 + 1)[1], X)
    check(device, lambda a, b: np.divmod(a, 4, out=(a, b))[1] + a, X, X)
    check(device, lambda a: a**2, X)


@pytest.mark.full
@pytest.mark.parametrize("name", OPERATORS)
def test_each_operator_in_each_form(device, name):
    a, b = np.int8([[1, 2, 5], [7, 3, 100]]), np.int8([1, 2, 4])
    if name == "truediv":
        a, b = a.astype(np.float32), b.astype(np.float32)
    plain, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    check(device, plain, a, b)
    check(device, lambda b: plain(3, b), b)
    check(device, lambda a, b: in_place(a[1], b) is None or a, a, b)


def test_writing_in_place(device):
    a = tk.asarray(X.copy(), device)
    row = same = a[1]
    row -= a[0]
    assert row is same
    assert np.subtract(a[2], a[0], out=a[::2]) is not None
    assert a.numpy().tolist() == [[8] * 4, [4] * 4, [8] * 4]
    with pytest.raises(ValueError, match="shape"):
        row -= a
    counts = tk.asarray(np.int32([1, 2]), device)
    with pytest.raises(TypeError, match="int32"):
        counts *= 0.5


def test_results_have_memory_of_their_own(device):
    a = tk.asarray(X.copy(), device)
    for result in (+a, a.astype(np.float32)):
        result -= a
    assert_same(a.numpy(), X)
    assert a.astype("float32", copy=False) is a


def test_one_element_is_a_number(device):
    a = tk.asarray(X, device)
    assert a[2, 3] == 8
    assert not a[2, 3] == 1  # noqa: SIM201
    assert (a[0, :1].item(), int(a[0, 0]), float(a[0, 0])) == (-3.0, -3, -3.0)
    with pytest.raises(ValueError, match="not one number"):
        bool(a == 8)


def test_it_is_hashable_and_unequal_to_other_things(device):
    a, b = tk.asarray(X, device), tk.asarray(X, device)
    assert {a: 1, b: 2}[a] == 1
    assert (a == None, a != "text") == (False, True)  # noqa: E711
    with pytest.raises(TypeError, match="unsupported operand"):
        a - "text"


def test_a_new_number_compiles_nothing_and_an_old_one_traces_nothing(device, monkeypatch):
    a = tk.asarray(X, device)
    a * 2
    monkeypatch.setattr(loading, "_build", None)
    for _ in range(2):
        for number in (3, 0.25, 0.0, -0.0, 0, np.float32(0), np.float32(-0.0), True):
            assert_same((a * number).numpy(), X * number)
        monkeypatch.setattr(Definition, "trace", None)


def test_it_adds_no_public_operation():
    assert set(OPERATIONS) <= set(tk.__all__)


def test_a_gpu_array_is_never_copied_to_the_host_unasked(device):
    if device.kind == "cpu":
        pytest.skip("it is on the host")
    a = tk.asarray(X, device)
    for mixed in (lambda: a + X, lambda: X + a, lambda: np.where(X > 0, a, 0)):
        with pytest.raises(tk.DeviceError):
            mixed()
    for function in (np.mean, np.tan, np.add.reduce, np.sort, lambda a: np.add(a, 1, out=X)):
        with pytest.raises(TypeError, match=r"\.numpy\(\)"):
            function(a)
    assert (np.shape(a), np.flip(np.transpose(a)).shape) == ((3, 4), (4, 3))


@pytest.mark.parametrize(
    "program",
    [
        np.mean,
        np.tan,
        np.add.reduce,
        np.isposinf,
        np.ptp,
        lambda a: np.where(a)[0],
        lambda a: np.where(a, "x", "f"),
        lambda a: np.allclose(a, a),
        lambda a: np.concatenate([a, X]),
        lambda a: np.multiply.outer(a, a),
        lambda a: np.multiply(a, 1j),
        lambda a: np.add(a, 1, dtype=np.float64),
        lambda a: np.add(a, 1, out=X.copy(), where=X > 0),
        lambda a: np.zeros_like(a, complex),
        lambda a: np.ones_like(a, shape=(2,)),
        lambda a: np.clip(a, 0, 1, out=X.copy()),
        lambda a: operator.iadd(X.copy(), a),
        lambda a: X - a,
        lambda a: a - X,
        lambda a: X.T @ a,
        lambda a: a * np.ma.masked_less(X, 0),
        lambda a: np.testing.assert_array_equal(a, X),
    ],
)
def test_numpy_does_the_rest_on_the_cpu(program):
    found, wanted = program(tk.asarray(X, "cpu")), program(X)
    assert type(found) is type(wanted)
    np.testing.assert_array_equal(found, wanted, strict=True)


USES = {
    "max": lambda r: r.max(),
    "sum_along": lambda r: r.sum(axis=0, dtype=np.float64),
    "any": lambda r: (r > 7).any(),
    "tolist": lambda r: r.tolist(),
    "attributes": lambda r: (r.nbytes, r.itemsize, *r.strides, r.flags.c_contiguous, r.flat[5]),
    "copy": lambda r: r.copy().fill(0),
    "copy_module": lambda r: (copy.copy(r).fill(0), copy.deepcopy(r).fill(0)),
    "pickle": lambda r: pickle.loads(pickle.dumps(r)),
    "sort_in_place": lambda r: r.sort(),
    "mask": lambda r: r[X > 0],
    "own_mask": lambda r: r[r > 2],
    "lists": lambda r: r[[0, 2], 1:],
    "assignment": lambda r: operator.setitem(r, 0, 1),
    "masked_assignment": lambda r: operator.setitem(r, r > 2, r[0, 1]),
    "assignment_to_a_view": lambda r: operator.setitem(r.T[1], slice(None), r[:, 0]),
    "iteration": lambda r: [f"{round(x, 1):.2f} {x}" for row in r for x in row],
    "text": str,
    "membership": lambda r: (8 in r, 9 in r),
    "index": lambda r: "abcd"[r.astype(int)[0, 0]],
    "product": lambda r: (r @ r.T, [[1, 2, 3]] @ r)[0],
    "item": lambda r: r.item(1, 2),
    "reshape_in_order": lambda r: r.reshape(4, 3, order="F"),
    "other_dtypes": lambda r: r.astype(complex) + r.astype("f4", order="F"),
    "byte_order": lambda r: r.astype(">f4").tobytes(),
}


@pytest.mark.parametrize("use", USES)
def test_a_result_on_the_cpu_serves_as_numpys(use):
    ours, theirs = np.abs(tk.asarray(X, "cpu")), np.abs(X)
    assert isinstance(ours, tk.Array)
    found, wanted = USES[use](ours), USES[use](theirs)
    assert type(found) is type(wanted)
    np.testing.assert_array_equal(found, wanted, strict=True)
    assert_same(ours.numpy(), theirs)


def test_a_read_only_array_stays_so():
    with pytest.raises(ValueError, match="read-only"):
        tk.asarray(np.broadcast_to(X, (2, 3, 4)), "cpu")[0] = 1


@pytest.mark.smoke
def test_a_gpu_array_names_what_to_use_in_place_of_numpys_methods(device):
    if device.kind == "cpu":
        pytest.skip("it is on the host")
    a = tk.asarray(X, device)
    with pytest.raises(AttributeError, match=r"has no \.max; use tk\.max\(x\), or .* \.numpy\(\)"):
        a.max()
    assert not hasattr(a, "tolist")
    assert str(a) == f"{a}" == repr(a)
    for use in ("mask", "assignment", "membership", "product", "item", "pickle"):
        with pytest.raises(TypeError, match=r"\.numpy\(\)"):
            USES[use](a)


@pytest.mark.full
def test_it_mixes_with_dask_on_the_cpu():
    lazy, a = pytest.importorskip("dask.array").from_array(X), tk.asarray(X, "cpu")
    for found in (lazy + a, a + lazy, np.add(lazy, a), np.where(lazy > 99, a, lazy * 2)):
        assert_same(found.compute(), X * 2)


def test_a_missing_module_is_explained(tmp_path):
    program = "import tvmkern as tk; tk.asarray([1.0], 'cpu') + 1"
    settings = os.environ | {"TVMKERN_NO_COMPILE": "1", "TVMKERN_CACHE": str(tmp_path)}
    ran = subprocess.run([sys.executable, "-c", program], env=settings, capture_output=True)
    message = ran.stderr.decode().splitlines()[-1]
    assert "KernelNotBuiltError: np.add of a float64 tk.Array is not built" in message
    assert "--op" not in message
