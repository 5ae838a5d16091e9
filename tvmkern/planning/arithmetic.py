"""Elementwise arithmetic on views."""

from __future__ import annotations

import numpy as np

from ..language import dtypes
from ..runtime.layout import Layout, View
from ..runtime.site import Site


def binary(site: Site, out: View | None, a: View, b: View, op: str) -> View:
    """With broadcasting. The result's axes lie in the order of a full-sized operand's."""
    shape = a.shape if a.shape == b.shape else np.broadcast_shapes(a.shape, b.shape)
    guides = [view for view in (out, a, b) if view is not None and view.shape == shape]
    layout = guides[0].layout.compact(a.dtype) if guides else Layout.dense(shape, a.dtype)
    return site.pointwise(op, [a, b], site.output(layout, out, a, b, in_place=True))


def saturating(site: Site, out: View | None, a: View, b: View, op: str) -> View:
    for dtype in (a.dtype, b.dtype):
        if dtype not in dtypes.INTEGERS:
            raise TypeError(f"{op} takes integers, not {dtype}")
    if a.dtype != b.dtype:
        raise TypeError(f"{op} needs operands of one dtype, not {a.dtype} and {b.dtype}")
    return binary(site, out, a, b, op)


def saturating_with_int(
    site: Site, out: View | None, x: View, number: int, op: str, number_first: bool
) -> View:
    if x.dtype not in dtypes.INTEGERS:
        raise TypeError(f"{op} takes integers, not {x.dtype}")
    limits = np.iinfo(x.dtype)
    if not limits.min <= number <= limits.max:
        raise OverflowError(f"{op}: {number} does not fit {x.dtype}")
    operands = [x, site.constant(np.array(number, x.dtype))]
    a, b = reversed(operands) if number_first else operands
    return binary(site, out, a, b, op)
