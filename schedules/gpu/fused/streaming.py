"""Lines of any length. A workgroup walks one tile by tile, and keeps lines in scratch memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ....language.kernel import Reference
from ...builder.access import Mask
from ...builder.formula import UNITS, Formula, Size, ceil_div, clamp, least, most
from ...builder.kernel import Cells, Route
from ...builder.values import Expr, both, cast, const, itemsize, select, smaller
from ...forms.fold import Fold, State
from ...forms.levels import LONGEST_RUN
from ...forms.pointwise import every
from ...forms.prefix import Scan
from ...forms.stages import ReduceStage
from ...fused.evaluator import Line, Place, Read
from ...parameters import Parameters
from ..workgroup import MAX_TASKS, GpuDialect, Workgroup
from .lines import InDeviceMemory
from .recurrences import TeamProgram
from .team import PLANES, Team
from .teams import LINES, Teams, tile_words
from .tile import Tile

SCRATCH = 1 << 26
"""The bytes that all workgroups may keep lines in, unless one alone needs more."""


def route(dialect: GpuDialect, program: TeamProgram, p: Parameters) -> Route:
    machine = _Streaming(dialect, program, p)
    return Route("streaming", every([LINES > 0, *machine.conditions]), [machine.k])


class _Streaming(Teams):
    def __init__(self, dialect: GpuDialect, program: TeamProgram, p: Parameters) -> None:
        threads, items, waves = dialect.fit_threads(p["threads"]), p["items"], p["waves"]
        if program.summaries:  # few threads work in a solve, so many lines should be under way
            threads, items, waves = threads // 2, 5, 2 * waves
        words = sum(map(itemsize, tile_words(program)))
        room = (dialect.shared_bytes - 1024) // threads - 4 * PLANES
        while items * threads > LONGEST_RUN or items * words > room:
            items -= 2
        self._size = size = threads * items
        self._slots = program.slots(program.kept, str)
        self._pitch = program.longest + 1
        kept = sum(itemsize(dtype) for dtype, _ in {*self._slots.values()}) + 2 * words
        pieces = ceil_div(self._pitch, size) if program.is_piecewise else 1
        jobs, fitting = LINES * pieces, SCRATCH // (self._pitch * max(kept, 1))
        tasks = least(jobs, clamp(fitting, 1, UNITS * waves) if kept else MAX_TASKS)
        k = Workgroup(dialect, "streaming", tasks, threads)
        k.residents = 4 if program.summaries else 1
        team = Team(k, threads, 1, is_wide=True)
        super().__init__(team, program, items, in_rows=False)
        self._windows = 0
        self.conditions: list[Formula] = []
        with (
            self.counted(ceil_div(jobs, tasks)),
            k.loop(k.task, k.size(jobs), k.size(tasks)) as job,
        ):
            line, self._piece = k.split(job, k.size(pieces))
            self.begin(line)
            self.emit()
        self.conditions.append(team.steps.fit(dialect.max_iterations))

    loads_memory = True

    def _room(self, name: str, dtype: str) -> InDeviceMemory:
        k = self.k
        memory = k.temporary(name, dtype, k.tasks * self._pitch)
        return InDeviceMemory(k, memory, k.let(k.task * k.size(self._pitch)), const(1), None, True)

    def new_line(self, line: Reference) -> Line:
        dtype, number = self._slots[line]
        return self._room(f"kept_{dtype}_{number}", dtype)

    def settle(self, lines: Sequence[Line]) -> None:
        if any(isinstance(line, InDeviceMemory) and line.is_scratch for line in lines):
            self.k.device_barrier()

    @contextmanager
    def one_each(self, values: Sequence[Expr], targets: Sequence[Line]) -> Iterator[Sequence[Expr]]:
        self.settle(targets)
        with self.k.when(self.k.thread < 1):
            yield values
        self.settle(targets)

    def tiles(self, length: Size) -> Iterator[tuple[Expr, Expr]]:
        k, n = self.k, self.k.size(length)

        def from_place(first: Expr) -> tuple[Expr, Expr]:
            return first, k.let(cast("int32", smaller(n - smaller(first, n), self._size)))

        if self.program.is_piecewise:
            yield from_place(k.let(self._piece * self._size))
            return
        with self.counted(ceil_div(length, self._size)), k.loop(0, n, self._size) as first:
            yield from_place(first)

    def reduce(self, fold: Fold, length: Size, read: Read) -> State:
        state = Cells(self.k, fold.empty(self.k))
        for first, count in self.tiles(length):
            state.set(fold.merge(self.k, state.get(), self.reduce_tile(fold, first, count, read)))
        return state.get()

    def _tile(self, stage: ReduceStage) -> Tile:
        items = self.items
        return self.tile(stage.dtypes[0], self._size + 2 * items, const(items, "int32"), items)

    def scan(self, scan: Scan, length: Size, read: Read, target: Line) -> None:
        k, tile, (nothing,) = self.k, self._tile(scan.prefix), scan.prefix.identity(self.k)
        state = Cells(k, scan.empty(k))
        self.settle([target])
        for first, count in self.tiles(length):
            for place in self.places(first, const(self._size, "int32")):
                place = Place(place.index, mask=Mask(k.let(place.index < k.size(length))))
                term = place.or_else(scan.term(k, read(place)), nothing)
                tile.words[tile.origin + self.offset(place, first)] = term
            before, total = state.get(), tile.scan(scan.prefix, k.scalar("exclusive", "bool"))
            for place in self.places(first, count):
                prefix = tile.words[tile.origin + self.offset(place, first)]
                target.store(place, scan.output(k, before, prefix))
            state.set(scan.merge(k, before, scan.state_of(k, total)))
        self.settle([target])

    def slide(self, stage: ReduceStage, radius: Size, length: Size, term: Read) -> Read:
        """Tiles overlap by two radii. Two lines take turns, so a window can read the last one."""
        k, tile, (nothing,), n = (
            self.k,
            self._tile(stage),
            stage.identity(self.k),
            self.k.size(length),
        )
        self._windows += 1
        target = self._room(f"windows_{stage.dtypes[0]}_{self._windows % 2}", stage.dtypes[0])
        self.conditions.append(most(radius, 0) <= self._size * 3 // 8)
        own, reach = most(self._size - 2 * radius, 1), k.small(radius)
        self.settle([target])
        with self.counted(ceil_div(length, own)), k.loop(0, n, k.size(own)) as first:
            whole = (k.let(first - k.size(radius)), const(self._size, "int32"))
            for place in self.places(*whole):
                is_inside = k.let(both(place.index >= 0, place.index < n))
                found = term(Place(place.index, mask=Mask(is_inside)))
                tile.words[tile.origin + self.offset(place, whole[0])] = select(
                    is_inside, found, nothing
                )
            tile.slide(stage, radius)
            for place in self.places(*whole):
                offset = self.offset(place, whole[0])
                is_own = both(offset >= reach, offset < self._size - reach, place.index < n)
                target.store(
                    Place(place.index, mask=Mask(is_own)), tile.words[tile.origin + offset]
                )
        self.settle([target])
        return target.load
