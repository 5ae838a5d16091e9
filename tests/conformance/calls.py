"""Every operation with its family's cases, its dtypes, and the arguments that a case stands for."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests import reference

from . import cases, data
from .layouts import LAYOUTS


def _reduction(name, dtype, shape, axis, step=1, margin=0):
    """With a `step` or a `margin`, the input is a view with such gaps along its last axis."""
    if "arg" not in name or not isinstance(axis, tuple):
        x = data.slices(shape, dtype, axis, 0.2 * name.startswith("nan"))
        if step > 1 or margin:
            wider = np.concatenate([x[..., :margin], np.repeat(x, step, -1)], -1)
            x = wider[..., margin::step]
        yield (x, axis), {}


def _scan(name, dtype, shape, axis):
    x = data.noise(shape, dtype)
    for exclusive in (False, True):
        yield (x, axis), {"exclusive": exclusive}


def _window(name, dtype, shape, axis, window, layout="contiguous"):
    x = data.walk(shape, dtype, axis)
    yield (LAYOUTS[layout](x), window, axis), {}
    if dtype in data.FLOATS:
        for policy in ("propagate", "omit"):
            yield (data.with_gaps(x, axis), window, axis), {"nan_policy": policy}


def _bincount(name, dtype, shape, axis, bins):
    values = data.noise(shape, "uint32") % min(bins, np.iinfo(dtype).max + 1)
    yield (values.astype(dtype),), {"axis": axis}


def _histogram(name, dtype, shape, axis, bins):
    x = data.noise(shape, dtype)
    if dtype in data.FLOATS:
        x.flat[3::11], limits = np.nan, (-1, 2)
    else:
        limits = (np.iinfo(dtype).min // 2 + 9, np.iinfo(dtype).max // 2)
    bins = min(bins, 256) if dtype == "float16" else bins
    for clamp in (False, True):
        yield (x, bins, limits), {"axis": axis, "clamp": clamp}


def _arithmetic(name, dtype, shape, other):
    a, b = data.noise(shape, dtype), data.noise(other, dtype, seed=1)
    yield (a, b.copy("F")), {}


class Family(NamedTuple):
    cases: cases.Cases
    dtypes: tuple[str, ...]
    calls: Callable
    """Yields (args, kwargs) for an operation, a dtype and a case."""


FAMILIES = {
    **dict.fromkeys(reference.REDUCTIONS, Family(cases.REDUCTIONS, data.DTYPES, _reduction)),
    **dict.fromkeys(reference.WINDOWS, Family(cases.WINDOWS, data.NUMBERS, _window)),
    **dict.fromkeys(reference.ARITHMETIC, Family(cases.ARITHMETIC, data.INTEGERS, _arithmetic)),
    "cumsum": Family(cases.SCANS, data.DTYPES, _scan),
    "bincount": Family(cases.HISTOGRAMS, data.INTEGERS, _bincount),
    "histogram": Family(cases.HISTOGRAMS, data.NUMBERS, _histogram),
}
PAIRS = [(name, dtype) for name, family in FAMILIES.items() for dtype in family.dtypes]
FEATURED = [
    (name, dtype) for name, dtype in PAIRS if (name, dtype) in FAMILIES[name].cases.featured
]


def calls(name, dtype, chosen):
    for case in chosen:
        yield from FAMILIES[name].calls(name, dtype, *case)
