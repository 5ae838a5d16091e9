"""Running sums along the middle axis of `x`."""

from __future__ import annotations

from tvm import te

from .reducers import SUM
from .reductions import accumulate, run_type
from .scalars import cast, dtype_of
from .slices import Slices


def cumsum(dtype: str, result: str) -> list[te.Tensor]:
    s = Slices(dtype)
    term = cast(run_type(dtype_of(s.element), result), s.element)
    earlier_runs = accumulate(s.before, s.within(SUM, term), result)
    this_run = cast(dtype_of(earlier_runs), s.so_far(SUM, term))
    return [s.per_element("out", cast(result, earlier_runs + this_run))]
