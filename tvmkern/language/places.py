"""Functions that choose and arrange the elements of lines, which lie along an `axis`.

Their operands have one rank, or are single numbers, and the other axes broadcast. An operand that
does not vary along the axis, such as a reduction's result, has one *value* for each line.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .dtypes import FLOATS, working_type
from .graph import Node, Value
from .tracer import Scalar, Tracer


def offset(number: int) -> Any:
    """A place or a length that is given at run time. As an int64, it compares in one step."""
    return Scalar(np.int64(number))


def is_line(x: Value, axis: int, ndim: int) -> bool:
    return axis - ndim in x.varies


def along(node: Node, axis: int, ndim: int, length: int | None, dtype: str) -> Value:
    """Give a node an output of that length, or with None a value, for each line of its inputs."""
    shapes = [(1,) * (ndim - len(x.shape)) + x.shape for x in node.inputs]
    shape = [*np.broadcast_shapes((1,) * ndim, *((*s[:axis], 1, *s[axis + 1 :]) for s in shapes))]
    shape[axis] = 1 if length is None else length
    varies = frozenset().union(*(x.varies for x in node.inputs)) - {axis - ndim}
    return node.give(shape, dtype, varies if length is None else varies | {axis - ndim})


def sliced(x: Tracer, axis: int, start: int, length: int, step: int | Scalar = 1) -> Tracer:
    """`length` elements, all within the line. A `step` that is a plain int is compiled in."""
    stride, detail = (step.value, "") if isinstance(step, Scalar) else (step, str(step))
    options = {"start": start if length else 0, "step": stride}
    node = Node("slice", (x.value,), (axis,), options, detail=detail)
    return Tracer(along(node, axis, x.ndim, length, x.dtype), x.order)


def flipped(x: Tracer, axis: int) -> Tracer:
    return sliced(x, axis, x.shape[axis] - 1, x.shape[axis], -1)


def repeated(x: Tracer, axis: int, ndim: int, length: int) -> Tracer:
    """A line of `length` copies of a value, or of a line's only element."""
    node = Node("repeat", (x.value,), (axis,))
    return Tracer(along(node, axis, ndim, length, x.dtype), x.order)


def positions(axis: int, ndim: int, length: int) -> Tracer:
    """The line 0, 1, 2, ... as int64."""
    return Tracer(along(Node("positions", (), (axis,)), axis, ndim, length, "int64"))


def take(x: Tracer, index: Tracer, axis: int, *, is_checked: bool = True) -> Tracer:
    """The elements at a value, or a line, of int64 places. Negative ones count from the end.

    One out of range fails the check; unchecked, it gives the nearest element. `x` is not empty,
    unless `index` is.
    """
    node = Node("take", (x.value, index.value), (axis,), is_checked=is_checked)
    length = index.shape[axis] if is_line(index.value, axis, x.ndim) else None
    return Tracer(along(node, axis, x.ndim, length, x.dtype), x.order)


def ranked(x: Tracer, ranks: Tracer, axis: int, skips_nan: bool) -> tuple[Tracer, Tracer]:
    """The numbers of a value, or a line, of int64 ranks; and those of the next ranks.

    The least has rank 0, and a rank out of range gives the nearest number. A line with a NaN gives
    NaN, unless that is skipped. Half precision gives float32, and bool uint8.
    """
    op = "nanrank" if skips_nan and x.dtype in FLOATS else "rank"
    node = Node(op, (x.value, ranks.value), (axis,))
    length = ranks.shape[axis] if is_line(ranks.value, axis, x.ndim) else None
    dtype = "uint8" if x.dtype == "bool" else working_type(x.dtype)
    first, second = (Tracer(along(node, axis, x.ndim, length, dtype), x.order) for _ in range(2))
    return first, second


def last(x: Tracer, axis: int) -> Tracer:
    """The last element of a line that is not empty."""
    end = Tracer(Node("constant", options={"value": -1}).give((), "int64"))
    return take(x, end, axis, is_checked=False)


def concatenate(first: Tracer, second: Tracer, axis: int) -> Tracer:
    """Two lines of one dtype, end to end."""
    node = Node("concatenate", (first.value, second.value), (axis,))
    length = first.shape[axis] + second.shape[axis]
    return Tracer(along(node, axis, first.ndim, length, first.dtype), first.order)


def correlate(x: Tracer, weights: Tracer, axis: int, before: int = 0, after: int = 0) -> Tracer:
    """The sum of `x[j + k] * weights[k]` over k, for each j at which all the weights fit.

    They may overhang the line's ends by `before` and `after` places, where they count for nothing.
    Both lines have one dtype, and neither is empty.
    """
    zero = Tracer(Node("constant", options={"value": 0}).give((), x.dtype))
    padded = concatenate(repeated(zero, axis, x.ndim, before), x, axis)
    padded = concatenate(padded, repeated(zero, axis, x.ndim, after), axis)
    return _correlated(padded, weights, axis, before, before + x.shape[axis])


def correlate_within(x: Tracer, weights: Tracer, axis: int) -> Tracer:
    """As `correlate`, with no overhang."""
    return _correlated(x, weights, axis, 0, x.shape[axis])


def _correlated(x: Tracer, weights: Tracer, axis: int, first: int, stop: int) -> Tracer:
    node = Node("correlate", (x.value, weights.value), (axis,), {"first": first, "stop": stop})
    length = x.shape[axis] - weights.shape[axis] + 1
    return Tracer(along(node, axis, x.ndim, length, x.dtype), x.order)


def laid_along(line: Tracer, axis: int, ndim: int) -> Tracer:
    """An array of one axis, as the same line for all."""
    node = Node("shared", (line.value,), options={"axis": axis, "ndim": ndim})
    shape = [line.shape[0] if each == axis else 1 for each in range(ndim)]
    return Tracer(node.give(shape, line.dtype, [axis - ndim]))


def spread(x: Tracer, others: Sequence[Tracer], axis: int) -> Tracer:
    """`x`, once for each line that the `others` have between them. Those are not read."""
    ndim = others[0].ndim
    node = Node("spread", (x.value, *(each.value for each in others)), options={"axis": axis})
    length = x.shape[axis] if is_line(x.value, axis, ndim) else None
    return Tracer(along(node, axis, ndim, length, x.dtype), others[0].order)
