"""Small expressions put through `instantiate` at one index, and folded to a number."""

import tvm
from tvm import te

from tvmkern.schedules.builder.instantiate import instantiate
from tvmkern.schedules.builder.kernel import KernelBuilder
from tvmkern.schedules.builder.values import const


class _Inline(KernelBuilder):
    """Names nothing, so that an instance is one expression, which TVM can fold to a number."""

    def let(self, value):
        return value


def _outcome(body, *, at=None):
    """`body(j)`, where the schedule supplies `given[j] = 10 * j`, and `j` itself if it is `at`."""
    n = te.var("n", "int64")
    given = te.placeholder([n, n], "int64", "given")
    squares = te.compute([n], lambda i: given(0, i) + i * i, "squares")
    k = te.reduce_axis((0, n), "k")
    stages = {
        "squares": squares,
        "backwards": te.compute([n], lambda i: squares(9 - i), "backwards"),
        "sums": te.compute([n], lambda i: te.sum(squares(k), k), "sums"),
        "other": te.placeholder([n, n], "int64", "other"),
    }
    out = te.compute([n], lambda j: body(j, **stages), "out")
    variables = [] if at is None else [(out.op.axis[0].var, const(at))]
    builder, loads = _Inline(None, "k", 1), {given: lambda j: 10 * j}
    try:
        (value,) = instantiate(builder, out.op.body, loads, variables, stages=[out])
    except NotImplementedError as error:
        return str(error)
    return int(tvm.sym.Analyzer().simplify(value).value)


def outcomes():
    return {
        "a difference": _outcome(lambda j, squares, **_: squares(j + 1) - squares(j), at=3),
        "through two stages": _outcome(lambda j, backwards, **_: backwards(j + 1), at=3),
        "a floored index": _outcome(lambda j, squares, **_: squares(j // 4) + j % 4, at=11),
        "floored data": _outcome(lambda j, squares, **_: squares(j) // 4, at=3),
        "no index": _outcome(lambda j, squares, **_: squares(j)),
        "a reduction": _outcome(lambda j, sums, **_: sums(j), at=3),
        "another input": _outcome(lambda j, other, **_: other(j, j), at=3),
    }
