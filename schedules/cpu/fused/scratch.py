"""What both CPU machines share: lines in a thread's scratch memory, and the work on those."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from ....language.kernel import Reference
from ...builder.access import Address
from ...builder.formula import INNER, OUTER, Size, most
from ...builder.instantiate import fold_lanes
from ...builder.kernel import Buffer, Cells
from ...builder.values import Expr, const, itemsize, lanes_of, ramp, splat
from ...forms.stages import Combiner, ReduceStage
from ...fused.evaluator import Compute, Line, Place, Read
from ...fused.machine import Machine
from ...fused.program import Program
from ...parameters import Parameters
from ..access import Access
from ..passes import Passes
from ..tasks import CpuDialect, Tasks


def lanes_for(dialect: CpuDialect, program: Program, p: Parameters) -> int:
    """Narrow types fill whole vectors only where no sum or index widens them."""
    lanes = min(dialect.lanes(dtype, p["unroll"]) for dtype in program.dtypes)
    return min(lanes, 64 if program.kinds & {"reduce", "scan", "rank", "recur", "iterate"} else 128)


def work(program: Program) -> Size:
    """What all the lines cost, in bytes of memory traffic that take as long."""
    passes = sum(stage.kind in ("reduce", "scan", "window") for stage in program.stages)
    passes += 8 * sum(stage.kind == "rank" for stage in program.stages)
    passes += 4 * len(program.loops) + len(program.kept) + 2
    return OUTER * INNER * program.longest * (passes * max(map(itemsize, program.dtypes)))


@dataclass(frozen=True)
class Memory:
    """A line whose places lie `width` elements apart, with that many lines side by side."""

    k: Tasks
    buffer: Buffer
    start: Expr
    width: int
    has_slack: bool = True
    """Whether a whole vector may be read and written from any place on."""
    ahead: int = 0

    def _at(self, place: Place) -> tuple[Access, Address]:
        index, step = place.index, place.step if self.width == 1 else 1
        if lanes_of(index) > 1:
            start = ramp(self.start, self.width) if self.width > 1 else self.start
            index = splat(start, place.lanes) + index * splat(const(self.width), place.lanes)
        else:
            index = self.start + index * self.width
        is_free = self.has_slack and step == 1
        access = Access(self.k, place.lanes, None if is_free else place.mask, self.ahead)
        return access, Address(self.k.let(index), step)

    def load(self, place: Place) -> Expr:
        access, address = self._at(place)
        return access.load(self.buffer, address)

    def store(self, place: Place, value: Expr) -> None:
        access, address = self._at(place)
        access.store(self.buffer, address, value)


class InScratch(Machine):
    k: Tasks

    def __init__(self, k: Tasks, program: Program) -> None:
        super().__init__(k, program)
        self._slots = program.slots(filter(self.holds, program.kept | {*program.inputs}), str)
        self._windows = 0

    def kernel(self) -> Tasks:
        self.emit()
        return self.k

    @abstractmethod
    def sweep(self, first: Expr, count: Expr) -> Iterator[Place]:
        """Emit a loop over so many places."""

    def room(self, name: str, dtype: str) -> Memory:
        """For the longest line."""
        scratch = self.k.scratch(name, dtype, self.capacity(self.longest_held))
        return Memory(self.k, scratch.memory, scratch.start, self.lanes)

    @property
    def longest_held(self) -> Size:
        """Of the lines that lie whole in scratch memory."""
        return self.program.longest_of(self.program.whole_lines)

    def capacity(self, places: Size) -> Size:
        """The slack also keeps a thread's lines from all meeting in one set of the cache."""
        return places * self.lanes + 3 * max(self.sweep_lanes, 64)

    def new_line(self, line: Reference) -> Memory:
        dtype, number = self._slots[line]
        return self.room(f"kept_{dtype}_{number}", dtype)

    def span(self, length: Size) -> tuple[Expr, Expr]:
        """The task's first place of a line, and how many it has."""
        return const(0), self.k.size(length)

    def fill(self, length: Size, targets: Sequence[Line], compute: Compute) -> None:
        for place in self.sweep(*self.span(length)):
            for target, value in zip(targets, compute(place), strict=True):
                target.store(place, value)

    def combine(self, combiners: Sequence[Combiner], length: Size, terms: Compute) -> list[Expr]:
        k = self.k
        state = Cells(k, [each.identity(k, self.sweep_lanes)[0] for each in combiners])
        for place in self.sweep(const(0), k.size(length)):
            self.take_in(combiners, state, place, terms(place))
        pairs = zip(combiners, state.get(), strict=True)
        return [fold_lanes(k, vector, partial(x.join, k), self.lanes) for x, vector in pairs]

    def slide(self, stage: ReduceStage, radius: Size, length: Size, term: Read) -> Read:
        """Two tiles take turns, so that one window can read the last one's results."""
        k, lanes, (dtype,), self._windows = (
            self.k,
            self.sweep_lanes,
            stage.dtypes,
            self._windows + 1,
        )
        windows = (x for x in self.program.stages if x.kind == "window")
        capacity = self.capacity(
            self.longest_held + 2 * most(0, *map(self.program.radius, windows))
        )
        tile = k.scratch(f"tile_{dtype}_{self._windows % 2}", dtype, capacity)
        margin, inside = k.size(radius * self.lanes), k.size(length * self.lanes)

        def pad(first: Expr) -> None:
            with k.loop(first, first + margin, lanes) as slot:
                tile[slot] = stage.identity(k, lanes)[0]

        pad(const(0))
        padded = Memory(k, tile.memory, k.let(tile.start + margin), self.lanes)
        self.fill(length, [padded], lambda place: [term(place)])
        pad(k.let(margin + inside))
        passes = Passes(k, tile, capacity, k.size(radius), const(self.lanes), lanes)
        read = passes.slide(stage, k.let(inside + 2 * margin))
        return lambda place: read(k.let(place.index * self.lanes), lanes)

    def in_order(self, length: Size) -> Iterator[list[Place]]:
        with self.k.loop(0, self.k.size(length)) as index:
            yield [Place(index, 0, self.lanes)]
