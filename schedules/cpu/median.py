"""Moving medians on a CPU: vectors along memory for short windows, or a lane for each stretch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from tvm import te, tirx

from ..builder.access import Address
from ..builder.formula import INNER, OUTER, N, Size, ceil_div, choose, clamp, least, most
from ..builder.instantiate import any_lane
from ..builder.kernel import Cell, Route
from ..builder.values import (
    Expr,
    both,
    cast,
    const,
    larger,
    mod,
    ramp,
    select,
    shuffle,
    smaller,
    splat,
)
from ..forms.medians import Medians
from ..forms.windows import RADIUS
from ..parameters import Parameters, Settings
from ..ranks.keys import like
from ..ranks.windows import SHORT_RADIUS, WIDTH, Reader, Stretches
from .access import Access
from .tasks import CpuDialect, Tasks, workers_for

_SLAB, _SIZE = N * INNER, OUTER * N * INNER
_PIECE = 1 << 14
_TAPS = range(-SHORT_RADIUS, SHORT_RADIUS + 1)


def routes(dialect: CpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    form = Medians(outputs)
    short = _short(dialect, form, settings["short"])
    fits = (short.vector <= _SLAB) & (_SLAB < 1 << 29)
    return [
        Route("short", (RADIUS <= SHORT_RADIUS) & fits, [short]),
        Route("sliding", 1, [_sliding(dialect, form, settings["sliding"])]),
    ]


def _short(dialect: CpuDialect, form: Medians, p: Parameters) -> Tasks:
    """Vectors run on from one line into the next, and each lane knows its place in its own.

    Most have only full windows of numbers, and are spared the masks and the counting.
    """
    lanes = dialect.lanes(form.key, p["unroll"])
    piece = least(_PIECE, _SIZE // lanes * lanes)
    k = Tasks(dialect, "short", ceil_div(_SIZE, piece), _SIZE * 16, lanes)
    reader, x, out = Reader(k, form, lanes), k.buffer("x", form.dtype), k.buffer("out", form.result)
    first, size = k.let(smaller(k.task * k.size(piece), k.size(_SIZE - piece))), k.size(_SIZE)
    slab = splat(k.small(_SLAB), lanes)
    places = Cell(k, ramp(k.let(cast("int32", mod(first, k.size(_SLAB)))), lanes))

    def load(index: Expr) -> Expr:
        value = Cell(k, splat(const(0, x.held), lanes))
        with k.when(both(index >= 0, index <= size - lanes)):
            value.set(x.load(index, lanes))
        with k.otherwise():
            nearest = smaller(ramp(index, lanes), splat(size - 1, lanes))
            value.set(Access(k, lanes).load(x, Address(k.let(larger(nearest, like(nearest, 0))))))
        return value.get()

    def of_any_windows(index: Expr, place: Expr) -> Expr:
        window = []
        for tap in _TAPS:
            element = reader.element(load(k.let(index + tap * k.size(INNER))), checks=not tap)
            # A tap beyond the radius reaches beyond the line.
            reach = splat(k.small(abs(tap) * INNER + (abs(tap) > RADIUS) * _SLAB), lanes)
            is_inside = reach <= place if tap < 0 else place < slab - reach
            window.append(element.within(k, is_inside) if tap else element)
        return reader.median_of_five(window)

    with k.loop(first, first + k.size(piece), lanes) as index:
        k.prefetch(x, index, lanes, p["prefetch"])
        place = k.let(select(places.get() < slab, places.get(), places.get() - slab))
        start, is_done = k.let(shuffle([place], [0])), Cell(k, const(False, "bool"))
        for radius in range(SHORT_RADIUS, 0, -1):
            last = k.small(choose(RADIUS.equals(radius), _SLAB - radius * INNER - lanes, -1))
            with k.when(both(start <= last, start >= k.small(radius * INNER))):
                window = [
                    reader.element(x.load(index + k.size(tap * INNER), lanes), checks=not tap)
                    for tap in range(-radius, radius + 1)
                ]
                out[index] = reader.median_of_numbers([each.key for each in window])
                is_done.set(tirx.Not(any_lane(tirx.any(*(each.is_gap for each in window)))))
        with k.when(tirx.Not(is_done.get())):
            out[index] = of_any_windows(index, place)
        places.set(place + like(place, lanes))
    reader.report()
    return k


class _InScratch:
    def __init__(self, k: Tasks, dtype: str) -> None:
        self._k = k
        self.capacity: Size = most(WIDTH, 3)
        self._memory = k.scratch("sorted", dtype, (self.capacity + 2) * k.vector)

    def chunks(self) -> Iterator[Sequence[Expr]]:
        with self._k.loop(0, self._k.small(self.capacity + 1), 2) as index:
            yield [index, index + 1]

    def __getitem__(self, index: Expr | int) -> Expr:
        return self._memory.load(cast("int64", index) * self._k.vector, self._k.vector)

    def __setitem__(self, index: Expr | int, key: Expr) -> None:
        self._memory[cast("int64", index) * self._k.vector] = key


def _sliding(dialect: CpuDialect, form: Medians, p: Parameters) -> Tasks:
    """Few lines are cut to fill the lanes, and further for balance if the window is short."""
    lanes, work = dialect.lanes(form.key, p["unroll"]), _SIZE * (WIDTH + 32)
    wanted, lines = lanes * workers_for(work), OUTER * INNER
    balanced = least(ceil_div(8 * wanted, lines), N // (8 * WIDTH))
    stretches = Stretches(clamp(most(wanted // lines, balanced), 1, N))
    k = Tasks(dialect, "sliding", ceil_div(stretches.jobs, lanes), work, lanes)
    reader, access = Reader(k, form, lanes), Access(k, lanes)
    x, out = k.buffer("x", form.dtype), k.buffer("out", form.result)
    # Lanes beyond the last stretch repeat it.
    job = k.let(smaller(ramp(k.task * lanes, lanes), splat(k.size(stretches.jobs - 1), lanes)))
    load, store = partial(access.load, x), partial(access.store, out)
    stretches.slide(
        reader,
        job,
        _InScratch(k, form.key),
        lambda index: load(Address(index)),
        lambda index, value: store(Address(index), value),
    )
    reader.report()
    return k
