"""Reductions on a GPU. A thread's run is the elements that it has in flight at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from tvm import te

from ..builder.formula import (
    BATCH,
    INNER,
    OUTER,
    UNITS,
    Formula,
    N,
    Size,
    ceil_div,
    choose,
    clamp,
    gcd,
    least,
    log2_up,
    most,
    power_of_two,
)
from ..builder.kernel import Cells, Route
from ..builder.strides import SUBENTRIES
from ..builder.values import (
    Expr,
    both,
    cast,
    const,
    div,
    dtype_of,
    equal,
    itemsize,
    mod,
    select,
    smaller,
)
from ..forms.fold import DEPTH, Fold, Parts, Run, State, Visit
from ..forms.stages import sources
from ..parameters import Parameters, Settings
from .staged_rows import StagedRows
from .vectors import QUAD, Vectors, is_aligned, vector_width
from .workgroup import MAX_STEPS, GpuDialect, StateWords, Workgroup

SHORT = 4


def routes(dialect: GpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    fold = Fold(outputs)

    def by_rows(regime: str, when: Size, *, is_layered: bool = False) -> Route:
        tile = RowTile(dialect, fold, settings[regime], is_layered=is_layered)
        parts = tile.parts()
        return Route(regime, when, [rows(tile, parts), _merge(dialect, fold, parts)])

    def by_columns(regime: str, when: Callable[[ColumnTile], Size]) -> Route:
        tile = ColumnTile(dialect, fold, settings[regime])
        parts = tile.parts()
        return Route(regime, when(tile), [columns(tile, parts), _merge(dialect, fold, parts)])

    are_rows = INNER.equals(1) & fold.strides.has_whole_slices
    are_dense = are_rows & BATCH.equals(1) & fold.strides.has_whole_entries
    is_short = are_dense & (N <= SHORT) & (N > 0)
    is_ragged = are_dense & (N <= DEPTH) & (N % (16 // fold.itemsize) > 0)
    few_terms = (BATCH * N <= 64) & (INNER < 32) & (INNER > 1)
    found = []
    if fold.itemsize < 4:
        is_quad = is_short & N.equals(QUAD) & is_aligned("x", fold.dtype, QUAD)
        found.append(Route("quads", is_quad, [_quads(dialect, fold, settings["quads"])]))
    found += [
        Route("short", is_short, [_short(dialect, fold, settings["short"])]),
        Route(
            "direct",
            (BATCH * N).equals(0) | few_terms,
            [_direct(dialect, fold, settings["direct"])],
        ),
        Route("staged rows", is_ragged, [_staged(dialect, fold, settings["staged rows"])]),
        by_rows("batched rows", are_rows & (BATCH > 1), is_layered=True),
        by_rows("whole", are_rows & (OUTER < UNITS * 4)),
        by_rows("rows", are_rows),
        by_rows("stepped rows", INNER.equals(1), is_layered=True),
        by_columns("channels", lambda tile: (INNER <= 16) & tile.aligned),
        by_columns("columns", lambda tile: tile.aligned),
        by_columns("unaligned", lambda tile: 1),
    ]
    return [replace(route, when=SUBENTRIES.equals(1) & route.when) for route in found]


def _shortest_part(fold: Fold) -> int:
    """With it, the parts' states stay within a thirty-second of the input's size."""
    return 32 * fold.state_bytes // fold.itemsize


def _resident_threads(fold: Fold) -> int:
    """NVRTC spaces loads out to save registers, unless it is told that it may use more.

    With several sums, a fold may need more than this leaves. 64-bit elements gain nothing.
    """
    sums = [stage for stages in fold.passes for stage in stages if not stage.is_idempotent]
    return 768 if len(sums) <= 1 and fold.itemsize in (2, 4) else 0


def _deliver(k: Workgroup, fold: Fold, parts: Parts, state: State, *at: Expr) -> None:
    """Finish a slice's state, or leave it for the next launch if the slice has more parts."""
    outer, part, column = (cast("int64", index) for index in at)
    inner, count = k.size(INNER), k.size(parts.count)
    kept = choose(parts.count > 1, parts.slots, 0)
    with k.when(count > 1):
        partial = StateWords.partial(k, fold.dtypes, parts.slots, kept)
        partial[(outer * count + part) * inner + column] = state
    if fold.has_results:
        with k.otherwise():
            fold.finish(k, state, k.let(outer * inner + column))


