"""Hypothesis draws the operation, dtype, shape, axes, layout, `out` and awkward values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import tvmkern as tk
from tests import reference

from .calls import FAMILIES
from .harness import (
    assert_all_match,
    check,
    describe,
    host,
    is_emulated,
    keeps_subnormals,
    lacking,
    put,
)
from .layouts import LAYOUTS, WRITABLE
from .samples import SEVERAL_RESULTS

GROUPS = {
    "reductions": list(reference.REDUCTIONS),
    "scans": ["cumsum"],
    "histograms": ["bincount", "histogram"],
    "windows": list(reference.WINDOWS),
    "arithmetic": list(reference.ARITHMETIC),
}


def awkward_values(dtype, subnormals):
    if dtype.kind == "b":
        return [False, True]
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        return [0, 1, 2, 100, limits.min, limits.min + 1, limits.max - 1, limits.max]
    limits = np.finfo(dtype)
    small = [limits.smallest_subnormal, limits.tiny] if subnormals else []
    sizes = [0, 1, 0.1, 1000.5, np.nan, np.inf, limits.max, *small]
    return [*sizes, *(-np.array(sizes))]


@st.composite
def arrays(draw, shape, dtype, device):
    """A few awkward values, mixed in some proportion with plain ones, in some layout."""
    choices = st.sampled_from(awkward_values(np.dtype(dtype), keeps_subnormals(device)))
    awkward = np.array(draw(st.lists(choices, min_size=1, max_size=4)), dtype)
    random = np.random.default_rng(draw(st.integers(0, 1 << 16)))
    share = draw(st.sampled_from([0.3, 0.02, 1]))
    plain = np.asarray(random.random(shape) * 90).astype(dtype)
    x = np.where(random.random(shape) < share, random.choice(awkward, shape), plain)
    return LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](x)


@st.composite
def shapes(draw, least_rank):
    rank = draw(st.integers(least_rank, 6))
    shape = list(draw(array_shapes(min_dims=rank, max_dims=rank, max_side=4 if rank < 5 else 3)))
    if rank and draw(st.booleans()):
        shape[draw(st.integers(0, rank - 1))] = draw(st.integers(0, 300 // rank))
    return tuple(shape)


def one_axis(rank):
    return st.integers(-rank, rank - 1) if rank else st.nothing()


def several_axes(rank, least=0):
    orders = st.permutations(range(rank))
    return st.builds(lambda order, n: tuple(order[:n]), orders, st.integers(least, rank))


@st.composite
def arguments(draw, name, dtype, device):
    x = draw(arrays(draw(shapes(int(name in reference.WINDOWS))), dtype, device))
    one, window = st.none() | one_axis(x.ndim), st.integers(1, 12) | st.integers(1, 700)
    axes = one | several_axes(x.ndim)
    if name in reference.ARITHMETIC:
        sizes = [draw(st.sampled_from([size, 1 if size != 1 else 3])) for size in (1, *x.shape)]
        other = tuple(sizes[draw(st.integers(0, len(sizes))) :])
        return draw(st.permutations([x, draw(arrays(other, dtype, device))])), {}
    if name in reference.WINDOWS:
        policy = {"nan_policy": draw(st.sampled_from(["omit", "propagate", "raise"]))}
        if name == "moving_mean" or draw(st.booleans()):
            return (x, draw(window), draw(one_axis(x.ndim))), policy
        along = draw(several_axes(x.ndim, 1))
        return (x, tuple(draw(window) for _ in along), along), policy
    if name == "cumsum":
        return (x, draw(one)), {"exclusive": draw(st.booleans())}
    if name == "bincount":
        x = LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](np.asarray(x & 127))
        return (x, draw(st.sampled_from([0, 5, 256]))), {"axis": draw(axes)}
    if name == "histogram":
        low, width = draw(st.integers(-20, 60)), draw(st.sampled_from([100, 40, 7.3]))
        options = {"axis": draw(axes), "clamp": draw(st.booleans())}
        limits = draw(st.sampled_from([(low, low + width), None]))
        return (x, draw(st.integers(1, 20)), limits), options
    options = {} if name == "stats" else {"keepdims": draw(st.booleans())}
    return (x, draw(one if "arg" in name else axes)), options


def check_out(draw, device, name, args, kwargs, wanted):
    """`out` is the input itself where that fits, and else new memory in some layout."""
    operands, shape, dtype = [put(x, device) for x in args], wanted[0].value.shape, wanted[0].dtype
    fits = (args[0].shape, args[0].dtype) == (shape, dtype) and args[0].flags.writeable
    if fits and draw(st.booleans()):
        out = operands[0]
    else:
        out = put(WRITABLE[draw(st.sampled_from(list(WRITABLE)))](np.ones(shape, dtype)), device)
    assert getattr(tk, name)(*operands, **kwargs, out=out) is out
    assert_all_match(host(out).astype(dtype), wanted, describe(name, *args, **kwargs))


@pytest.mark.parametrize("group", GROUPS)
def test_any_call_equals_the_reference(device, group):
    few = is_emulated(device)

    @settings(max_examples=(25 if few else 120) * (3 if group == "reductions" else 1))
    @given(st.data())
    def run(source):
        name = source.draw(st.sampled_from(GROUPS[group]))
        dtypes = [t for t in FAMILIES[name].dtypes if not few or t in ("uint8", "float32")]
        floats = [t for t in dtypes if "float" in t]
        dtype = source.draw(st.sampled_from(floats * 2 + dtypes))
        args, kwargs = source.draw(arguments(name, dtype, device))
        try:
            wanted = reference.expected(name, *args, **kwargs)
        except ValueError:
            with pytest.raises(TypeError if lacking(device, *args) else ValueError):
                getattr(tk, name)(*args, **kwargs, device=device)
            return
        if check(device, name, *args, **kwargs) and name not in SEVERAL_RESULTS:
            check_out(source.draw, device, name, args, kwargs, wanted)

    run()
