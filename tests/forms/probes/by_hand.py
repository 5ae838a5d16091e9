"""Expressions that no graph gives: near misses in meaning, and tags and traits that lie."""

from dataclasses import replace

from tvm import te, tirx

from tvmkern.expressions import histograms, reductions
from tvmkern.expressions.reducers import (
    GREATEST,
    LEAST,
    SPARSE_SUM,
    SUM,
    Order,
    Reducer,
    below,
)
from tvmkern.expressions.scalars import cast, like, select
from tvmkern.expressions.scope import Scope
from tvmkern.expressions.slices import Slices
from tvmkern.schedules.forms import FORMS, MismatchError, claim
from tvmkern.schedules.forms.fold import Fold
from tvmkern.schedules.forms.windows import Windows

RADIUS = te.var("radius", "int64")
OR_LIKE = Reducer(lambda a, b: [a[0] + b[0] + a[0] * b[0]], SUM.identity)
LAST = Reducer(lambda a, b: [b[0]], SUM.identity, ("idempotent",))


def lines(dtype="float32", name="x", sizes=("outer", "n", "inner")):
    return te.placeholder([te.var(size, "int64") for size in sizes], dtype, name)


def scope(result="float32", run=4096):
    return Scope(result, ["out"], run, "", {})


def reduction(value, dtype="float32", x=None):
    s = Slices(lines(dtype) if x is None else x, scope())
    return s.results(value(s))


def total(s, term, reducer=SUM):
    return s.across(reducer, s.within(reducer, term))[0]


def plain_sum(x):
    return reduction(lambda s: total(s, s.element), x=x)


def squared_differences():
    x = lines()
    last = x.shape[1] - 1
    steps = te.compute(x.shape, lambda o, j, c: x(o, tirx.min(j + 1, last), c) - x(o, j, c))
    return reduction(lambda s: total(s, s.element * s.element), x=steps)


def three_passes(s):
    least = s.within(LEAST.extreme, s.element - s.within(SUM, s.element))
    return total(s, s.element - least, GREATEST.extreme)


def unguarded_rerun(s):
    is_large = s.guard(s.within(SUM, s.element) > like(s.element, 1))
    squares = s.again(SUM, s.element * s.element)
    return s.across(SUM, select(is_large, like(squares, 0), squares))[0]


def guarded_maximum(s):
    best = s.within(GREATEST.extreme, s.element)
    return s.across(SUM, select(s.guard(best > best), s.again(SUM, s.element), best))[0]


def arg(order=GREATEST, places=LEAST, merge=GREATEST.first_extreme, test=tirx.EQ, dtype="int16"):
    def position(s):
        best = s.within(order.extreme, s.element)
        offset = select(test(s.element, best), s.offset, like(s.offset, s.run))
        return s.across(merge, best, s.position(s.within(places.extreme, offset)))[1]

    return reduction(position, dtype)


def later_on_ties(a, b):
    take_b = (b[0] > a[0]) | (tirx.EQ(a[0], b[0]) & (b[1] > a[1]))
    return [select(take_b, y, x) for x, y in zip(a, b, strict=True)]


def scan(reducer=SUM, term=lambda s: s.element, more=lambda s: like(s.element, 0), dtype="int32"):
    s = Slices(lines(dtype), scope())
    (earlier,) = s.before(SUM, s.within(SUM, s.element))
    return [s.per_element("out", earlier + s.so_far(reducer, term(s)) + more(s))]


def window(x, reducer=SUM, before=RADIUS, after=RADIUS, term=lambda value, j: value):
    def body(o, j, c):
        first, last = tirx.max(j - before, 0), tirx.min(j + after, x.shape[1] - 1)
        k = below(last - first + 1)
        return reducer([term(x(o, first + k, c), j)], k)

    return te.compute(x.shape, body, "window", "window", attrs=reducer.attrs)


def result(stage, change=lambda value: value, name="out", tag=""):
    return [te.compute(stage.shape, lambda o, j, c: change(stage(o, j, c)), name, tag)]


def checked_window(condition):
    x = lines("uint8")
    return [*result(window(x, LEAST.extreme)), *result(x, condition, "bad", "check")]


def other_gaps():
    x = lines("int32")
    first, (gap,) = window(x, LEAST.extreme), result(x, lambda value: value < 0, "gap", "gap")

    def second(o, j, c):
        start, last = tirx.max(j - RADIUS, 0), tirx.min(j + RADIUS, x.shape[1] - 1)
        k = below(last - start + 1)
        term = select(gap(o, start + k, c), GREATEST.weakest("int32"), first(o, start + k, c))
        return GREATEST.extreme([term], k)

    return result(te.compute(x.shape, second, "window", "window"))


