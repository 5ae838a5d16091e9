"""A lane for each of a task's lines. They are copied side by side into scratch memory, and back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ....language.kernel import Reference
from ...builder.formula import INNER, OUTER, Size, ceil_div, choose
from ...builder.kernel import Buffer, Cell, Cells
from ...builder.values import Expr, both, const, equal, select, shuffle, smaller, splat
from ...forms.fold import DEPTH
from ...forms.prefix import Scan
from ...fused.evaluator import Line, Place, Read
from ...fused.machine import line_strides
from ...parameters import Parameters
from ..tasks import CpuDialect, Tasks
from .keeping import CpuProgram
from .scratch import Memory, lanes_for, work
from .tiles import Tiled

TASKS_AHEAD = 2
"""Whose columns to prefetch. The next task's are too near, since they share cache lines."""
_SQUARE = 8
"""The side of the blocks that are turned over in registers."""


@dataclass(frozen=True)
class _Operand:
    """The task's lines of an input or output. Lanes beyond the last line repeat it."""

    k: Tasks
    buffer: Buffer
    start: Expr
    along: Expr
    across: Expr
    count: Expr
    """How many lanes have a line of their own."""
    lanes: int

    def _is_whole(self, step: Expr) -> Expr:
        return both(equal(step, 1), equal(self.count, self.lanes))

    def load(self, place: Place) -> Expr:
        k, staged = self.k, self.k.array(self.buffer.dtype, self.lanes)
        first = k.let(self.start + place.index * self.along)
        value = Cell(k, splat(self.buffer[first], self.lanes))
        with k.when(self._is_whole(self.across)):
            value.set(self.buffer.load(first, self.lanes))
            k.prefetch(self.buffer, first + 8 * self.along, self.lanes, 1)
            # Short columns end before that helps, so ask for those of a later task too.
            k.prefetch_far(self.buffer, first + TASKS_AHEAD * self.lanes, self.lanes)
        with k.otherwise(), k.when(self.across != 0):
            with k.loop(0, const(self.lanes)) as lane:
                staged[lane] = self.buffer[first + smaller(lane, self.count - 1) * self.across]
            value.set(staged.load(0, self.lanes))
        return value.get()

    def store(self, place: Place, value: Expr) -> None:
        k, staged = self.k, self.k.array(self.buffer.dtype, self.lanes)
        first = k.let(self.start + place.index * self.along)
        with k.when(self._is_whole(self.across)):
            self.buffer[first] = splat(value, self.lanes)
        with k.otherwise():
            staged[0] = splat(value, self.lanes)
            with k.loop(0, self.count) as lane:
                self.buffer[first + lane * self.across] = staged[lane]

    def copy(self, scratch: Memory, length: Expr, *, is_input: bool) -> None:
        """Between here and scratch. Rows are turned over in registers, in square blocks."""
        k, side = self.k, min(_SQUARE, self.lanes)
        whole = k.let(select(self._is_whole(self.along), length & -side, 0))
        with k.loop(0, const(self.lanes), side) as lane, k.loop(0, whole, side) as index:
            here = [self.start + (lane + i) * self.across + index for i in range(side)]
            there = [scratch.start + (index + i) * self.lanes + lane for i in range(side)]
            ends = [(self.buffer, here), (scratch.buffer, there)]
            (source, reads), (target, writes) = ends if is_input else ends[::-1]
            turned = _transposed(k, [source.load(at, side) for at in reads])
            for at, vector in zip(writes, turned, strict=True):
                target[at] = vector
        with k.loop(whole, length) as index:
            place = Place(index, 0, self.lanes)
            ends_of_line: list[Line] = [self, scratch] if is_input else [scratch, self]
            ends_of_line[1].store(place, ends_of_line[0].load(place))


def _transposed(k: Tasks, rows: Sequence[Expr]) -> Sequence[Expr]:
    """Each round riffles the first half of the rows with the second."""
    side, half = len(rows), len(rows) // 2
    riffles = [[at + i // 2 + i % 2 * side for i in range(side)] for at in (0, half)]
    for _ in range(half.bit_length()):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [k.let(shuffle(pair, lanes)) for pair in pairs for lanes in riffles]
    return rows


class SideBySide(Tiled):
    """A machine with a lane for each line."""

    def sweep(self, first: Expr, count: Expr) -> Iterator[Place]:
        with self.k.loop(first, first + count) as index:
            yield Place(index, 0, self.lanes)

    def scan(self, scan: Scan, length: Size, read: Read, target: Line) -> None:
        k, n, state = self.k, self.k.size(length), Cells(self.k, scan.empty(self.k, self.lanes))
        with k.loop(0, n, DEPTH) as first:
            before, carry = state.get(), Cell(k, scan.prefix.identity(k, self.lanes)[0])
            for place in self.sweep(first, k.let(smaller(n - first, DEPTH))):
                old = carry.get()
                new = scan.prefix.join(k, old, scan.term(k, read(place)))
                own = k.let(select(k.scalar("exclusive", "bool"), old, new))
                target.store(place, scan.output(k, before, own))
                carry.set(new)
            state.set(scan.merge(k, before, scan.state_of(k, carry.get())))


class Interleaved(SideBySide):
    """Its lanes lie along the inner lines, or along the outer ones if those are many more."""

    def __init__(self, dialect: CpuDialect, program: CpuProgram, p: Parameters) -> None:
        lanes = self.lanes = self.sweep_lanes = lanes_for(dialect, program, p)
        self._is_inner = (lanes <= INNER) | (OUTER <= INNER)
        side_by_side, others = self._by_role(OUTER, INNER)
        groups = ceil_div(side_by_side, lanes)
        k = Tasks(dialect, "interleaved", others * groups, work(program), lanes)
        super().__init__(k, program)
        self._other, group = k.divide(k.task, groups)
        self._first = k.let(group * lanes)
        self._count = k.let(smaller(k.size(side_by_side) - self._first, lanes))

    def _by_role(self, outer: Size, inner: Size) -> tuple[Size, Size]:
        return choose(self._is_inner, inner, outer), choose(self._is_inner, outer, inner)

    @property
    def longest_held(self) -> Size:
        return self.program.longest

    def holds(self, line: Reference) -> bool:
        return line in self.program.lengths

    def operand(self, name: str, dtype: str, length: Size, *, is_input: bool) -> _Operand:
        k, (outer, along, inner) = self.k, line_strides(name, length, is_input=is_input)
        across, apart = map(k.size, self._by_role(outer, inner))
        start = k.let(self._other * apart + self._first * across)
        buffer = k.buffer(name, dtype)
        return _Operand(k, buffer, start, k.size(along), across, self._count, self.lanes)

    def bring(self, given: Line, line: Reference) -> Line:
        assert isinstance(given, _Operand)
        scratch = self.new_line(line)
        given.copy(scratch, self.k.size(self.program.length(line)), is_input=True)
        return scratch

    def store_lines(self, outputs: Sequence[Reference], names: Sequence[str]) -> None:
        length = self.program.length(outputs[0])
        for output, name in zip(outputs, names, strict=True):
            dtype, scratch = self.dtype_of(output), self.lines.get(output)
            if not isinstance(scratch, Memory):
                scratch = self.room(f"leaving_{dtype}", dtype)
                self.write(output, scratch, const(0), self.k.size(length))
            target = self.operand(name, dtype, length, is_input=False)
            target.copy(scratch, self.k.size(length), is_input=False)
