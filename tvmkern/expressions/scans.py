"""Running sums along the middle axis of `x`."""

from __future__ import annotations

from tvm import te

from .reducers import SUM
from .reductions import accumulate, run_type
from .scalars import cast, dtype_of
from .scope import Outputs, Scope
from .slices import Slices


def cumsum(x: te.Tensor, scope: Scope) -> Outputs:
    s, result = Slices(x, scope), scope.result
    term = cast(run_type(dtype_of(s.element), result), s.element)
    earlier_runs = accumulate(s.before, s.within(SUM, term), result)
    this_run = cast(dtype_of(earlier_runs), s.so_far(SUM, term))
    return [s.per_element(scope.names[0], cast(result, earlier_runs + this_run))]
