"""What both GPU machines share: a team's passes over a tile, and its way to the operands."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

from ....language.kernel import Reference
from ...builder.access import Mask
from ...builder.formula import INNER, OUTER, Size
from ...builder.kernel import Buffer, Cells
from ...builder.values import Expr, cast, const, dtype_of, equal, larger, smaller
from ...forms.fold import Fold, Run, State, Visit
from ...forms.stages import Combiner
from ...fused.evaluator import Compute, Line, Pace, Place, Read
from ...fused.machine import Machine, line_strides
from ...fused.program import Program
from ...fused.stages import Stage
from ..workgroup import Workgroup
from .lines import InDeviceMemory, Words, word_for
from .recurrences import TeamProgram, in_order, in_partitions
from .team import Team
from .tile import Tile

LINES = OUTER * INNER
_GROUP = 4
_IN_ORDER, _LIGHT_IN_ORDER, _LIGHT_ROWS = (8, 1), (32, 4, 1), 8
"""How many steps of a recurrence are written out, so that their loads need not wait. The wait
weighs more in a step of few rows."""


def tile_words(program: Program) -> set[str]:
    """The kinds of word that its scans and windows work in."""
    staged = (x.form.term_type for x in program.stages if x.kind in ("scan", "window"))
    return set(map(word_for, staged))


class Teams(Machine):
    k: Workgroup
    program: TeamProgram

    def __init__(self, team: Team, program: TeamProgram, items: int, *, in_rows: bool) -> None:
        """With `in_rows`, the team is made of whole warps, and all lines are dense."""
        super().__init__(team.k, program)
        k = team.k
        self.team, self.items, self._in_rows = team, items, in_rows
        self._spacing_bits = const(5, "int32") if in_rows else team.size_bits
        self._spacing = const(32, "int32") if in_rows else k.small(team.size)
        self._tiles: dict[str, Buffer] = {}
        reductions = (stage.form for stage in program.stages if stage.kind == "reduce")
        if program.kinds & {"iterate", "rank"} or any(fold.has_guard for fold in reductions):
            team.open_votes()

    def begin(self, line: Expr, is_own: Expr | None = None) -> None:
        """Turn to one of all the lines. A team for which it is not its own stores nothing."""
        k, self._is_own = self.k, is_own
        self._outer, self._inner = (line, const(0))
        if not self._in_rows:
            self._outer, self._inner = k.divide_large(line, INNER, LINES)

    @abstractmethod
    def tiles(self, length: Size) -> Iterator[tuple[Expr, Expr]]:
        """Emit a loop over a line's tiles, giving the first place of each and its length."""

    @property
    @abstractmethod
    def loads_memory(self) -> bool:
        """Whether the passes of the stage at hand load from device memory."""

    @abstractmethod
    def settle(self, lines: Sequence[Line]) -> None:
        """Wait until all threads are done with those lines, if they share them."""

    def places(self, first: Expr, count: Expr, *, loads: bool | None = None) -> Iterator[Place]:
        """Emit loops over this thread's places in a tile.

        Comparisons cost a GPU twice what arithmetic does. So whole groups of places are taken or
        skipped together, and only the last few are masked. A pass that `loads` from device memory
        masks them all instead, so that no load waits for a branch.
        """
        k, spacing, size = self.k, self._spacing, _GROUP if self.items > 9 else _GROUP // 2
        loads = self.loads_memory if loads is None else loads
        groups, shift = (self.items - 1) // size - 1, self._spacing_bits
        own, room = self._share(count)
        count = k.let((room + spacing - 1) >> shift)
        whole = k.let(smaller(larger(count >> (size.bit_length() - 1), 0), groups))

        def place(start: Expr, nth: Expr, item: Expr, counts: Expr | None) -> Place:
            pace = Pace(start, k.let(cast("int64", nth)), cast("int64", spacing))
            index, mask = (
                start + pace.count * pace.spacing,
                None if counts is None else Mask(counts),
            )
            return Place(k.let(index), mask=mask, item=k.let(item), pace=pace)

        start = k.let(first + cast("int64", own))
        with self.counted(self.items + 2 * groups):
            with k.unrolled(groups) as group:
                is_whole = k.let(group < whole)
                with k.when(None if loads else is_whole), k.unrolled(size) as i:
                    item = group * size + i
                    yield place(start, item, item, is_whole if loads else None)
            rest = k.let(start + cast("int64", whole * size * spacing))
            left = k.let(count - whole * size)
            with k.unrolled(self.items - groups * size) as i:
                yield place(rest, i, groups * size + i, k.let(i < left))

    def _share(self, count: Expr) -> tuple[Expr, Expr]:
        """This thread's first place in a tile, and how far from there its places go.

        In rows a warp takes a stretch, so that a thread's loads lie a constant apart.
        """
        k, member = self.k, self.team.member
        if not self._in_rows:
            return member, k.let(count - member)
        stretch = k.let(((count + k.small(self.team.size - 1)) >> self.team.size_bits) << 5)
        begin, lane = k.let((member >> 5) * stretch), member & 31
        return k.let(begin + lane), k.let(smaller(count - begin, stretch) - lane)

    def offset(self, place: Place, first: Expr) -> Expr:
        """Within the tile that begins at `first`."""
        return self.k.let(cast("int32", place.index - first))

    def tile(self, dtype: str, cells: int, origin: Expr, gap: Size) -> Tile:
        word = word_for(dtype)
        if word not in self._tiles:
            self._tiles[word] = self.k.array(word, cells, "shared")
        return Tile(self.team, self.items, Words(self.k, self._tiles[word], dtype), origin, gap)

    def operand(self, name: str, dtype: str, length: Size, *, is_input: bool) -> Line:
        k, (outer, along, inner) = self.k, line_strides(name, length, is_input=is_input)
        start = self._outer * k.size(outer)
        if not self._in_rows:
            start += self._inner * k.size(inner)
        step = const(1) if self._in_rows else k.size(along)
        return InDeviceMemory(k, k.buffer(name, dtype), k.let(start), step, self._is_own)

    def store_value(self, target: Line, value: Expr) -> None:
        with self.k.when(equal(self.team.member, 0)):
            super().store_value(target, value)

    def fill(self, length: Size, targets: Sequence[Line], compute: Compute) -> None:
        """Stores to device memory come after all loads. No compiler would reorder them."""
        is_delayed = self.loads_memory and any(isinstance(each, InDeviceMemory) for each in targets)
        self.settle(targets)
        for first, count in self.tiles(length):
            waiting: dict[int, Words] = {}
            for place in self.places(first, count):
                for i, (target, value) in enumerate(zip(targets, compute(place), strict=True)):
                    if not is_delayed:
                        target.store(place, value)
                        continue
                    if i not in waiting:
                        waiting[i] = Words.local(self.k, dtype_of(value), self.items)
                    waiting[i][place.item] = value
            for place in self.places(first, count, loads=False) if is_delayed else ():
                for target, values in zip(targets, waiting.values(), strict=True):
                    target.store(place, values[place.item])
        self.settle(targets)

    def reduce_tile(self, fold: Fold, first: Expr, count: Expr, read: Read) -> State:
        """A tile is one run."""

        def walk(visit: Visit) -> None:
            for place in self.places(first, count):
                visit(read(place), self.offset(place, first), place.mask and place.mask.holds)

        team = self.team
        run = Run(walk, count, lambda at: first + at, merge=team.merge, anywhere=team.anywhere)
        return fold.reduce(self.k, run)

    def combine(self, combiners: Sequence[Combiner], length: Size, terms: Compute) -> list[Expr]:
        state = Cells(self.k, [each.identity(self.k)[0] for each in combiners])
        for first, count in self.tiles(length):
            for place in self.places(first, count):
                self.take_in(combiners, state, place, terms(place))
        return self.team.merge(combiners, state.get())

    def in_order(self, length: Size) -> Iterator[list[Place]]:
        loop = self.program.stages[self.at]
        is_light = loop.at - loop.row.inputs[0][0] <= _LIGHT_ROWS
        at_once = _LIGHT_IN_ORDER if is_light else _IN_ORDER
        return in_order(self.k, self.team.steps, const(0), self.k.size(length), length, at_once)

    def recur(self, loop: Stage, targets: Mapping[Reference, Line]) -> Cells:
        if loop.at not in self.program.summaries:
            return super().recur(loop, targets)
        self.settle([*targets.values()])
        last = in_partitions(self, loop, targets)
        self.settle([*targets.values()])
        return last

    def anywhere(self, condition: Expr) -> Expr:
        return self.team.anywhere(condition)

    def counted(self, steps: Size) -> AbstractContextManager[None]:
        return self.team.steps.loop(steps)