def _reduce_registers(
    k: Workgroup,
    fold: Fold,
    groups: Sequence[Callable[[], Sequence[Expr]]],
    valid: Expr | None,
    position: Callable[[Expr], Expr],
    width: int = 1,
) -> State:
    """The state of loaded groups of `width` elements. Any after the first `valid` repeat the
    last valid one, which an idempotent combiner may as well see again."""
    limit = None if fold.is_idempotent else valid

    def walk(visit: Visit) -> None:
        for g, group in enumerate(groups):
            with k.when(limit > g if g and limit is not None else None):
                for lane, value in enumerate(group()):
                    visit(value, g * width + lane, None)

    count = const(len(groups), "int32") if valid is None else smaller(valid, len(groups))
    run = Run(walk, count * width, position)
    return _select_packed(k, fold, run) if _packs(fold) else fold.reduce(k, run)


def _packs(fold: Fold) -> bool:
    """Whether it looks for the first minimum or maximum of narrow integers."""
    extreme = fold.passes[0][0]
    is_narrow = (extreme.is_min or extreme.is_max) and itemsize(extreme.dtypes[0]) <= 2
    return fold.finds_first_extreme and is_narrow


def _select_packed(k: Workgroup, fold: Fold, run: Run) -> State:
    """A narrow integer shares a word with its offset, so one pass finds both."""
    (extreme,), (place,) = fold.passes
    flip = 0xFF if extreme.is_max else 0  # ties go to the earlier
    keys = []

    def visit(value: Expr, offset: Expr | int, mask: Expr | None) -> None:
        (term,) = sources(k, [extreme], {fold.x: value})
        keys.append(k.let(cast("int32", term) * 256 + (offset ^ flip)))

    run.walk(visit)
    best = extreme.join(k, *keys)
    found = {extreme: best >> 8, place: (best & 0xFF) ^ flip}
    return fold.lift(k, run, {s.tensor: k.let(cast(s.dtypes[0], x)) for s, x in found.items()})


def _holding(values: Sequence[Expr]) -> list[Callable[[], Sequence[Expr]]]:
    return [lambda value=value: [value] for value in values]  # type: ignore[misc]


