"""Moving medians: by a sorting network if the window is short, or else from a sorted window."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple, Protocol

from tvm import tirx

from ..builder.formula import INNER, OUTER, N, Size, ceil_div, choose, least, round_up
from ..builder.instantiate import any_lane, instantiate
from ..builder.kernel import Cell, Cells, KernelBuilder
from ..builder.values import (
    Expr,
    both,
    cast,
    const,
    equal,
    lanes_of,
    larger,
    limit,
    nonzero,
    select,
    smaller,
    splat,
)
from ..forms.medians import Medians
from ..forms.windows import RADIUS
from .keys import like

SHORT_RADIUS = 2
_NETWORK = ((0, 3), (1, 4), (0, 2), (1, 3), (0, 1), (2, 4), (1, 2), (3, 4), (2, 3))
"""The fewest exchanges that sort five keys."""
WIDTH = 2 * RADIUS + 1


class Element(NamedTuple):
    key: Expr
    is_number: Expr
    is_gap: Expr
    """Beyond the ends of a line, an element is neither."""

    def within(self, k: KernelBuilder, holds: Expr) -> Element:
        holds = splat(holds, lanes_of(self.key))
        return Element(self.key, *(k.let(both(each, holds)) for each in self[1:]))


class Reader:
    """Turns values into elements, and checks them on the way."""

    def __init__(self, k: KernelBuilder, form: Medians, lanes: int) -> None:
        self.k, self.form, self.lanes = k, form, lanes
        ends = instantiate(k, [limit(form.key, largest=each) for each in (False, True)])
        self.lowest, self.highest = (splat(each, lanes) for each in ends)
        self.zero = splat(const(0, "int32"), lanes)
        self._failed = Cell(k, self.zero)

    def element(self, value: Expr, *, checks: bool = True) -> Element:
        key, is_gap, *failures = (splat(x, self.lanes) for x in self.form.read(self.k, value))
        for has_failed in failures if checks else ():
            self._failed.set(select(has_failed, 1, self._failed.get()))
        return Element(key, self.k.let(tirx.Not(is_gap)), is_gap)

    def report(self) -> None:
        if self.form.checks:
            with self.k.rarely(any_lane(nonzero(self._failed.get()))):
                self.k.flag()

    def output(self, lower: Expr, upper: Expr, numbers: Expr, gaps: Expr) -> Expr:
        middle = (self.k.let(select(nonzero(numbers), x, self.lowest)) for x in (lower, upper))
        return self.form.output(self.k, next(middle), next(middle), numbers, gaps)

    def _sorted(self, given: Sequence[Expr]) -> list[Expr]:
        """Up to five keys."""
        k, keys = self.k, [*given]
        for a, b in (pair for pair in _NETWORK if max(pair) < len(keys)):
            keys[a], keys[b] = k.let(smaller(keys[a], keys[b])), k.let(larger(keys[a], keys[b]))
        return keys

    def median_of_numbers(self, keys: Sequence[Expr]) -> Expr:
        """Of three or five."""
        middle = self._sorted(keys)[len(keys) // 2]
        return self.output(middle, middle, like(self.zero, len(keys)), self.zero)

    def median_of_five(self, window: Sequence[Element]) -> Expr:
        """What is no number sorts last."""
        k = self.k
        keys = self._sorted([k.let(select(x.is_number, x.key, self.highest)) for x in window])
        numbers, gaps = (
            k.let(reduce(tirx.Add, (cast("int32", each[field]) for each in window)))
            for field in (1, 2)
        )

        def middle(least_count: int) -> Expr:
            nearer = k.let(select(numbers < like(numbers, least_count), keys[0], keys[1]))
            return k.let(select(numbers < like(numbers, least_count + 2), nearer, keys[2]))

        return self.output(middle(3), middle(2), numbers, gaps)


class Keys(Protocol):
    """Room for a sorted window of `capacity` keys, which is odd, and for two keys more."""

    capacity: Size

    def chunks(self) -> Iterator[Sequence[Expr | int]]:
        """Emit a loop over all but the last index, a few at a time."""

    def __getitem__(self, index: Expr | int) -> Expr: ...

    def __setitem__(self, index: Expr | int, key: Expr) -> None: ...


class Stretches:
    """The lines, cut into about so many pieces each. The last steps back to be as long."""

    def __init__(self, pieces: Size) -> None:
        even = ceil_div(N, pieces)
        # Long ones start an odd number of cache lines apart, and so in different sets.
        self.length = least(N, choose(even > 2048, round_up(even, 32) + 16, even))
        self.pieces = ceil_div(N, self.length)
        self.jobs = OUTER * self.pieces * INNER
        self.lead = choose(self.pieces > 1, 2 * RADIUS, RADIUS)
        """How many elements a window takes in before it gives its first result."""

    def locate(self, k: KernelBuilder, job: Expr) -> tuple[Expr, Expr]:
        """The index of the first element of a job's line, and its stretch's first place in that."""

        def size(value: Size) -> Expr:
            return splat(k.size(value), lanes_of(job))

        def divided(value: Expr, divisor: Size) -> tuple[Expr, Expr]:
            quotient = k.let(tirx.Div(value, size(divisor)))
            return quotient, k.let(value - quotient * size(divisor))

        rest, column = divided(job, INNER)
        outer, piece = divided(rest, self.pieces)
        first = k.let(smaller(piece * size(self.length), size(N - self.length)))
        return k.let(outer * size(N * INNER) + column), first

    def slide(
        self,
        reader: Reader,
        job: Expr,
        keys: Keys,
        load: Callable[[Expr], Expr],
        store: Callable[[Expr, Expr], None],
    ) -> None:
        """A lane or thread takes a window along its stretch, straight from memory."""
        k, lanes = reader.k, reader.lanes
        (start, first), window = self.locate(k, job), SortedWindow(reader, keys)

        def size(value: Size) -> Expr:
            return splat(k.size(value), lanes)

        def element(place: Expr, *, checks: bool) -> Element:
            nearest = k.let(larger(smaller(place, size(N - 1)), size(0)))
            value = load(k.let(start + nearest * size(INNER)))
            return reader.element(value, checks=checks).within(k, equal(place, nearest))

        with k.loop(k.size(0 - self.lead), k.size(self.length)) as step:
            centre = k.let(first + splat(step, lanes))
            new = element(k.let(centre + size(RADIUS)), checks=True)
            old = element(k.let(centre - size(RADIUS + 1)), checks=False).within(k, step > 0)
            window.replace(old, new)
            with k.when(step >= 0):
                store(k.let(start + centre * size(INNER)), window.median())


class SortedWindow:
    """It stays sorted with no branch. The places that hold no number are shared evenly between the
    lowest key and the highest, so that the median stays in the middle."""

    def __init__(self, reader: Reader, keys: Keys) -> None:
        k, self._reader, self._keys = reader.k, reader, keys
        self._middle = k.small(keys.capacity // 2)
        for indices in keys.chunks():
            for index in indices:
                keys[index] = select(index < self._middle, reader.lowest, reader.highest)
        keys[k.small(keys.capacity + 1)] = reader.highest
        self._counts = Cells(k, [reader.zero] * 2)

    def replace(self, old: Element, new: Element) -> None:
        k, (numbers, gaps) = self._reader.k, self._counts.get()
        _replace(self._reader, self._keys, old, new, _is_even(k, numbers))
        numbers = k.let(numbers + cast("int32", new.is_number) - cast("int32", old.is_number))
        gaps = k.let(gaps + cast("int32", new.is_gap) - cast("int32", old.is_gap))
        self._counts.set([numbers, gaps])

    def median(self) -> Expr:
        k, (numbers, gaps), upper = self._reader.k, self._counts.get(), self._keys[self._middle]
        lower = k.let(select(_is_even(k, numbers), self._keys[self._middle - 1], upper))
        return self._reader.output(lower, upper, numbers, gaps)


def _is_even(k: KernelBuilder, count: Expr) -> Expr:
    return k.let(equal(count & like(count, 1), 0))


def _replace(reader: Reader, keys: Keys, old: Element, new: Element, is_even: Expr) -> None:
    """In one sweep, the keys from the old one on move down, and those above the new one up.

    With an even count of numbers, there is one highest key more than there are lowest.
    """
    k, ends = reader.k, (reader.highest, reader.lowest)
    spare, wanted = k.let(select(is_even, *ends)), k.let(select(is_even, *ends[::-1]))
    leaving = k.let(select(old.is_number, old.key, spare))
    entering = k.let(select(new.is_number, new.key, select(old.is_number, wanted, spare)))
    carried = Cells(k, [reader.lowest, keys[0]])
    for indices in keys.chunks():
        (before, here), ahead = carried.get(), [keys[index + 1] for index in indices]
        for index, following in zip(indices, ahead, strict=True):
            staying = k.let(select(here < leaving, here, following))
            keys[index] = smaller(larger(entering, before), staying)
            before, here = staying, following
        carried.set([before, here])
