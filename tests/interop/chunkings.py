"""Small arrays cut in every way, and the comparison of a lazy result with its reference."""

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import strategies as st

import tvmkern as tk
from tests import reference
from tests.conformance.harness import assert_all_match, describe

FLOATS = [np.nan, np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, 1.0, -2.5, 7.25]


def shapes(least=1, ranks=(1, 3), longest=9):
    return st.lists(st.integers(least, longest), min_size=ranks[0], max_size=ranks[1]).map(tuple)


@st.composite
def arrays(draw, shape, dtype, finite=False):
    """Of a few distinct values, so that ties and chunks of nothing but NaN are common."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        pool = [each for each in FLOATS if np.isfinite(each) or not finite]
    else:
        limits = np.iinfo(dtype)
        pool = [limits.min, limits.max, limits.max - 1, 0, 1, 2, 5]
    values = np.array(draw(st.lists(st.sampled_from(pool), min_size=2, max_size=5)), dtype)
    return np.asarray(np.random.default_rng(draw(st.integers(0, 999))).choice(values, shape))


@st.composite
def cut(draw, x):
    """`x` as a Dask array. Cuts that coincide leave empty chunks."""
    cuts = [sorted(draw(st.lists(st.integers(0, n), max_size=3))) for n in x.shape]
    chunks = [np.diff([0, *at, n]).tolist() for at, n in zip(cuts, x.shape, strict=True)]
    return da.from_array(x, tuple(map(tuple, chunks)))


def one_axis(ndim):
    return st.integers(-ndim, ndim - 1) if ndim else st.none()


def any_axes(ndim):
    several = st.lists(st.integers(0, ndim - 1), unique=True) if ndim else st.just([])
    return st.none() | one_axis(ndim) | several.map(tuple)


def lazy_parts(result):
    if isinstance(result, tk.Stats):
        return [result.min, result.max, result.mean, result.std]
    return list(result) if isinstance(result, tuple) else [result]


def computed(result):
    """Each part must be lazy, and must have declared its true shape and dtype."""
    (found,) = dask.compute(result, scheduler="sync")
    for promised, value in zip(lazy_parts(result), lazy_parts(found), strict=True):
        assert isinstance(promised, da.Array)
        assert promised.dtype == value.dtype
        assert all(np.isnan(n) or n == m for n, m in zip(promised.shape, value.shape, strict=True))
    return found


def check(name, plain, lazy, *args, **kwargs):
    """`plain` and `lazy` list the same operands. Where the reference refuses, so must tvmkern."""
    function = getattr(tk, name)
    try:
        wanted = reference.expected(name, *plain, *args, **kwargs)
    except ValueError:
        with pytest.raises(ValueError):
            computed(function(*lazy, *args, **kwargs))
    else:
        found = computed(function(*lazy, *args, **kwargs))
        assert_all_match(found, wanted, describe(name, *plain, *args, **kwargs))
