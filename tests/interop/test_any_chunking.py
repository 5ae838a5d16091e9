"""Every operation gives its reference's result however the array is cut."""

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pybaselines import Baseline

import tvmkern as tk
from tests import reference
from tests.conformance.harness import assert_all_match

from .chunkings import any_axes, arrays, check, computed, cut, one_axis, shapes

DTYPES = st.sampled_from(["float32", "float32", "int8"])
FEW, MORE = settings(max_examples=20), settings(max_examples=50)


def operand(data, shape=None, dtypes=DTYPES, **options):
    shape = data.draw(shapes(0, (0, 1), 2) | shapes(0) | shapes(2) if shape is None else shape)
    x = data.draw(arrays(shape, data.draw(dtypes), **options))
    return x, data.draw(cut(x))


@pytest.mark.parametrize("name", reference.REDUCTIONS)
@FEW
@given(st.data())
def test_reductions(name, data):
    x, lazy = operand(data, finite=data.draw(st.booleans()))
    options = {} if name == "stats" else {"keepdims": data.draw(st.booleans())}
    if name.endswith(("var", "std")):
        options["ddof"] = data.draw(st.sampled_from([0, 1, 4]))
    if name in ("min", "max", "nanmin", "nanmax") and data.draw(st.booleans()):
        options["initial"] = 1
    axes = st.none() | one_axis(x.ndim) if "arg" in name else any_axes(x.ndim)
    check(name, [x], [lazy], data.draw(axes), **options)


@MORE
@given(st.data())
def test_channel_stats(data):
    x, lazy = operand(data, shapes(0, longest=5), st.just("int8"))
    channels = data.draw(st.none() | st.integers(1, 4))
    found = tk.channel_stats(lazy, channels)
    assert len(found) == (channels or x.shape[-1])
    for c, each in enumerate(found):
        assert_all_match(computed(each), reference.expected("stats", x.ravel()[c :: len(found)]))


@FEW
@given(st.data())
def test_derived_statistics(data):
    x, lazy = operand(data, shapes(ranks=(2, 2)), finite=True)
    stats = tk.stats(lazy, 0)
    spread, ratio = computed((stats.range, stats.coefficient_of_variation))
    assert spread.dtype == ("uint8" if x.dtype == "int8" else x.dtype)
    np.testing.assert_array_equal(spread, np.ptp(x.astype(float), 0))
    mean, std = x.mean(0, float), x.std(0, float)
    np.testing.assert_allclose(ratio, std / np.where(mean, mean, np.inf), rtol=1e-5)


@MORE
@given(st.data())
def test_cumsum(data):
    x, lazy = operand(data)
    dtype = data.draw(st.sampled_from([None, "float64" if x.dtype.kind == "f" else "int8"]))
    axis, exclusive = data.draw(st.none() | one_axis(x.ndim)), data.draw(st.booleans())
    check("cumsum", [x], [lazy], axis, dtype=dtype, exclusive=exclusive)


@MORE
@given(st.data())
def test_bincount(data):
    x, lazy = operand(data, dtypes=st.just("uint8"))
    minlength = data.draw(st.sampled_from([0, 4, 256]))
    check("bincount", [x], [lazy], minlength, axis=data.draw(any_axes(x.ndim)))


@MORE
@given(st.data())
def test_histogram(data):
    x, lazy = operand(data, finite=data.draw(st.booleans()))
    bins, limits = data.draw(st.integers(1, 7)), data.draw(st.sampled_from([None, (0, 2)]))
    options = {"clamp": data.draw(st.booleans()), "axis": data.draw(any_axes(x.ndim))}
    assume(limits or not x.size or not np.isnan(x).all())  # NumPy finds no range there
    check("histogram", [x], [lazy], bins, limits, **options)


@pytest.mark.parametrize("name", reference.WINDOWS)
@FEW
@given(st.data())
def test_windows(name, data):
    policy = data.draw(st.sampled_from(["raise", "propagate", "omit"]))
    x = np.random.default_rng(0).integers(-99, 99, data.draw(shapes(1, (1, 2), 40))).cumsum(-1)
    x = x.astype(np.float32)
    if policy != "raise":
        start = data.draw(st.integers(0, x.size - 1))
        x.flat[start : start + data.draw(st.integers(1, 9))] = np.nan
    sizes = st.integers(1, 12) | st.just(10**12)
    if name != "moving_mean" and x.ndim == 2 and data.draw(st.booleans()):
        window, axis = data.draw(st.tuples(sizes, sizes) | sizes), (1, 0)
    else:
        window, axis = data.draw(sizes), data.draw(one_axis(x.ndim))
    lazy = data.draw(cut(x))
    check(name, [x], [lazy], window, axis, nan_policy=policy)
    assert getattr(tk, name)(lazy, window, axis).chunks == tuple(
        tuple(filter(None, sizes)) for sizes in lazy.chunks
    )


@pytest.mark.parametrize("method", ["mor", "imor", "rolling_ball"])
@FEW
@given(st.data())
def test_baselines(method, data):
    x = np.random.default_rng(1).integers(-9, 10, (3, 90)).cumsum(-1)
    x = x.astype(data.draw(st.sampled_from(["float32", "int16"])))
    radius, axis = data.draw(st.integers(1, 6)), data.draw(st.sampled_from([0, -1]))
    lazy = data.draw(cut(np.moveaxis(x, -1, axis)))
    found = computed(getattr(tk, f"{method}_baseline")(lazy, 2 * radius + 1, axis))
    wanted = [getattr(Baseline(), method)(each, half_window=radius)[0] for each in x.astype(float)]
    np.testing.assert_allclose(np.moveaxis(found, axis, -1), wanted, 0, 1e-5 * np.ptp(x))


@pytest.mark.parametrize("name", reference.ARITHMETIC)
@MORE
@given(st.data())
def test_saturating_arithmetic(name, data):
    a, lazy_a = operand(data, dtypes=st.just("int8"))
    shape = tuple(data.draw(st.sampled_from([n, 1])) for n in a.shape)
    b, lazy_b = operand(data, st.just(shape[data.draw(st.integers(0, a.ndim)) :]), st.just("int8"))
    b, lazy_b = data.draw(st.sampled_from([(b, lazy_b), (b, b), (-100, -100), (np.int8(9),) * 2]))
    order = data.draw(st.sampled_from([1, -1]))
    check(name, [a, b][::order], [lazy_a, lazy_b][::order])


def test_calls_that_differ_in_an_option_share_no_task():
    x = np.arange(12, dtype=np.float32)
    lazy = da.from_array(x, 5)
    found = dask.compute(
        [tk.var(lazy, ddof=ddof) for ddof in (0, 1)],
        [tk.cumsum(lazy, exclusive=flag)[-1] for flag in (False, True)],
        [tk.moving_max(lazy, window)[0] for window in (3, 5)],
        [tk.saturating_add(lazy.astype("int8"), number)[0] for number in (1, 2)],
    )
    np.testing.assert_allclose(found, [[x.var(), x.var(ddof=1)], [66, 55], [1, 2], [1, 2]], 1e-6)
