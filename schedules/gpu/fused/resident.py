"""Lines that fit one tile. They stay in registers, or in shared memory if read at other places."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ....language.kernel import Reference
from ...builder.formula import (
    INNER,
    Formula,
    Size,
    ceil_div,
    choose,
    clamp,
    least,
    most,
    power_of_two,
)
from ...builder.kernel import Buffer, Route
from ...builder.values import Expr, cast, const, dtype_of, itemsize, smaller
from ...forms.fold import Fold, State
from ...forms.levels import LONGEST_RUN
from ...forms.pointwise import every
from ...forms.prefix import Scan
from ...forms.ranks import Selection
from ...forms.stages import ReduceStage
from ...fused.evaluator import Line, Place, Read
from ...fused.program import Program
from ...fused.stages import Stage
from ...fused.taps import Taps
from ...parameters import Parameters, Settings
from ...ranks.bisection import Bisection, KeyBisection, key_type
from ..workgroup import MAX_TASKS, GpuDialect, Workgroup
from .filters import FilterProgram, correlate
from .lines import InRegisters, InSharedMemory, Words, word_for
from .recurrences import TeamProgram
from .team import MAILBOX_TEAM, PLANES, Team
from .teams import LINES, Teams, tile_words
from .tile import Tile

_WARP = 32
_SECTOR = 8
"""So many threads of a short row fill the least that memory delivers."""
_LEAST_WINDOW_TEAM = 8
"""Each tile has a gap after it, so smaller teams would need too much shared memory."""
_MOST_WINDOW_ITEMS = 17
"""A window shorter than a thread's stretch costs a load for every two of its elements."""
_CODE, _FEWEST_UNROLLED = 4000, 9
"""Each item has its own code. More takes a compiler too long, above all an emulated device's."""
_REGISTERS = 72
"""For a thread's lines."""
_REGISTER_FILE = 1 << 16


