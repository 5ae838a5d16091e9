"""Running many forms in one module, the values to give them, and comparing with NumPy."""

import numpy as np

import tvmkern as tk
from tvmkern.language.definition import Operand
from tvmkern.operations.operation import operation


def evaluate(device, forms, *arrays):
    """Each form's result. Forms that give one dtype are the rows of one kernel's output."""
    rows = {}

    def stacked(row: Operand, a: Operand, b: Operand):
        results = [form(*(a, b)[: len(arrays)]) for form in forms]
        outputs = {}
        for i, result in enumerate(results):
            rows[i] = result.dtype
            outputs[result.dtype] = np.where(row == i, result, outputs.get(result.dtype, result))
        return tuple(outputs.values())

    given = (np.arange(len(forms), dtype=np.int32)[:, None], arrays[0], arrays[-1])
    found = operation(stacked, part_of="test")(*(tk.asarray(x, device) for x in given))
    by_dtype = {x.dtype.name: x.numpy() for x in found}
    return [by_dtype[dtype][i] for i, dtype in rows.items()]


def edges(dtype):
    """Zeros, limits and their neighbours, halves, and whatever else has a rule of its own."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        near = [0, 1, 2, 3, 7, 63, 64, 101, info.bits - 1, info.bits, info.max // 3, info.max - 1]
        values = {sign * x for x in [*near, info.max, info.max + 1] for sign in (1, -1)}
        return np.array(sorted(x for x in values if info.min <= x <= info.max), dtype)
    info = np.finfo(dtype)
    whole = 2.0**info.nmant
    sizes = [0, 0.1, 0.5, 1, 1 - info.epsneg, 1 + info.eps, 1.5, 2, 2.5, 3, 10, 1001]
    sizes += [whole - 0.5, whole + 1, 2 * whole, info.tiny, info.smallest_subnormal, info.max]
    sizes = np.array([*sizes, np.inf, np.nan], dtype)
    return np.concatenate([sizes, -sizes])


def patterns(dtype, count, seed=0):
    """Evenly among all bit patterns."""
    if np.dtype(dtype).kind == "b":
        return np.random.default_rng(seed).random(count) < 0.5
    raw = np.random.default_rng(seed).bytes(count * np.dtype(dtype).itemsize)
    return np.frombuffer(raw, dtype).copy()


def pairs(first, second, count=2000):
    """Every edge of one dtype with every edge of another, then random pairs."""
    grids = np.meshgrid(edges(first), edges(second))
    return [
        np.concatenate([grid.ravel(), patterns(grid.dtype, count, seed)])
        for seed, grid in enumerate(grids)
    ]


def is_kept(device, *arrays):
    """Where no array has a subnormal that the device may flush to zero, even before rounding."""
    kept = np.ones(np.broadcast_shapes(*(x.shape for x in arrays)), bool)
    for x in arrays:
        if device.kind in ("vulkan", "metal") and x.dtype.name in ("float32", "float64"):
            kept &= ~((x != 0) & (np.abs(x) <= np.finfo(x.dtype).tiny))
    return kept


def assert_same(found, wanted, message="", where=...):
    """In dtype and values, and in the signs of zeros."""
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), message
    found, wanted = found[where], wanted[where]
    np.testing.assert_array_equal(found, wanted, message)
    if wanted.dtype.kind == "f":
        is_zero = wanted == 0
        np.testing.assert_array_equal(*(np.signbit(x[is_zero]) for x in (found, wanted)), message)


def ulps(found, exact):
    """The errors, in units of the last place. Infinity counts as the number after the largest."""
    info = np.finfo(found.dtype)
    beyond = np.longdouble(2) ** info.maxexp
    ours, theirs = (np.clip(x.astype(np.longdouble), -beyond, beyond) for x in (found, exact))
    exponent = np.frexp(np.clip(np.abs(theirs), info.tiny, info.max))[1]
    error = np.abs(ours - theirs) / np.ldexp(np.longdouble(info.eps), exponent - 1)
    # What is exactly zero, infinite or NaN allows no error.
    is_special = (exact == 0) | ~np.isfinite(exact)
    is_same = (found == exact) & (np.signbit(found) == np.signbit(exact))
    is_same |= np.isnan(found) & np.isnan(exact)
    return np.where(is_special | np.isnan(found), np.where(is_same, 0, np.inf), error)
