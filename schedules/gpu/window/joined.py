"""Rows joined end to end, with a gap of one radius after each, and cut into tiles as one line.

So rows of any length fill their tiles, and need no alignment. No window reaches across a gap.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...builder.formula import OUTER, N, ceil_div
from ...builder.kernel import Cells
from ...builder.values import Expr, both, cast, larger, select, smaller
from ...forms.stages import ReduceStage
from ...forms.windows import RADIUS, Check, Windows
from ..lines import SharedTile
from ..workgroup import GpuDialect, Workgroup
from .sliding import Sliding
from .words import Words

_PITCH = N + RADIUS


class _JoinedWords(Words):
    def clip(self, stage: ReduceStage, words: Cells, firsts: Sequence[Expr], length: Expr) -> None:
        """A row is no shorter than a thread's stretch, so that meets one gap at most."""
        k, (first,), terms = self.k, firsts, words.get()
        gap = k.let(k.small(N) - k.divide(first, _PITCH)[1])
        with k.when(gap < len(terms)):
            width, pad = k.size(RADIUS, "uint32"), self.identity(stage)
            in_gap = (cast("uint32", i - gap) < width for i in range(len(terms)))
            words.set([select(each, pad, x) for each, x in zip(in_gap, terms, strict=True)])


def margin(tile: int) -> int:
    """The words after a tile of that many. Its halo may be twice as long."""
    return tile // 10


def kernel(dialect: GpuDialect, windows: Windows, threads: int, items: int) -> Workgroup:
    stages, useful = len(windows.stages), threads * items - windows.halo
    drift, joined = stages * RADIUS, OUTER * _PITCH
    k = Workgroup(dialect, "joined", ceil_div(joined, useful), threads)
    words, check = _JoinedWords(k, windows), Check(k, windows)
    tile = SharedTile(k, words.dtype, items, margin=margin(threads * items))

    # The tile begins `drift` places early. Counting from `stages` rows back keeps that positive.
    begin = k.let(k.task * k.size(useful) + k.size(stages * N))
    row, place = k.divide_large(begin, _PITCH, joined + stages * N)
    row_start, place = k.let((row - stages) * k.size(N)), k.let(cast("int32", place))
    base = k.let(larger(row_start, 0))
    early = k.let(cast("int32", base - row_start))
    last = k.let(cast("uint32", smaller(k.size(OUTER * N - 1) - base, 2**31 - 1)))
    start = k.let(place + k.thread)
    first = k.let(start - early)

    # A gap loads the next row's elements, and a row beyond the array any. Neither gives a result.
    positions, elements = [], []
    for i in range(items):
        rows = k.divide(start + i * threads, _PITCH)[0]
        element = cast("uint32", first + i * threads + rows * k.small(0 - RADIUS))
        positions.append(k.let(start + i * threads + rows * k.small(0 - _PITCH)))
        elements.append(k.let(cast("int64", smaller(element, last))))
    x, out = k.buffer_from("x", windows.dtype, base), k.buffer_from("out", windows.result, base)
    values, pad = [x[each] for each in elements], words.identity(windows.stages[0])
    for i, (position, value) in enumerate(zip(positions, values, strict=True)):
        term = cast(words.dtype, check.term(value))
        tile.words[k.thread + i * threads] = select(position < k.small(N), term, pad)
    check.report()
    k.barrier()

    results = Sliding(words, tile).stages(tile.read(), [place + k.thread * items], staged=True)
    k.barrier()
    tile.write(results, k.small(drift))  # where their elements were
    k.barrier()
    count = k.let(cast("uint32", smaller(k.size(joined) - k.task * k.size(useful), k.size(useful))))
    found = k.let(k.thread - k.small(drift))
    for i, (position, element) in enumerate(zip(positions, elements, strict=True)):
        is_own = k.let(both(position < k.small(N), cast("uint32", found + i * threads) < count))
        result = words.output(tile.words[k.thread + i * threads], position)
        dialect.store_output(k, out, element, is_own, result)
    return k
