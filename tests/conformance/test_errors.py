"""Bad input is refused at once, with its cause."""

import numpy as np
import pytest
from numpy.exceptions import AxisError

import tvmkern as tk

from .layouts import LAYOUTS
from .samples import SAMPLES

F, U = np.ones((3, 8), np.float32), np.ones((3, 8), np.uint8)

REFUSALS = [
    (tk.sum, (F, 2), {}, AxisError, "axis 2 is out of bounds"),
    (tk.sum, (F, (0, -2)), {}, ValueError, "repeated axis"),
    (tk.sum, (F, "0"), {}, TypeError, "integer"),
    (tk.sum, (F,), {"dtype": complex}, TypeError, "complex128"),
    (tk.sum, (F,), {"dim": "x"}, TypeError, "use axis="),
    (tk.sum, (np.ma.masked_array(F),), {}, TypeError, "masked"),
    (tk.sum, ([2**70],), {}, TypeError, "object"),
    (tk.argmax, (F, (0, 1)), {}, TypeError, "one axis"),
    (tk.var, (F,), {"ddof": "1"}, TypeError, "ddof"),
    (tk.max, (U,), {"initial": 256}, OverflowError, "256"),
    (tk.cumsum, (F, 2), {}, AxisError, "axis 2 is out of bounds"),
    (tk.cumsum, (F, (0, 1)), {}, TypeError, "tuple"),
    (tk.channel_stats, (F, 0), {}, ValueError, "channels must be from 1"),
    (tk.channel_stats, (F, 10**12), {}, ValueError, "channels must be from 1"),
    (tk.channel_stats, (np.float32(1),), {}, ValueError, "at least one axis"),
    (tk.bincount, (F,), {}, TypeError, "float32"),
    (tk.bincount, (np.int32([1, -3]),), {}, ValueError, "negative.*-3"),
    (tk.bincount, (np.int32([2**31 - 1]),), {}, ValueError, r"at most \d+ bins"),
    (tk.bincount, (U, -1), {}, ValueError, "minlength"),
    (tk.bincount, (U, 10**12), {}, ValueError, "minlength"),
    (tk.histogram, (F, 0), {}, ValueError, "bins must be from 1"),
    (tk.histogram, (F, 10**12), {}, ValueError, "bins must be from 1"),
    (tk.histogram, (F, "auto"), {}, TypeError, "number of equal bins"),
    (tk.histogram, (F, 3, (2, 1)), {}, ValueError, "max must be larger"),
    (tk.histogram, (F, 3, (0, np.inf)), {}, ValueError, "not finite"),
    (tk.opening, (F, 0), {}, ValueError, "window must be at least 1"),
    (tk.opening, (F, (3, -1), (0, 1)), {}, ValueError, "window must be at least 1"),
    (tk.opening, (F, 2.5), {}, TypeError, "window must be an integer"),
    (tk.opening, (F, (3, 3)), {}, ValueError, "one axis for each"),
    (tk.opening, (F, (3, 3), (1, 1)), {}, ValueError, "repeated axis"),
    (tk.opening, (F, 3), {"nan_policy": "skip"}, ValueError, "'raise', 'propagate', 'omit'"),
    (tk.opening, (F[:0], 3), {}, ValueError, "empty"),
    (tk.opening, (F[:, :0], 3), {}, ValueError, "empty"),
    (tk.opening, (np.float32(1), 3), {}, AxisError, "dimension 0"),
    (tk.moving_mean, (U.view(bool), 3), {}, TypeError, "bool"),
    (tk.moving_mean, (F, (3, 3), 0), {}, TypeError, "window must be an integer"),
    (tk.moving_mean, (F, (3, 3), (0, 1)), {}, TypeError, "window must be an integer.*one axis"),
    (tk.moving_mean, (F, 3, (0, 1)), {}, TypeError, "axis must be an integer, not the tuple"),
    (tk.imor_baseline, (F, 3), {"max_iter": 2.5}, TypeError, "max_iter must be an integer"),
    (tk.imor_baseline, (F, 3), {"tol": "low"}, TypeError, "tol must be a number"),
    (tk.max, (F,), {"initial": "low"}, TypeError, "initial must be a number"),
    (tk.max, (U,), {"initial": np.nan}, ValueError, "initial=nan does not fit uint8"),
    (tk.sum, (F,), {"dtype": "f4,("}, TypeError, "dtype 'f4,\\(' is not supported"),
    (tk.bincount, (U, 2.0), {}, TypeError, "minlength must be an integer"),
    (tk.histogram, (F, 3, 5), {}, TypeError, "range must be two numbers"),
    (tk.histogram, (F, 3, (1, 2, 3)), {}, ValueError, "range must be two numbers"),
    (tk.channel_stats, (F, 1.5), {}, TypeError, "channels must be an integer"),
    (tk.channel_stats, (np.ones(2**20 + 1, np.uint8),), {}, ValueError, "pass channels=3"),
    (tk.saturating_add, (F, F), {}, TypeError, "float32"),
    (tk.saturating_add, (F, 1), {}, TypeError, "float32"),
    (tk.saturating_add, (U, 1.0), {}, TypeError, "float64"),
    (tk.saturating_add, (U, True), {}, TypeError, "bool"),
    (tk.saturating_add, (U, U.view(np.int8)), {}, TypeError, "uint8 and int8"),
    (tk.saturating_add, (U, 256), {}, OverflowError, "256 does not fit uint8"),
    (tk.saturating_sub, (-1, U), {}, OverflowError, "-1 does not fit uint8"),
    (tk.saturating_add, (U, U.T), {}, ValueError, "broadcast"),
    (tk.opening, (F, 3), {"out": F.T.copy()}, ValueError, r"out has shape \(8, 3\)"),
    (tk.opening, (F, 3), {"out": U.copy()}, TypeError, "out has dtype uint8"),
    (tk.opening, (F, 3), {"out": LAYOUTS["read_only"](F)}, ValueError, "read-only"),
    (tk.opening, (F, 3), {"out": F.tolist()}, TypeError, "out must be an array"),
]


@pytest.mark.parametrize(
    ("function", "args", "kwargs", "error", "message"),
    REFUSALS,
    ids=[f"{index}-{each[0].__name__}" for index, each in enumerate(REFUSALS)],
)
def test_refusals(device, function, args, kwargs, error, message):
    with pytest.raises(error, match=message):
        function(*args, **kwargs, device=device)


@pytest.mark.parametrize("dtype", ["complex64", "datetime64[s]", "object", "U1", "i4,i4"])
def test_other_dtypes_are_named(device, dtype):
    x = np.zeros((3, 3, 3), dtype)
    for name, (_, args, kwargs) in SAMPLES.items():
        with pytest.raises(TypeError) as raised:
            getattr(tk, name)(x, *args, **kwargs, device=device)
        assert x.dtype.name in str(raised.value)


def test_a_result_too_large_for_memory(device):
    column = tk.asarray(np.ones((1 << 24, 1), np.uint8), device)
    with pytest.raises(MemoryError):
        tk.saturating_add(column, column.T)
    assert int(tk.saturating_add(column[0], column[1])) == 2
