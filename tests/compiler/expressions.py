"""Tensor expressions that no graph states. Each takes a run's length, and gives its outputs."""

from dataclasses import replace
from functools import partial
from unittest import mock

from tvm import te, tirx

from tvmkern.compiler.lower import compile_expression
from tvmkern.expressions import reductions
from tvmkern.expressions.compose import express
from tvmkern.expressions.reducers import Reducer
from tvmkern.expressions.scope import Scope
from tvmkern.expressions.slices import Slices
from tvmkern.schedules import vulkan
from tvmkern.store.targets import Target

from .graphs import Graph


def compiled(what, target, tuned, templates):
    builder = globals()[what] if isinstance(what, str) else partial(express, what)
    return compile_expression(builder, target, tuned, templates=templates)


def compiled_for_warps_of_four(graph, tuned):
    narrow = replace(vulkan.dialect("portable"), warp=4)
    with mock.patch.object(vulkan, "dialect", lambda arch: narrow):
        return compiled(graph, Target.parse("vulkan"), tuned, False)


def _input(dtype="float32"):
    return te.placeholder([te.var(name, "int64") for name in ("outer", "n", "inner")], dtype, "x")


def _scope(result, run, name="out"):
    return Scope(result, [name], run, "", {})


def _shortened(x, by):
    return [x.shape[0], x.shape[1] - by, x.shape[2]]


def _per_line(x, body, name="out"):
    return te.compute([x.shape[0], 1, x.shape[2]], lambda o, _, c: body(o, c), name)


def trailing_sum(run):
    x, radius = _input(), te.var("radius", "int64")

    def window(o, j, c):
        k = te.reduce_axis((tirx.max(j - radius, 0), j + 1))
        return te.sum(x(o, k, c), k)

    sums = te.compute(x.shape, window, "window", "window")
    return [te.compute(x.shape, lambda *at: sums(*at), "out")]


def _steps(x, name):
    return te.compute(_shortened(x, 1), lambda o, j, c: x(o, j + 1, c) - x(o, j, c), name)


def roughness(run):
    steps = _steps(_input(), "steps")
    squares = te.compute(steps.shape, lambda *at: steps(*at) * steps(*at), "squares")
    return reductions.sum(squares, _scope("float32", run))


def share(run):
    g = Graph()
    x = g.line()
    return express(g.of(g.divide(x, g.sum(x))), run)


def compounded(run):
    growth = Reducer(lambda a, b: [a[0] + b[0] + a[0] * b[0]], lambda t: [tirx.const(0, t)])
    s = Slices(_input("uint8"), _scope("uint32", run))
    return s.results(*s.across(growth, s.within(growth, s.element.astype("uint32"))))


def argmax_in_short_runs(run):
    return reductions.argmax(_input(), _scope("int64", 256))


def difference(run):
    return [_steps(_input(), "out")]


def _correlation(x, name):
    taps = te.var("taps", "int64")
    w, k = te.placeholder([taps], "float32", "w"), te.reduce_axis((tirx.const(0, "int64"), taps))
    return te.compute(
        _shortened(x, taps - 1), lambda o, j, c: te.sum(w(k) * x(o, j + k, c), k), name
    )


def correlation(run):
    return [_correlation(_input(), "out")]


def correlation_peak(run):
    return reductions.argmax(_correlation(_input(), "filtered"), _scope("int64", run))


def clamped_neighbours(run):
    x = _input()
    doubled, k = te.compute(x.shape, lambda *at: x(*at) * 2, "doubled"), te.reduce_axis((-2, 3))

    def near(o, j, c):
        return te.sum(doubled(o, tirx.min(tirx.max(j + k, 0), x.shape[1] - 1), c), k)

    return [te.compute(x.shape, near, "out")]


def padded_shift(run):
    """Only its condition keeps the load within the array."""
    x = _input()

    def shifted(o, j, c):
        return tirx.if_then_else(j >= 40, x(o, j - 40, c), -1.0)

    return [te.compute(x.shape, shifted, "out")]


def rolled_backwards(run):
    x = _input()
    return [te.compute(x.shape, lambda o, j, c: x(o, (3 - j) % x.shape[1], c), "out")]


def every_other(run):
    x = _input()
    outer, n, inner = x.shape
    return [te.compute([outer, n // 2, inner], lambda o, j, c: x(o, 2 * j + 1, c) + j // 3, "out")]


def after_the_peak(run):
    """An index, and a reduction's bounds, that depend on the data."""
    x = _input()
    (peak,), n = reductions.argmax(x, _scope("int64", run, "peak")), x.shape[1]

    def rest(o, c):
        k = te.reduce_axis((tirx.const(0, "int64"), n - tirx.max(peak(o, 0, c), 0)))
        return te.sum(x(o, peak(o, 0, c) + k, c), k)

    return [_per_line(x, rest, "out0"), _per_line(x, lambda o, c: x(o, peak(o, 0, c), c), "out1")]


def positive_sum(run):
    x = _input()
    k = te.reduce_axis((tirx.const(0, "int64"), x.shape[1]))
    return [_per_line(x, lambda o, c: te.sum(x(o, k, c), k, where=x(o, k, c) > 0))]


def sum_of_the_first(run):
    x, k = _input(), te.reduce_axis((0, 1))
    return [_per_line(x, lambda o, c: te.sum(x(o, k, c), k))]


def less_the_first_line(run):
    """It reads another line's total, so one kernel cannot do it."""
    x = _input()
    (total,) = reductions.sum(x, _scope("float32", run, "sum"))
    return [te.compute(x.shape, lambda o, j, c: x(o, j, c) - total(0, 0, 0), "out")]


def less_the_grand_total(run):
    x = _input()
    o, c, j = (te.reduce_axis((tirx.const(0, "int64"), x.shape[axis])) for axis in (0, 2, 1))
    total = te.compute([1], lambda _: te.sum(x(o, j, c), [o, c, j]), "grand")
    return [te.compute(x.shape, lambda *at: x(*at) - total(0), "out")]


def plus_its_place(run):
    """Its indices are those of a map, but it is none: the value depends on them."""
    x = _input()
    return [te.compute(x.shape, lambda o, j, c: x(o, j, c) + j.astype("float32"), "out")]