def refusals():
    """By name: who claims it, and why its nearest form refuses it."""
    other, zero = te.var("other", "int64"), tirx.const(0, "int64")
    selects = GREATEST.first_extreme
    cases = {
        "reduction": {
            "a plain sum": plain_sum(lines()),
            "a plain argmax": arg(),
            "squared differences": squared_differences(),
            "runs of 256": reductions.argmax(lines(), scope("int64", run=256)),
            "an input named y": plain_sum(lines(name="y")),
            "other names for the sizes": plain_sum(lines(sizes=("inner", "n", "outer"))),
            "a term that uses n": reduction(lambda s: total(s, s.element / cast("float32", s.n))),
            "a term that is floored": reduction(lambda s: total(s, s.element // 3), "int32"),
            "a term that calls exp": reduction(lambda s: total(s, tirx.exp(s.element))),
            "a sum of offsets": reduction(
                lambda s: total(s, cast("int32", s.offset) * s.element), "int32"
            ),
            "three passes": reduction(three_passes),
            "a rerun outside its guard": reduction(unguarded_rerun),
            "a combiner that keeps the last": reduction(lambda s: total(s, s.element, LAST)),
            "a sum from one": reduction(
                lambda s: total(s, s.element, replace(SUM, identity=lambda t: [tirx.const(1, t)]))
            ),
            "the last maximum of a run": arg(places=GREATEST),
            "the last maximum of all": arg(merge=replace(selects, combine=later_on_ties)),
            "the least of the runs' maxima": arg(merge=LEAST.first_extreme),
            "the first that is not the maximum": arg(test=tirx.NE),
            "an argmax that loses its NaN": arg(dtype="float32"),
            "an argmax that skips NaN in runs only": arg(
                Order(True, skip_nan=True), dtype="float32"
            ),
        },
        "scan": {
            "a plain scan": scan(),
            "a prefix with another combiner": scan(GREATEST.extreme),
            "a prefix of other terms": scan(term=lambda s: s.element * s.element),
            "a scan plus its element": scan(more=lambda s: s.element),
            "a scan of bytes in bytes": scan(dtype="uint8"),
        },
        "window": {
            "a plain window": result(window(lines())),
            "a trailing window": result(window(lines(), after=zero)),
            "a lopsided window": result(window(lines(), before=other)),
            "a radius of another name": result(window(lines(), before=other, after=other)),
            "terms weighted by place": result(window(lines("int64"), term=lambda x, j: x * j)),
            "a window as the result": [window(lines())],
            "a map tagged as a window": result(*result(lines(), name="window", tag="window")),
            "two sums in a chain": result(window(window(lines()))),
            "three windows": result(
                window(window(window(lines("int32"), LEAST.extreme), LEAST.extreme), LEAST.extreme)
            ),
            "a sum in bytes": result(window(lines("uint8"))),
            "a check that zero fails": checked_window(lambda x: tirx.EQ(x, like(x, 0))),
            "gaps of another meaning": other_gaps(),
        },
        "histogram": {
            "a plain count": histograms.bincount(lines("int32"), scope()),
            "bins out of range": histograms._counts(lines("int32"), scope(), lambda x, bins: x),
            "negative bins": histograms._counts(
                lines("int32"), scope(), lambda x, bins: select(x < bins, x, like(x, -1))
            ),
        },
    }
    return {
        name: [claim(outputs), _refusal(FORMS[family], outputs)]
        for family, named in cases.items()
        for name, outputs in named.items()
    }


def _refusal(form, outputs):
    try:
        form(outputs)
    except MismatchError as error:
        return str(error)
    return None


def short_cuts():
    """For expressions that are claimed: whether a template takes a short cut."""

    def is_narrowed(reducer):
        fold = Fold(reduction(lambda s: total(s, cast("uint32", s.element), reducer), "uint8"))
        return fold.accumulator_type(fold.passes[0][0], lanes=32) != "uint32"

    def may_repeat(value):
        return Fold(reduction(value)).is_idempotent

    def is_sparse(second):
        def value(s):
            run = s.within(SUM, s.element)
            return s.across(SPARSE_SUM, run, second(run))[0]

        return Fold(reduction(value)).totals[0].is_sparse

    def is_packed(outputs):
        return Windows(outputs).is_plain_extreme

    lying = replace(SUM, traits=("idempotent", "selects"))
    least = LEAST.extreme
    return {
        "narrows a + b": is_narrowed(SUM),
        "narrows a + b + ab": is_narrowed(OR_LIKE),
        "repeats in a maximum": may_repeat(lambda s: total(s, s.element, GREATEST.extreme)),
        "repeats in a sum said to be idempotent": may_repeat(lambda s: total(s, s.element, lying)),
        "repeats in a maximum that reruns a sum": may_repeat(guarded_maximum),
        "searches in an argmax": Fold(arg()).finds_first_extreme,
        "searches in a sum said to select": Fold(
            reduction(lambda s: total(s, s.element, lying))
        ).finds_first_extreme,
        "skips a sparse sum": is_sparse(lambda run: like(run, 0)),
        "skips a sparse sum with a dense error": is_sparse(lambda run: run + like(run, 1)),
        "overlaps a minimum": Windows(result(window(lines(), least))).stages[0].is_idempotent,
        "overlaps a sum said to be idempotent": Windows(result(window(lines(), lying)))
        .stages[0]
        .is_idempotent,
        "packs a minimum": is_packed(result(window(lines("uint8"), least))),
        "packs a minimum of other terms": is_packed(
            result(window(lines("uint8"), least, term=lambda x, j: ~x))
        ),
        "packs a minimum that is inverted": is_packed(
            result(window(lines("uint8"), least), lambda x: ~x)
        ),
        "packs a minimum with a check": is_packed(checked_window(lambda x: x > like(x, 9))),
    }
