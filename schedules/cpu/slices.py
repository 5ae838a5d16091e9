"""What the CPU's reductions share: where a slice lies, and where its state goes."""

from __future__ import annotations

from ..builder.formula import BATCH, INNER, OUTER, N, Size, choose
from ..builder.strides import SUBENTRIES, SUBENTRY_STRIDE
from ..builder.values import Expr
from ..forms.fold import Fold, Parts, State
from .tasks import States, Tasks

STREAMS = 4
"""A core reads several distant stretches of memory at once a third faster than it reads one."""


def work(fold: Fold) -> Size:
    return OUTER * INNER * (BATCH * N * fold.itemsize + 16)


def deliver(
    k: Tasks,
    fold: Fold,
    parts: Parts,
    state: State,
    outer: Expr,
    part: Expr,
    column: Expr,
    lanes: int = 1,
) -> None:
    """Finish a slice's state, or leave it for the next launch if the slice has more parts."""
    count, inner = k.size(parts.count), k.size(INNER)
    with k.when(count > 1):
        partial = States.partial(k, fold.dtypes, choose(parts.count > 1, parts.slots, 0))
        partial[k.let((outer * count + part) * inner + column)] = state
    if fold.has_results:
        with k.otherwise():
            fold.finish(k, state, k.let(outer * inner + column), lanes)


def start(k: Tasks, fold: Fold, entry: Expr, outer: Expr, position: Expr) -> Expr:
    """The place in memory of that position's first column."""
    entry, subentry = k.divide(entry, SUBENTRIES)
    first = fold.strides.start(k, entry, outer, position)
    return k.let(first + subentry * k.size(SUBENTRY_STRIDE))


def last_batch_axis(fold: Fold) -> tuple[Size, Size]:
    """Its length and its stride: so many entries in a row lie evenly apart."""
    has_two = SUBENTRIES > 1
    return choose(has_two, SUBENTRIES, BATCH), choose(has_two, SUBENTRY_STRIDE, fold.strides.entry)


def in_slice(k: Tasks, entry: Expr, position: Expr) -> Expr:
    """A position in one batch entry, counted through them all."""
    return k.let(entry * k.size(N) + position)