class RowTile:
    """How a workgroup's threads cover its rows. A span of them shares a part of a row.

    Where the rows are too few to occupy the others, `layers` spans take turns at batch entries.
    That makes a sum of rows up to 9% slower, so those with no batch have a kernel without it.
    """

    def __init__(
        self, dialect: GpuDialect, fold: Fold, p: Parameters, *, is_layered: bool = False
    ) -> None:
        self.dialect, self.fold, self.p, self.is_layered = dialect, fold, p, is_layered
        self.threads = dialect.fit_threads(p["threads"])
        self.vector = vector_width(p["vector"], fold.dtype)
        self.unroll = min(p["unroll"], DEPTH // self.vector)
        spans = choose(BATCH > 1, self.threads // self.span(N), 1)
        self._rows_of_a_batch = least(spans, power_of_two(OUTER))
        layers = least(spans // self._rows_of_a_batch, power_of_two(BATCH))
        self.layers: Size = layers if is_layered else 1

    def span(self, length: Size) -> Formula:
        """How many threads share so many elements."""
        depth = choose(OUTER < UNITS * 4, 1, self.p["depth"])
        wanted = power_of_two(ceil_div(length, self.vector * self.unroll * depth))
        return clamp(wanted, least(power_of_two(ceil_div(N, self.vector)), 2), self.threads)

    def parts(self) -> Parts:
        step, together = self.threads * self.unroll * self.vector, self._rows_of_a_batch
        wanted = ceil_div(BATCH * N, ceil_div(UNITS * self.p["waves"], ceil_div(OUTER, together)))
        floor = most(2 * step // together, _shortest_part(self.fold))
        is_small = 8 * step >= together * BATCH * N
        length = choose(is_small, 8 * step, clamp(wanted, floor, MAX_STEPS * step))
        return Parts.about(length, step, MAX_STEPS * self.layers)

    def resident_threads(self) -> int:
        """A batch's rows may be a few elements long, and then gain more from many threads."""
        return 0 if self.is_layered and self.vector > 1 else _resident_threads(self.fold)


def rows(tile: RowTile, parts: Parts) -> Workgroup:
    """Reads whole aligned vectors at any alignment, or single elements at any step."""
    fold, width, unroll = tile.fold, tile.vector, tile.unroll
    span_size = tile.span(least(N, parts.chunk))
    team = span_size * tile.layers if tile.is_layered else span_size
    tasks = ceil_div(OUTER, tile.threads // team) * parts.count
    if not fold.has_results:
        tasks = choose(parts.count > 1, tasks, 0)
    k = Workgroup(tile.dialect, "rows", tasks, tile.threads, width)
    k.residents = tile.resident_threads() // tile.threads
    vectors, x = Vectors(k, "x", fold.dtype, width), k.buffer("x", fold.dtype)
    span, outer, shift = k.small(span_size), k.size(OUTER), log2_up(span_size)
    block, part = k.divide(k.task, parts.count)
    member, seat = k.divide(k.thread, team)
    lane = k.let(seat & (span - 1)) if tile.is_layered else seat
    row = k.let(cast("int64", block) * k.size(tile.threads // team) + member)
    first_entry, last_entry, begin, count = parts.bounds(k, part)
    state, step = Cells(k, fold.empty(k)), k.size(fold.strides.position) if width == 1 else 1
    last_entry = select(row < outer, last_entry, 0)
    own_entry = first_entry + k.let(seat >> k.small(shift)) if tile.is_layered else first_entry
    with k.loop(own_entry, last_entry, k.small(tile.layers) if tile.is_layered else 1) as entry:
        first, origin = fold.strides.start(k, entry, row, begin), k.let(entry * k.size(N) + begin)
        cover = vectors.cover(first, k.let(cast("int32", count)))
        with k.loop(lane, cover.vectors, span * unroll) as at:
            # Loads past the end repeat the last vector, so that none waits behind a branch.
            places = [smaller(at + u * span, cover.vectors - 1) for u in range(unroll)]
            packed = [vectors.fetch(cover.base + place * step) for place in places]
            valid = k.let((cover.vectors - at + span - 1) >> k.small(shift))

            def position(offset: Expr) -> Expr:
                u, v = k.split(cast("int32", offset), width)
                return origin + (cover.head + (at + u * span) * width + v)

            groups = [lambda each=each: vectors.unpack(each) for each in packed]
            found = _reduce_registers(k, fold, groups, valid, position, width)
            state.set(fold.merge(k, state.get(), found))
        if width > 1:
            with k.loop(lane, cover.loose, span) as i:
                place = k.let(cover.loose_place(i))
                state.set(
                    fold.merge(k, state.get(), fold.single(k, x[first + place], origin + place))
                )
    k.merge_span(state, team, fold.merge)
    with k.when(both(equal(seat, 0), row < outer)):
        _deliver(k, fold, parts, state.get(), row, part, const(0))
    return k


def _short(dialect: GpuDialect, fold: Fold, p: Parameters) -> Workgroup:
    """A thread takes several whole rows, a workgroup's width apart, so that stores coalesce."""
    threads, unroll = dialect.fit_threads(p["threads"]), p["unroll"]
    k = Workgroup(dialect, "short", ceil_div(OUTER, threads * unroll), threads)
    x, n = k.buffer("x", fold.dtype), k.small(N)
    first, left, places = k.deal(OUTER, unroll)
    base = k.let(first * k.size(N))
    steps = [k.let(smaller(n - 1, j)) for j in range(SHORT)]
    starts = [k.let(smaller(place, left - 1) * n) for place in places]
    loaded = [[x[base + (start + step)] for step in steps] for start in starts]
    for place, values in zip(places, loaded, strict=True):
        state = _reduce_registers(k, fold, _holding(values), n, lambda offset: offset)
        with k.when(place < left):
            fold.finish(k, state, k.let(first + place))
    return k


def _quads(dialect: GpuDialect, fold: Fold, p: Parameters) -> Workgroup:
    """The same for narrow rows that are each one aligned vector."""
    threads, unroll = dialect.fit_threads(p["threads"]), p["unroll"]
    k = Workgroup(dialect, "quads", ceil_div(OUTER, threads * unroll), threads, QUAD)
    x, (first, left, places) = Vectors(k, "x", fold.dtype, QUAD), k.deal(OUTER, unroll)
    loaded = [x.fetch(first + smaller(place, left - 1)) for place in places]
    for place, row in zip(places, loaded, strict=True):
        state = _reduce_registers(k, fold, _holding(x.unpack(row)), None, lambda offset: offset)
        with k.when(place < left):
            fold.finish(k, state, k.let(first + place), length=QUAD)
    return k


def _staged(dialect: GpuDialect, fold: Fold, p: Parameters) -> Workgroup:
    """For rows of one run, of which too much would lie outside whole vectors."""
    rows = StagedRows(dialect, p, [fold.dtype], N)
    k, elements = rows.k, rows.words(fold.dtype)
    rows.load(fold.dtype, elements, lambda value: value)
    n, whole = k.small(N), k.small(N // QUAD * QUAD)
    with rows.each() as (row, first):

        def walk(visit: Visit) -> None:
            for begin, end, count in ((0, whole, QUAD), (whole, n, 1)):
                with k.loop(begin, end, count) as j:
                    for i in range(count):
                        visit(elements[first + j + i][0], j + i, None)

        fold.finish(k, fold.reduce(k, Run(walk, n, lambda offset: offset)), row)
    return k


def _direct(dialect: GpuDialect, fold: Fold, p: Parameters) -> Workgroup:
    """A thread for each slice: for slices of a few terms, or none."""
    threads = dialect.fit_threads(p["threads"])
    k = Workgroup(dialect, "direct", ceil_div(OUTER * INNER, threads), threads)
    x, n, strides = k.buffer("x", fold.dtype), k.small(N), fold.strides
    index = k.let(k.task * threads + k.thread)
    with k.when(index < k.size(OUTER * INNER)):
        outer, column = k.divide_large(index, INNER, OUTER * INNER)
        state = Cells(k, fold.empty(k))
        with k.loop(0, k.size(choose(N > 0, BATCH, 0))) as entry:
            first = strides.start(k, entry, outer, const(0))
            first = k.let(first + column * k.size(strides.column))

            def walk(visit: Visit) -> None:
                with k.loop(0, n) as j:
                    visit(x[first + j * k.size(strides.position)], j, None)

            run = Run(walk, n, lambda j: entry * k.size(N) + j)
            state.set(fold.merge(k, state.get(), fold.reduce(k, run)))
        fold.finish(k, state.get(), index)
    return k


class ColumnTile:
    """How a workgroup's lanes cover `height` neighbouring rows of `width` columns.

    A tile as wide as the array is contiguous, so a vector may straddle rows: that is how three
    channels are read four or sixteen at a time.
    """

    def __init__(self, dialect: GpuDialect, fold: Fold, p: Parameters) -> None:
        self.dialect, self.fold, self.p = dialect, fold, p
        vector = self.vector = vector_width(p["vector"], fold.dtype)
        self.threads = dialect.fit_threads(p["threads"], vector * fold.state_bytes)
        lanes = self.threads * vector
        narrowest = min(p["width"] * vector, lanes)
        tall = power_of_two(ceil_div(N, 4 * p["unroll"]))
        self.width = least(INNER, most(narrowest, lanes // tall))
        period = vector // gcd(self.width, vector)
        self.height = lanes // self.width // period * period
        self.strips = ceil_div(INNER, self.width)
        strides = fold.strides

        def keeps_alignment(length: Formula, stride: Size) -> Formula:
            return length.equals(1) | gcd(stride, vector).equals(vector)

        straddles = INNER.equals(self.width) & (self.height > 0) & strides.has_whole_slices
        has_whole_vectors = INNER.divisible(vector) & keeps_alignment(N, strides.position)
        self.aligned = (
            is_aligned("x", fold.dtype, vector)
            & keeps_alignment(BATCH, strides.entry)
            & keeps_alignment(OUTER, strides.outer)
            & ((has_whole_vectors & strides.has_adjacent_columns) | straddles)
        )

    def parts(self) -> Parts:
        step = self.height * self.p["unroll"]
        wanted = ceil_div(BATCH * N, ceil_div(UNITS * self.p["waves"], OUTER * self.strips))
        floor = most(2 * step, _shortest_part(self.fold))
        return Parts.about(most(least(wanted, MAX_STEPS * step), floor), self.height, MAX_STEPS)

    def resident_threads(self) -> int:
        """For bytes, the best number depends on the work that each takes."""
        fold = self.fold
        if fold.itemsize > 1:
            return _resident_threads(fold)
        sums = [stage for stage in fold.passes[0] if not stage.is_idempotent]
        if len(sums) > 1:
            return 1024
        if self.p["unroll"] * self.vector > 32:
            return 0
        adds_elements = any(
            dtype_of(getattr(x.sources[0], "value", x.sources[0])) != "bool" for x in sums
        )
        return 1280 if adds_elements or _packs(fold) else 1536


def columns(tile: ColumnTile, parts: Parts) -> Workgroup:
    """Each lane reduces its place in the tile as the tile moves down; then the rows merge."""
    fold, vector, unroll = tile.fold, tile.vector, tile.p["unroll"]
    tasks = OUTER * parts.count * tile.strips
    if not fold.has_results:
        tasks = choose(parts.count > 1, tasks, 0)
    k = Workgroup(tile.dialect, "columns", tasks, tile.threads, vector)
    k.residents = tile.resident_threads() // tile.threads
    vectors, x = Vectors(k, "x", fold.dtype, vector), k.buffer("x", fold.dtype)
    width, height, inner = k.small(tile.width), k.small(tile.height), k.size(INNER)
    rest, strip = k.divide(k.task, tile.strips)
    outer, part = k.divide(rest, parts.count)
    first_entry, last_entry, begin, count = parts.bounds(k, part)
    steps, spare_rows = k.divide(count, tile.height)
    left = k.let(cast("int64", strip) * width)
    live_width = k.let(cast("int32", smaller(inner - left, width)))

    def start(entry: Expr, row: Expr, column: Expr) -> Expr:
        step = k.size(fold.strides.column) if vector == 1 else 1
        return k.let(fold.strides.start(k, entry, outer, begin + row) + (left + column) * step)

    slot = k.let(k.thread * vector)
    row, column = k.divide(slot, tile.width)
    states = [Cells(k, fold.empty(k)) for _ in range(vector)]
    lane_rows = [k.divide(slot + v, tile.width)[0] for v in range(vector)]
    with k.when(both(row < height, column < live_width)), k.loop(first_entry, last_entry) as entry:
        base = k.let(div(start(entry, row, column), vector))
        stride = k.size(tile.height * fold.strides.position // vector)
        origin = k.let(entry * k.size(N) + begin)

        def take(at: Expr, valid: Expr | None) -> None:
            places = [at + (u if valid is None else smaller(valid - 1, u)) for u in range(unroll)]
            packed = [vectors.fetch(base + place * stride) for place in places]
            loaded = [vectors.unpack(each) for each in packed]
            for v, state in enumerate(states):

                def position(u: Expr, v: int = v) -> Expr:
                    return origin + ((at + cast("int32", u)) * height + lane_rows[v])

                terms = _holding([values[v] for values in loaded])
                found = _reduce_registers(k, fold, terms, valid, position)
                state.set(fold.merge(k, state.get(), found))

        # Bytes are limited by instructions, so their whole runs get a loop without tests.
        whole = k.let(steps & -unroll) if fold.itemsize == 1 else 0
        if fold.itemsize == 1:
            with k.loop(0, whole, unroll) as at:
                take(at, None)
        with k.loop(whole, steps, unroll) as at:
            take(at, k.let(steps - at))
    shared = StateWords.shared(k, fold.dtypes, tile.threads * vector)
    for v, state in enumerate(states):
        shared[slot + v] = state.get()
    k.barrier()
    with k.loop(k.thread, spare_rows * width, tile.threads) as spare:
        row, column = k.let(steps * height + div(spare, width)), k.let(mod(spare, width))
        with k.when(column < live_width), k.loop(first_entry, last_entry) as entry:
            place = entry * k.size(N) + begin + row
            last = fold.single(k, x[start(entry, row, column)], place)
            shared[spare] = fold.merge(k, shared[spare], last)
    k.merge_rows(shared, height, width, fold.merge)
    with k.loop(k.thread, live_width, tile.threads) as column:
        _deliver(k, fold, parts, shared[column], outer, part, left + column)
    return k


def _merge(dialect: GpuDialect, fold: Fold, parts: Parts) -> Workgroup:
    """Merges the states of each slice's parts, in a fixed order."""
    threads = dialect.fit_threads(256, fold.state_bytes)
    slices = OUTER * INNER
    tall = clamp(power_of_two(ceil_div(parts.count, 2)), 1, threads)
    tasks = choose(parts.count > 1, ceil_div(slices, threads // tall), 0)
    k = Workgroup(dialect, "merge", tasks, threads)
    height, width, inner = k.small(tall), k.small(threads // tall), k.size(INNER)
    count = k.size(parts.count)
    row, column = k.split(k.thread, width)
    index = k.let(k.task * width + column)
    partial = StateWords.partial(k, fold.dtypes, parts.slots, 0)
    state = Cells(k, fold.empty(k))
    with k.when(index < k.size(slices)):
        outer, place = k.divide_large(index, INNER, slices)
        with k.loop(cast("int64", row), count, height) as part:
            state.set(fold.merge(k, state.get(), partial[(outer * count + part) * inner + place]))
    shared = StateWords.shared(k, fold.dtypes, threads)
    shared[k.thread] = state.get()
    k.merge_rows(shared, height, width, fold.merge)
    with k.when(both(equal(row, 0), index < k.size(slices))):
        fold.finish(k, shared[column], index)
    return k
