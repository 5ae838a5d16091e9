"""Comparing a kernel with a plain function that NumPy applies to each line."""

import warnings

import numpy as np
import pytest

import tvmkern as tk
from tests.conformance.harness import describe, host, put
from tvmkern.language.definition import ArrayType
from tvmkern.language.graph import nodes_of
from tvmkern.operations.operation import definition_of

LENGTHS = (2, 17, 37, 300, 1015, 2048, 2200, 4097, 9001, 40000)
TOLERANCES = {"float16": 4e-3, "float32": 3e-5, "float64": 1e-11}
REFUSALS = (IndexError, TypeError, ValueError, ZeroDivisionError)


def kind_of(error):
    return next(each for each in REFUSALS if isinstance(error, each))


def sample(shape, dtype="float32", seed=0):
    """Floats near 0, or small integers."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    low, high = {"b": (0, 2), "u": (0, 10), "i": (-9, 10)}[dtype.kind]
    return rng.integers(low, high, shape).astype(dtype)


def hostile(dtype="float32", length=17):
    """Lines with NaN, infinities, zeros or the dtype's limits: first, inside, last and all over."""
    if np.dtype(dtype).kind == "f":
        odd = [np.nan, np.inf, -np.inf, 0.0, -0.0]
    else:
        odd = [0, 1] if dtype == "bool" else [np.iinfo(dtype).min, np.iinfo(dtype).max, 0]
    places = [0, length // 2, -1, slice(None), slice(None, None, 3)]
    lines = sample((len(odd), len(places) + 1, length), dtype, seed=1)
    for block, number in zip(lines, odd, strict=True):
        for line, place in zip(block, places, strict=False):
            line[place] = number
        block[-1, :2] = number, odd[1]
    return lines.reshape(-1, length)


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def per_line(function, *args, axis=-1, keepdims=False, **kwargs):
    """The function's results on copies of each line, as a list of arrays."""
    given = [*args, *kwargs.values()]
    ndim = next(x.ndim for x in given if isinstance(x, np.ndarray))
    moved = {
        place: np.moveaxis(x, axis, -1) if x.ndim == ndim else x
        for place, x in enumerate(given)
        if isinstance(x, np.ndarray) and x.ndim
    }
    batch = np.broadcast_shapes(*(x.shape[:-1] for x in moved.values()))

    def on(line_of):
        own = [line_of(moved[place]) if place in moved else x for place, x in enumerate(given)]
        with warnings.catch_warnings(action="ignore"):
            named = dict(zip(kwargs, own[len(args) :], strict=True))
            return [np.asarray(x) for x in as_tuple(function(*own[: len(args)], **named))]

    rows = [
        on(lambda x, at=at: np.broadcast_to(x, (*batch, x.shape[-1]))[at].copy())
        for at in np.ndindex(batch)
    ]
    results = []
    for place, like in enumerate(rows[0] if rows else on(lambda x: np.ones(x.shape[-1], x.dtype))):
        found = np.array([row[place] for row in rows], like.dtype).reshape(batch + like.shape)
        if not like.ndim and keepdims:
            found = found[..., None]
        results.append(np.moveaxis(found, -1, axis) if found.ndim == ndim else found)
    return results


def assert_close(found, wanted, note, tolerance=None):
    """Integers exactly; floats to within rounding of the largest result, or of 1."""
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), note
    if wanted.dtype.kind != "f":
        np.testing.assert_array_equal(found, wanted, note)
        return
    scale = float(np.max(np.abs(wanted), where=np.isfinite(wanted), initial=1))
    tolerance = TOLERANCES[wanted.dtype.name] if tolerance is None else tolerance
    np.testing.assert_allclose(found, wanted, 0, tolerance * scale, err_msg=note)


def traced(kernel, *args, **kwargs):
    definition = definition_of(kernel)
    arrays, options = definition.bind(args, kwargs)
    types = {name: ArrayType(x.shape, x.dtype.name) for name, x in arrays.items()}
    return definition.trace(types, options)


def _dtypes_in(nodes):
    for node in nodes:
        yield from (value.dtype for value in node.outputs)
        yield from _dtypes_in(node.body)


def check(device, kernel, *args, reference=None, tolerance=None, **kwargs):
    """Compare a kernel, on arrays that lie on the device, with its plain function or a reference.

    The call is made twice, as the second may take a cached plan. Gives the results.
    """
    note = describe(kernel.__name__, *args, **kwargs)
    used = set(_dtypes_in(nodes_of(traced(kernel, *args, **kwargs).outputs)))
    if lacking := used - {dtype.name for dtype in device.dtypes}:
        pytest.skip(f"{device} has no {lacking.pop()}")
    wanted = per_line(reference or kernel.__wrapped__, *args, **kwargs)
    there = [put(x, device) for x in args], {name: put(x, device) for name, x in kwargs.items()}
    found, again = ([*map(host, as_tuple(kernel(*there[0], **there[1])))] for _ in range(2))
    assert len(found) == len(wanted), note
    for place, (x, repeated, y) in enumerate(zip(found, again, wanted, strict=True)):
        assert_close(x, y, f"result {place} of {note}", tolerance)
        assert x.tobytes() == repeated.tobytes(), f"{note} changed when repeated"
    return found


def check_types(function, *args, **kwargs):
    """Compare the shapes and dtypes that tracing gives with NumPy's. Nothing is compiled."""
    kernel = tk.kernel(function)
    try:
        wanted = per_line(function, *args, **kwargs)
    except REFUSALS as error:
        with pytest.raises(kind_of(error)):
            traced(kernel, *args, **kwargs)
        return
    found = [(x.shape, x.dtype) for x in traced(kernel, *args, **kwargs).outputs]
    assert found == [(x.shape, x.dtype.name) for x in wanted], describe("", *args, **kwargs)
