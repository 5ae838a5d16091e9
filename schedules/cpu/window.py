"""Moving windows on a CPU, with every stage of an opening fused in cache.

A tile is copied to scratch memory between pads of the identity. `passes.py` works on it there.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tvm import te

from ..builder.formula import INNER, OUTER, N, ceil_div, choose, clamp, least, most
from ..builder.kernel import Cell, Route
from ..builder.values import Expr, cast, const, div, itemsize, larger, mod, ramp, select, smaller
from ..forms.stages import ReduceStage
from ..forms.windows import RADIUS, Check, Windows
from ..parameters import Parameters, Settings
from .passes import Passes
from .tasks import CpuDialect, Tasks


def routes(dialect: CpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    windows = Windows(outputs)
    narrow = INNER * itemsize(windows.term_type) <= 256
    return [
        Route("short", INNER.equals(1) & (N <= 16), [_short(dialect, windows)]),
        Route("rows", narrow, [_Tiles(dialect, windows, settings["rows"]).kernel()]),
        Route("columns", 1, [_Tiles(dialect, windows, settings["columns"]).kernel()]),
    ]


def _short(dialect: CpuDialect, windows: Windows) -> Tasks:
    """Many short rows as one flat stretch, in which a mask keeps each window inside its row."""
    size = itemsize(windows.term_type)
    lanes, place_type, margin = dialect.lanes(windows.term_type), f"int{8 * size}", 64
    block_size = least(OUTER, 4096 // size // N) * N
    work = OUTER * N * size * 8 * len(windows.stages)
    k = Tasks(dialect, "short", ceil_div(OUTER * N, block_size), work, lanes)
    x, out = k.buffer("x", windows.dtype), k.buffer("out", windows.result)
    tiles = [k.array(windows.term_type, 4096 // size + 3 * margin) for _ in range(2)]
    places, n = k.array(place_type, 2 * margin), k.size(N)
    first = k.let(k.task * k.size(block_size))
    count = k.let(smaller(k.size(OUTER * N) - first, k.size(block_size)))
    with k.loop(0, const(lanes) + n, n) as row, k.loop(0, n) as place:
        places[row + place] = cast(place_type, place)

    def places_at(i: Expr, width: int) -> Expr:
        return places.load(mod(cast("uint32", i), k.size(N, "uint32")), width)

    checks = {width: Check(k, windows, width) for width in (1, lanes)}
    for i, width in k.overlapping_vectors(count, lanes):
        tiles[0][margin + i] = checks[width].term(x.load(first + i, width))
    for check in checks.values():
        check.report()
    for index, stage in enumerate(windows.stages):
        source, target = tiles[index % 2], tiles[1 - index % 2]
        with k.loop(0, count, lanes) as i:
            place, (pad,) = places_at(i, lanes), stage.identity(k, lanes)
            found = Cell(k, source.load(margin + i, lanes))
            with k.loop(1, k.size(RADIUS) + 1) as d:
                left = select(place >= cast(place_type, d), source.load(margin + i - d, lanes), pad)
                right = select(
                    place < cast(place_type, n - d), source.load(margin + i + d, lanes), pad
                )
                found.set(stage.join(k, found.get(), k.let(left), k.let(right)))
            if index + 1 < len(windows.stages):
                is_gap = windows.is_gap(k, source.load(margin + i, lanes))
                found.set(windows.term(k, found.get(), index + 1, is_gap))
            target[margin + i] = found.get()
    for i, width in k.overlapping_vectors(count, lanes):
        position = k.let(cast("int64", places_at(i, width)))
        out[first + i] = windows.output(k, target.load(margin + i, width), position)
    return k


class _Tiles:
    """A task is a stretch of `width` adjacent lines, or the whole lines of several `members`."""

    def __init__(self, dialect: CpuDialect, windows: Windows, p: Parameters) -> None:
        self.windows, self.p, self.strided = windows, p, "strip" in p
        size, halo = itemsize(windows.term_type), windows.halo
        self.lanes = dialect.lanes(windows.term_type, p["unroll"])
        width = INNER
        if self.strided:  # long windows get narrower strips, to keep the tile in cache
            fitting = p["tile"] // (4 * halo + 1) // 64 * 64
            width = least(INNER, clamp(fitting, 64, p["strip"]) // size)
        wanted = most(p["tile"] // size // width - halo, 3 * halo, 1)
        length = ceil_div(N, most(N // wanted, 1))
        pitch = (length + halo) * width
        members = choose(length.equals(N), clamp(p["tile"] // size // pitch, 1, OUTER), 1)
        tiles, strips = ceil_div(N, length), ceil_div(INNER, width)
        work = OUTER * N * INNER * size * 4 * len(windows.stages)
        k = self.k = Tasks(
            dialect, "tiles", ceil_div(OUTER, members) * tiles * strips, work, self.lanes
        )

        self.capacity = members * pitch + 2 * self.lanes
        self.tile = k.scratch("tile", windows.term_type, self.capacity)
        self.n, self.inner, self.radius = k.size(N), k.size(INNER), k.size(RADIUS)
        self.width, self.pitch = k.size(width), k.size(pitch)
        rest, strip = k.split(k.task, k.size(strips))
        group, tile = k.split(rest, k.size(tiles))
        self.first_outer, self.left = k.let(group * k.size(members)), k.let(strip * self.width)
        self.members = k.let(smaller(k.size(OUTER) - self.first_outer, k.size(members)))
        self.start = k.let(tile * k.size(length))
        self.length = k.let(smaller(self.n - self.start, k.size(length)))
        last_outer = self.first_outer + self.members - 1
        self.following = k.let((last_outer * self.n + self.start + self.length) * self.inner)

    def kernel(self) -> Tasks:
        k, windows, count = self.k, self.windows, len(self.windows.stages)
        x, out = k.buffer("x", windows.dtype), k.buffer("out", windows.result)
        checks = {lanes: Check(k, windows, lanes) for lanes in (1, self.lanes)}

        def load(slot: Expr, address: Expr, position: Expr, lanes: int) -> None:
            if lanes > 1:
                k.prefetch(x, address, lanes, self.p.get("prefetch", 0))
                if self.strided:
                    k.prefetch(x, address + 4 * self.inner, lanes, 1)
            self.tile[slot] = checks[lanes].term(x.load(address, lanes))

        self._each(count * self.radius, load)
        for check in checks.values():
            check.report()
        passes = Passes(k, self.tile, self.capacity, self.radius, self.width, self.lanes)
        if not self.strided:  # memory would idle during the passes, so it fetches the next tile
            passes.meanwhile = lambda slot: k.prefetch(x, self.following + slot, self.lanes, 1)
        # Each stage leaves in place j the window that starts there, so results drift by a radius.
        for index, stage in enumerate(windows.stages):
            margin = k.let((count - index) * self.radius)
            self._pad(stage, margin)
            extent = k.let(
                (self.members - 1) * self.pitch + (self.length + 2 * margin) * self.width
            )
            read = passes.slide(stage, extent)
            if index + 1 < count:
                with k.loop(0, extent - 2 * self.radius * self.width, self.lanes) as slot:
                    self.tile[slot] = windows.term(k, read(slot, self.lanes), index + 1)
                if windows.gaps:
                    self._each(self.radius, self._empty_gaps)

        def store(slot: Expr, address: Expr, position: Expr, lanes: int) -> None:
            if self.strided and lanes > 1:  # hardware prefetchers don't follow a strip's odd pitch
                k.prefetch(out, address + 4 * self.inner, lanes, 1)
            out[address] = windows.output(k, read(slot, lanes), position)

        self._each(const(0), store)
        return k

    def _empty_gaps(self, slot: Expr, address: Expr, position: Expr, lanes: int) -> None:
        """The tile no longer holds the first stage's terms, so the input is read again."""
        k, windows = self.k, self.windows
        first_term = windows.term(k, k.buffer("x", windows.dtype).load(address, lanes))
        self.tile[slot] = windows.term(
            k, self.tile.load(slot, lanes), 1, windows.is_gap(k, first_term)
        )

    def _bounds(self, margin: Expr) -> tuple[Expr, Expr, Expr]:
        """With `margin` more on both sides: the tile's first position, and its part of the line."""
        k = self.k
        origin, end = k.let(self.start - margin), self.start + self.length + margin
        return origin, k.let(larger(origin, 0)), k.let(smaller(end, self.n))

    def _each(self, margin: Expr, move: Callable[[Expr, Expr, Expr, int], None]) -> None:
        """Call `move(slot, address, position, lanes)` for the tile's elements."""
        k = self.k
        origin, low, high = self._bounds(margin)
        with k.loop(0, self.members) as member:
            slot = k.let(member * self.pitch + (low - origin) * self.width)
            first = k.let(((self.first_outer + member) * self.n + low) * self.inner + self.left)
            if self.strided:
                live = k.let(smaller(self.inner - self.left, self.width))
                with k.loop(0, high - low) as j:
                    for i, lanes in k.overlapping_vectors(live, self.lanes):
                        move(slot + j * self.width + i, first + j * self.inner + i, low + j, lanes)
            else:
                for i, lanes in k.overlapping_vectors(k.let((high - low) * self.inner), self.lanes):
                    rows = Cell(k, ramp(i, lanes))
                    with k.when(self.inner > 1):
                        rows.set(div(ramp(i, lanes), self.inner))
                    move(slot + i, first + i, k.let(rows.get() + low), lanes)

    def _pad(self, stage: ReduceStage, margin: Expr) -> None:
        """Put the identity in the places that lie beyond the ends of the line."""
        k = self.k
        origin, low, high = self._bounds(margin)
        ends = ((origin, low), (high, self.start + self.length + margin))
        with k.loop(0, self.members) as member:
            for begin, end in ends:
                first = k.let(member * self.pitch + (begin - origin) * self.width)
                for i, lanes in k.vectors(k.let((end - begin) * self.width), self.lanes // 2):
                    self.tile[first + i] = stage.identity(k, lanes)[0]
