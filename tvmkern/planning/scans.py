"""Scans on views."""

from __future__ import annotations

from typing import Any

from ..language import dtypes
from ..language.kernel import Kernel
from ..runtime.layout import Layout, View
from ..runtime.site import Site
from ..store import catalogue
from . import canonical


def cumsum(site: Site, out: View | None, x: View, axis: Any, dtype: Any, exclusive: bool) -> View:
    result = dtypes.sum_type(x.dtype) if dtype is None else dtypes.name_of(dtype)
    flat = axis is None or not x.shape
    along = 0 if axis is None else canonical.one_axis(axis, max(len(x.shape), 1))
    if result == "bool":  # NumPy's running "or"
        counts = cumsum(site, None, site.copy(x, x.layout.compact("bool")), axis, None, exclusive)
        return site.copy(counts, counts.layout.compact("bool"))

    layout = Layout.dense((x.layout.size,), result) if flat else x.layout.compact(result)
    # A signed sum that keeps its width wraps to the same bits as an unsigned one.
    bits = dtypes.unsigned(result) if result in dtypes.INTEGERS else result
    same_bits = x.dtype in dtypes.INTEGERS and dtypes.unsigned(x.dtype) == bits
    kernel = Kernel("cumsum", bits, bits) if same_bits else Kernel("cumsum", x.dtype, result)
    direct = catalogue.has(kernel) and (x.layout.is_c_contiguous if flat else x.layout.is_dense)
    target = site.output(layout, out, x, in_place=direct)
    if not layout.size:
        return target
    if not direct:  # the input is converted into the output, and scanned there
        site.assign(target.seen_as(Layout.dense(x.shape, result)) if flat else target, x)
        x, kernel = target, Kernel("cumsum", bits, bits)
    _, lines = site.lines(target, [along])
    site.run(kernel, [x, target], watch=False, **lines._asdict(), exclusive=bool(exclusive))
    return target
