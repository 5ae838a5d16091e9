"""Graphs of primitives, each with the same computation in NumPy."""

import numpy as np

from tvmkern.language.kernel import LINE, VALUE, KernelGraph, Row
from tvmkern.language.primitives import PRIMITIVES

_TRUTHS = ("equal", "less", "less_equal", "isnan")


class Graph:
    """`g.add(a, b)` appends a row. A result has its last input's dtype, unless given another."""

    def __init__(self):
        self.rows = []

    def _append(self, *fields):
        self.rows.append(Row(*fields))
        return len(self.rows) - 1, 0

    def line(self, dtype="float32"):
        return self._append("input", dtype, (), LINE)

    def value(self, dtype="float32"):
        return self._append("input", dtype, (), VALUE)

    def scalar(self, dtype="float32"):
        return self._append("scalar", dtype)

    def constant(self, number, dtype="float32"):
        return self._append("constant", dtype, (), repr(number))

    def __getattr__(self, op):
        if op not in PRIMITIVES:
            raise AttributeError(op)

        def apply(*inputs, dtype=None):
            usual = "bool" if op in _TRUTHS else self.rows[inputs[-1][0]].dtype
            return self._append(op, dtype or usual, inputs)

        return apply

    def of(self, *outputs):
        return KernelGraph(tuple(self.rows), outputs)


def scalars(graph, **given):
    """Every primitive's run-time scalars by name: `given`, or else those of a plain call."""
    plain = {"ddof": 0, "root": 0, "seeded": 0, "initial": 0, "exclusive": 0, "omit": 0}
    found = {
        f"{name}{graph.scalar_suffix(row)}": value
        for row in range(len(graph.rows))
        for name, value in (plain | given).items()
    }
    return found | {
        f"value{row}": given["value"] for row in range(len(graph.rows)) if "value" in given
    }


def _along(function, x, **options):
    return function(x.astype("float64"), axis=1, keepdims=True, **options)


def snv():
    g = Graph()
    x = g.line()
    graph = g.of(g.divide(g.subtract(x, g.mean(x)), g.sqrt(g.var(x))))
    return graph, lambda x: [(x - _along(np.mean, x)) / _along(np.std, x)]


def centroid():
    g = Graph()
    x, w = g.line(), g.line()
    graph = g.of(g.divide(g.sum(g.multiply(x, w)), g.sum(x)))
    return graph, lambda x, w: [_along(np.sum, x * w.astype("float64")) / _along(np.sum, x)]


def _shifted_exp(g, x):
    top = g.max(x)
    return top, g.exp(g.subtract(x, top))


def logsumexp():
    g = Graph()
    top, terms = _shifted_exp(g, g.line())
    graph = g.of(g.add(top, g.log(g.sum(terms))))
    return graph, lambda x: [_along(np.logaddexp.reduce, x)]


def softmax():
    g = Graph()
    _, terms = _shifted_exp(g, g.line())
    graph = g.of(g.divide(terms, g.sum(terms)))
    return graph, lambda x: [np.exp(x - _along(np.logaddexp.reduce, x))]


def imor_step(wide="float64"):
    g = Graph()
    baseline, high, low, x = (g.line() for _ in range(4))
    pedestal, was_done, half = g.value(), g.value("bool"), g.constant(0.5)
    lowered = g.minimum(x, g.add(g.multiply(high, half), g.multiply(low, half)))
    parts = g.subtract(lowered, baseline), g.add(baseline, pedestal)
    step, size = (g.nansum(g.multiply(y, y)) for y in [g.convert(y, dtype=wide) for y in parts])
    done = g.bitwise_or(was_done, g.less(step, g.multiply(g.constant(0.09, wide), size)))

    def reference(baseline, high, low, x, pedestal, was_done):
        lowered = np.minimum(x, high * 0.5 + low * 0.5)
        parts = lowered - baseline, baseline + pedestal
        step, size = (_along(np.nansum, y.astype("float64") ** 2) for y in parts)
        done = was_done | (step < 0.09 * size)
        return [np.where(done, baseline, lowered), done]

    return g.of(g.where(done, baseline, lowered), done), reference


def pedestal():
    g = Graph()
    x = g.line()
    low, high = g.nanmin(x), g.nanmax(x)
    floor = g.subtract(low, g.multiply(g.subtract(high, low), g.constant(0.25)))

    def reference(x):
        low, high = _along(np.nanmin, x), _along(np.nanmax, x)
        return [x - (low - (high - low) / 4), low - (high - low) / 4]

    return g.of(g.subtract(x, floor), floor), reference


def clipped_mean():
    """The mean of what lies within one deviation above the mean."""
    g = Graph()
    x = g.line()
    limit = g.add(g.nanmean(x), g.sqrt(g.nanvar(x)))
    kept = g.where(g.less_equal(x, limit), x, g.constant(float("nan")))

    def reference(x):
        limit = _along(np.nanmean, x) + _along(np.nanstd, x)
        return [_along(np.nanmean, np.where(x <= limit, x, np.nan))]

    return g.of(g.nanmean(kept)), reference


def midline():
    """Windows of a window, which must be kept whole. The radius is 2."""
    g = Graph()
    x = g.line()
    opened = g.opening(x)
    graph = g.of(g.subtract(x, g.add(g.moving_max(opened), g.moving_min(opened))))

    def moving(extreme, x):
        padded = np.pad(x, [(0, 0), (2, 2), (0, 0)], "edge")
        return extreme(np.lib.stride_tricks.sliding_window_view(padded, 5, axis=1), axis=-1)

    def reference(x):
        opened = moving(np.max, moving(np.min, x))
        return [x - (moving(np.max, opened) + moving(np.min, opened))]

    return graph, reference


def running_share():
    g = Graph()
    x = g.line()
    graph = g.of(g.divide(g.cumsum(x), g.sum(x)))
    return graph, lambda x: [np.cumsum(x, 1, "float64") / _along(np.sum, x)]


def nine_inputs():
    """A map with as many inputs and scalars as a module may have. Each scalar is 3."""
    g = Graph()
    a, b, c, d, e, f = (g.line() for _ in range(6))
    wide, narrow, choice = g.line("int32"), g.line("uint8"), g.line("bool")
    for x in (b, c, d, e):
        a = g.add(a, g.multiply(x, g.scalar()))
    other = g.add(g.convert(wide, dtype="float32"), g.convert(narrow, dtype="float32"))

    def reference(a, b, c, d, e, f, wide, narrow, choice):
        return [np.where(choice, a + 3 * (b + c + d + e), f * (wide + narrow))]

    return g.of(g.where(choice, a, g.multiply(f, other))), reference