class Shape(NamedTuple):
    threads: int
    items: int
    least_team: int
    guard: int
    registers: int
    """About how many a thread needs. Left to itself, a compiler has few loads under way at once."""

    @property
    def cells(self) -> int:
        """Of shared memory, for one line of each team. The last are spare, as a filter reads on."""
        teams = self.threads // self.least_team
        return self.threads * self.items + teams * (self.guard + 1) + self.guard + 2 * _WARP

    @property
    def capacity(self) -> int:
        """The longest line."""
        return min(self.threads * self.items - self.guard, LONGEST_RUN)

    def team_size(self, length: Size) -> Formula:
        needed = ceil_div(length + self.guard, self.items)
        coalescing = choose(INNER > 1, 1, least(length // 4, _SECTOR))
        return clamp(power_of_two(most(needed, coalescing)), self.least_team, self.threads)


def routes(dialect: GpuDialect, plain: TeamProgram, settings: Settings) -> list[Route]:
    found = []
    has_filters = any(stage.has_taps for stage in plain.stages)
    program, machine = (FilterProgram(plain), Filtering) if has_filters else (plain, _Resident)
    for regime, in_rows in (("resident rows", True), ("resident", False)):
        if shape := fitting(dialect, program, settings[regime], in_rows):
            longest = program.longest_pass
            k, serves = machine(dialect, program, shape, in_rows, longest, LINES).kernel()
            conditions = [longest <= shape.capacity, serves]
            if in_rows:
                conditions += [program.in_rows, longest > _WARP * shape.items // 4]
            found.append(Route(regime, every(conditions), [k]))
    return found


def _filters(program: Program) -> list[Stage]:
    return program.filters if isinstance(program, FilterProgram) else []


def _in_shared_memory(program: Program) -> dict[Reference, tuple[str, int]]:
    """Narrow lines may lie in the room of 64-bit ones, which are often needed only later."""
    lines = program.kept & program.addressed
    choices = (program.slots(lines, kind) for kind in (word_for, lambda _: "uint64"))
    return min(choices, key=lambda slots: sum(itemsize(word) for word, _ in {*slots.values()}))


def _is_held(program: Program, line: Reference) -> bool:
    """Whether to load an input before the passes that read it. Only a reduction's has no stores,
    which would keep its loads apart."""
    reductions = {stage.at for stage in program.stages if stage.kind == "reduce"}
    passes = {use.at for use in program.uses(line) if not use.detour}
    return program.is_read_again(line) or not passes <= reductions


def _in_registers(program: Program) -> set[Reference]:
    inputs = {x for x in program.inputs if x in program.lengths and _is_held(program, x)}
    return (inputs - program.kept) | (program.kept - program.addressed)


def fitting(
    dialect: GpuDialect, program: TeamProgram, p: Parameters, in_rows: bool
) -> Shape | None:
    """As near to the parameters as registers and shared memory allow."""
    has_windows, threads, items = "window" in program.kinds, p["threads"], p["items"]
    threads *= 1 + (in_rows and program.has_serial_steps)  # more lines for the warp that steps
    held = sum(
        itemsize(word) // 4
        for word, _ in {*program.slots(_in_registers(program), word_for).values()}
    )
    # Where shared memory limits the lines under way, more threads for each get through them sooner.
    is_crowded = dialect.is_short_of_shared and (tile_words(program) or _filters(program))
    items = min(items, _MOST_WINDOW_ITEMS) if has_windows or is_crowded else items
    longest = (
        _FEWEST_UNROLLED if dialect.warp == 1 else max(_CODE // program.cost, _FEWEST_UNROLLED)
    )
    # A solve waits on its own steps, so more lines at once gain more than spilt registers cost.
    fewest = _FEWEST_UNROLLED if program.summaries else 5
    while items > longest or (items > fewest and held * items > _REGISTERS):
        items, threads = items // 2 + 1, threads * 2
    tiles = tile_words(program) | {word_for(stage.row.dtype) for stage in _filters(program)}
    words = [*(word for word, _ in {*_in_shared_memory(program).values()}), *tiles]
    least_team = _WARP if in_rows else _LEAST_WINDOW_TEAM if has_windows else 1
    least_team = max(least_team, MAILBOX_TEAM if program.summaries else 1)
    threads = min(dialect.fit_threads(threads), max(p["threads"], 512))
    is_light = held <= 2 and "iterate" not in program.kinds and program.cost * items <= _CODE
    registers = 48 if program.has_serial_steps and not held else 64 if is_light else 128
    registers = min(registers, 96) if program.summaries else registers
    while threads >= _WARP:
        shape = Shape(threads, items, least_team, items * has_windows, registers)
        needed = shape.cells * sum(map(itemsize, words)) + 4 * PLANES * threads + 256
        if needed <= dialect.shared_bytes:
            return shape
        threads //= 2
    return None


class _Resident(Teams):
    def __init__(
        self,
        dialect: GpuDialect,
        program: TeamProgram,
        shape: Shape,
        in_rows: bool,
        longest: Size,
        count: Size,
    ) -> None:
        """For `count` lines, of which a team must hold the `longest`."""
        threads, items, _, guard, _ = self._shape = shape
        size = shape.team_size(longest)
        teams = threads // size
        pitch: Size = size * items + guard
        unit: Size = 1
        if not in_rows:  # where lines lie side by side, so do their threads
            is_across = INNER > 1
            unit, members = choose(is_across, teams, 1), most(_WARP // teams, 1)
            pitch = choose(is_across, _odd(ceil_div(pitch, members)) * members, pitch)
        if program.has_serial_steps:  # neighbouring threads step along neighbouring lines
            pitch = _odd(pitch) if in_rows else choose(is_across, pitch, _odd(pitch))
        name = "resident_rows" if in_rows else "resident"
        k = Workgroup(dialect, name, ceil_div(count, teams), threads)
        k.residents = max(_REGISTER_FILE // (threads * shape.registers), 1)
        team = Team(k, size, unit, is_wide=in_rows)
        super().__init__(team, program, items, in_rows=in_rows)
        self._teams, self._pitch, self._gap = k.small(teams), k.small(pitch), pitch - size * items
        self._origin = k.let(guard + team.number * self._pitch)
        self._slots, self._shared = _in_shared_memory(program), dict[tuple[str, int], Buffer]()
        # The teams beyond the last line repeat it, since all must come to every barrier.
        line, last = k.let(k.task * k.size(teams) + cast("int64", team.number)), k.size(count - 1)
        self.begin(k.let(smaller(line, last)), k.let(line <= last))

    def kernel(self) -> tuple[Workgroup, Formula]:
        """With whether the device allows as many workgroups and loop steps as it takes."""
        self.emit()
        k = self.k
        return k, (most(k.tasks, 0) <= MAX_TASKS) & self.team.steps.fit(k.dialect.max_iterations)

    def holds(self, line: Reference) -> bool:
        return line in self.program.kept or _is_held(self.program, line)

    @property
    def loads_memory(self) -> bool:
        program = self.program
        lines = (x for x in program.inputs if x in program.lengths and x not in program.kept)
        uses = ((x, use) for x in lines for use in program.uses(x) if use.at == self.at)
        return any(use.detour or not self.holds(x) for x, use in uses)

    def bring(self, given: Line, line: Reference) -> Line:
        """First to registers. Nothing waits for those loads, so they need no masks."""
        length = self.program.length(line)
        copy = InRegisters(Words.local(self.k, self.dtype_of(line), self.items))
        for place in self.places(const(0), self.k.small(length), loads=False):
            copy.store(place, given.load(place))
        return super().bring(copy, line) if line in self._slots else _Either(copy, given)

    def new_line(self, line: Reference) -> Line:
        k, dtype, slot = self.k, self.dtype_of(line), self._slots.get(line)
        if slot is None:
            return InRegisters(Words.local(k, dtype, self.items))
        if slot not in self._shared:
            self._shared[slot] = k.array(slot[0], self._shape.cells, "shared")
        return InSharedMemory(Words(k, self._shared[slot], dtype), lambda: self._origin)

    @contextmanager
    def one_each(self, values: Sequence[Expr], targets: Sequence[Line]) -> Iterator[Sequence[Expr]]:
        """The workgroup's first threads take a line each, so that they fill one warp."""
        k, team, own, theirs = self.k, self.team, self._origin, []
        k.barrier()
        for value in values:
            posts = team.posts([dtype_of(value)])
            with k.when(team.member < 1):
                posts[team.number] = [value]
            k.barrier()
            theirs += posts[k.thread]
            k.barrier()
        with k.when(k.thread < self._teams):
            self._origin = k.let(self._shape.guard + k.thread * self._pitch)
            yield theirs
        self._origin = own
        k.barrier()

    def tiles(self, length: Size) -> Iterator[tuple[Expr, Expr]]:
        yield const(0), self.k.small(length)

    def settle(self, lines: Sequence[Line]) -> None:
        if any(isinstance(line, InSharedMemory) for line in lines):
            self.k.barrier()

    def reduce(self, fold: Fold, length: Size, read: Read) -> State:
        return self.reduce_tile(fold, const(0), self.k.small(length), read)

    def bisection(self, form: Selection, length: Size, term: Read) -> Bisection:
        keys = InRegisters(Words.local(self.k, key_type(form.dtype), self.items))
        return KeyBisection(self, form, length, term, keys)

    def _staged(self, stage: ReduceStage, length: Size, term: Read) -> tuple[Tile, Read]:
        """A thread overwrites only the places that it alone has read since the last barrier."""
        tile = self.tile(stage.dtypes[0], self._shape.cells, self._origin, self._gap)
        staged, (nothing,) = InSharedMemory(tile.words, lambda: tile.origin), stage.identity(self.k)
        k, team = self.k, self.team
        if len({*self.program.lengths.values()}) > 1:  # lines of other lengths are dealt otherwise
            k.barrier()
        for place in self.places(const(0), k.small(length)):
            staged.store(place, term(place))
        beyond = (k.small(length) + team.member, k.small(team.size * self.items))
        with self.counted(self.items), k.loop(*beyond, k.small(team.size)) as index:
            tile.words[self._origin + index] = nothing
        return tile, staged.load

    def scan(self, scan: Scan, length: Size, read: Read, target: Line) -> None:
        k = self.k
        tile, prefix = self._staged(scan.prefix, length, lambda place: scan.term(k, read(place)))
        tile.scan(scan.prefix, k.scalar("exclusive", "bool"))
        self.fill(length, [target], lambda place: [scan.output(k, scan.empty(k), prefix(place))])

    def slide(self, stage: ReduceStage, radius: Size, length: Size, term: Read) -> Read:
        tile, windows = self._staged(stage, length, term)
        tile.slide(stage, radius)
        return windows


class Filtering(_Resident):
    """For lines with filters."""

    program: FilterProgram

    @property
    def loads_memory(self) -> bool:
        """Beside a filter, an iteration is most often a fit to the few places at a line's ends."""
        is_in_loop = any(first <= self.at <= loop.at for first, loop in self.program.loops.items())
        return super().loads_memory and not is_in_loop

    def _map(self, stage: Stage) -> None:
        k, program = self.k, self.program
        if not program.is_filter(stage):
            return super()._map(stage)
        (source, weights), tile = stage.row.inputs, self.filter_tile(stage)
        k.barrier()
        for part, start, length in program.parts(source):
            origin = k.let(tile.origin + k.small(start))
            staged = InSharedMemory(tile.words, lambda: origin)
            for place in self.staging(k.small(length), is_margin=program.is_margin(part, source)):
                staged.store(place, self.element(part, place))
        taps, count = Taps(k, stage), k.small(program.length(stage.result))
        correlate(tile, taps, const(0), count, lambda tap: self.element(weights, Place(tap)))
        return self._keep(stage.result, InSharedMemory(tile.words, lambda: tile.origin).load)

    def store_lines(self, outputs: Sequence[Reference], names: Sequence[str]) -> None:
        """A concatenation goes part by part, which spares each place the choice among them."""
        k, program = self.k, self.program
        parts = [*program.parts(outputs[0])]
        if len(outputs) > 1 or len(parts) < 2 or outputs[0] in self.lines or self.loads_memory:
            return super().store_lines(outputs, names)
        dtype, whole = self.dtype_of(outputs[0]), program.length(outputs[0])
        target = self.operand(names[0], dtype, whole, is_input=False)
        for part, start, length in parts:
            for place in self._each(k.small(length)):
                target.store(Place(k.let(place.index + k.size(start))), self.element(part, place))
        return None

    def filter_tile(self, stage: Stage) -> Tile:
        return self.tile(stage.row.dtype, self._shape.cells, self._origin, self._gap)

    def staging(self, count: Expr, *, is_margin: bool) -> Iterator[Place]:
        """Emit a loop over this thread's share of a part of a filter's operand."""
        return self._each(count) if is_margin else self.places(const(0), count)

    def _each(self, count: Expr) -> Iterator[Place]:
        """A plain loop over this thread's share of a line."""
        k, team = self.k, self.team
        with (
            self.counted(self.items),
            k.loop(team.member, count, k.small(team.size)) as i,
        ):
            yield Place(k.let(cast("int64", i)))


class _Either(NamedTuple):
    """An input, from its copy in registers at a pass's own place, and elsewhere from the cache."""

    copy: Line
    given: Line

    def load(self, place: Place) -> Expr:
        return (self.given if place.item is None else self.copy).load(place)

    def store(self, place: Place, value: Expr) -> None:
        raise TypeError("an input is not written")


def _odd(size: Size) -> Size:
    return size // 2 * 2 + 1
