"""The threads that share a line. A workgroup holds as many teams as its lines' length allows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from ...builder.formula import Formula, Size, choose, log2_up, most, symbol
from ...builder.kernel import Buffer, Cell, Cells
from ...builder.values import Expr, const, dtype_of, equal, itemsize, nonzero, select, smaller
from ...forms.stages import Combiner, ReduceStage
from ..workgroup import StateWords, Workgroup

_RADIX = 8
"""How many threads' values each reads, in one round of a merge through shared memory."""
PLANES = 4
"""The most words that a thread hands to the others at once."""
MAILBOX_TEAM = 4

Combine = Callable[[Sequence[Expr], Sequence[Expr]], list[Expr]]


class Steps:
    """Counts a thread's loop steps, of which an emulated device allows only so many."""

    def __init__(self) -> None:
        self._total: Size = 0
        self._times: Size = 1

    @contextmanager
    def loop(self, steps: Size) -> Iterator[None]:
        outer = self._times
        self._total, self._times = self._total + outer * (steps + 1), outer * steps
        yield
        self._times = outer

    def add(self, steps: Size) -> None:
        self._total += self._times * steps

    def fit(self, limit: int | None) -> Formula:
        return choose(symbol("emulated"), most(self._total, 0) <= limit if limit else 1, 1)


class Team:
    def __init__(self, k: Workgroup, size: Size, unit: Size, *, is_wide: bool) -> None:
        """Its members are `unit` threads apart: 1, or else the number of teams.

        One that `is_wide` is known to be made of whole warps.
        """
        self.k, self.size, self.unit, self.steps = k, size, unit, Steps()
        self._is_wide = is_wide
        self._unit, self._end = k.small(unit), k.small(unit * size)
        self.size_bits = _log2(k, size)
        self.member = k.let((k.thread >> _log2(k, unit)) & k.small(size - 1))
        self.number = k.let((k.thread & k.small(unit - 1)) + (k.thread >> _log2(k, unit * size)))
        """Among the workgroup's."""
        self._ticket = Cell(k, const(0, "int32"))

    @cached_property
    def _words(self) -> Buffer:
        return self.k.array("uint32", PLANES * self.k.threads, "shared")

    def posts(self, dtypes: Sequence[str]) -> StateWords:
        """A tuple in shared memory for each thread."""
        return StateWords(self.k, self._words, dtypes, self.k.threads)

    def mailboxes(self, dtypes: Sequence[str]) -> StateWords:
        """The same memory, as a longer tuple for each team of at least MAILBOX_TEAM threads."""
        return StateWords(self.k, self._words, dtypes, self.k.threads // MAILBOX_TEAM)

    def neighbour(self, ahead: Expr) -> Expr:
        """The thread of the member that many places on."""
        return self.k.let(self.k.thread + ahead * self._unit)

    def merge(self, stages: Sequence[Combiner], values: Sequence[Expr]) -> list[Expr]:
        """Each stage's result over the team, with the same bits in every member."""
        k, found = self.k, list[Expr]()
        batch = PLANES // max(max(itemsize(dtype_of(x)) for x in values) // 4, 1)
        for at in range(0, len(stages), batch):
            own = stages[at : at + batch]

            def combine(a: Sequence[Expr], b: Sequence[Expr]) -> list[Expr]:
                return [stage.join(k, x, y) for stage, x, y in zip(own, a, b, strict=True)]

            nothing = [stage.identity(k)[0] for stage in own]
            is_exact = all(stage.is_sum or "int" in stage.dtypes[0] for stage in own)
            found += self._combined(values[at : at + batch], nothing, combine, None, is_exact)
        return found

    def scan(self, stage: ReduceStage, value: Expr) -> tuple[Expr, Expr]:
        """The values of the members before this one, combined; and those of all."""
        k = self.k
        before = Cells(k, stage.identity(k))

        def combine(a: Sequence[Expr], b: Sequence[Expr]) -> list[Expr]:
            return stage.combine(k, a, b)

        (total,) = self._combined([value], stage.identity(k), combine, before, stage.is_sum)
        return before.get()[0], total

    def _combined(
        self,
        values: Sequence[Expr],
        nothing: Sequence[Expr],
        combine: Combine,
        before: Cells | None,
        commutes_exactly: bool,
    ) -> list[Expr]:
        k, warp, total = self.k, self.k.dialect.warp, Cells(self.k, values)

        def precede(condition: Expr, earlier: Sequence[Expr]) -> None:
            if before:
                pairs = zip(combine(earlier, before.get()), before.get(), strict=True)
                before.set([select(condition, *pair) for pair in pairs])

        def within_warp(distance: Expr) -> None:
            theirs = k.exchange(total.get(), distance)
            precede(nonzero(k.thread & distance), theirs)
            total.set(combine(total.get(), theirs))

        if warp > 1 and self._is_wide:
            for bit in range(warp.bit_length() - 1):
                within_warp(const(1 << bit, "int32"))
        elif warp > 1:
            near = Cell(k, self._unit)
            with k.repeat_while(near, k.let(smaller(self._end, warp))) as distance:
                within_warp(distance)
                near.set(distance * 2)
        if warp > 1 and not commutes_exactly:  # of 0.0 and -0.0, all take the first member's
            to_first = k.let(k.thread & (self._end - self._unit) & (warp - 1))
            total.set(k.exchange(total.get(), to_first))

        posts, far = (
            self.posts([dtype_of(x) for x in values]),
            Cell(k, k.small(most(self.unit, warp))),
        )
        with k.repeat_while(far, self._end) as distance:
            span = k.let(smaller(distance * _RADIX, self._end))
            first = k.let(k.thread & ~(span - distance))
            posts[k.thread] = total.get()
            k.barrier()
            total.set(nothing)
            with k.loop(first, first + span, distance) as thread:
                precede(equal(thread, k.thread), total.get())
                total.set(combine(total.get(), posts[thread]))
            k.barrier()
            far.set(span)
        self.steps.add(4 * (_RADIX + 2))
        return total.get()

    def open_votes(self) -> None:
        """Once, before any vote."""
        self._votes = self.k.array("int32", 2, "shared")
        with self.k.when(self.k.thread < 2):
            self._votes[self.k.thread] = const(0, "int32")
        self.k.barrier()

    def anywhere(self, condition: Expr) -> Expr:
        """Whether it holds in any thread of the workgroup.

        Votes are numbered and take two places in turn, so none need be cleared or waited for.
        """
        k, ticket = self.k, self.k.let(self._ticket.get() + 1)
        self._ticket.set(ticket)
        with k.when(condition):
            self._votes[ticket & 1] = ticket
        k.barrier()
        return k.let(equal(self._votes[ticket & 1], ticket))


def _log2(k: Workgroup, power: Size) -> Expr:
    return k.small((power - 1).bit_length() if isinstance(power, int) else log2_up(power))
