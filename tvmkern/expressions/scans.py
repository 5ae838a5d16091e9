"""Running sums and extremes along the middle axis of `x`."""

from __future__ import annotations

from collections.abc import Callable

from tvm import te, tirx

from .keys import from_key, key_of
from .reducers import GREATEST, LEAST, SUM, Order
from .reductions import accumulate, run_type
from .scalars import bits, cast, dtype_of
from .scope import Outputs, Scope
from .slices import Slices


def cumsum(x: te.Tensor, scope: Scope) -> Outputs:
    s, result = Slices(x, scope), scope.result
    term = cast(run_type(dtype_of(s.element), result), s.element)
    earlier_runs = accumulate(s.before, s.within(SUM, term), result)
    this_run = cast(dtype_of(earlier_runs), s.so_far(SUM, term))
    return [s.per_element(scope.names[0], cast(result, earlier_runs + this_run))]


def _running_extreme(order: Order, omit: bool) -> Callable[[te.Tensor, Scope], Outputs]:
    def expression(x: te.Tensor, scope: Scope) -> Outputs:
        s, extreme = Slices(x, scope), order.extreme
        key = key_of(s.element, order, tirx.const(omit, "bool"))
        term = key if bits(dtype_of(key)) >= 32 else cast("int32", key)
        (earlier_runs,) = s.before(extreme, s.within(extreme, term))
        found = from_key(order.pick(earlier_runs, s.so_far(extreme, term)), dtype_of(s.element))
        return [s.per_element(scope.names[0], cast(scope.result, found))]

    return expression


cummin, nancummin = (_running_extreme(LEAST, omit) for omit in (False, True))
cummax, nancummax = (_running_extreme(GREATEST, omit) for omit in (False, True))
