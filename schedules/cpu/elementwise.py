"""Elementwise operations on a CPU."""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te

from ..builder.formula import Size, ceil_div
from ..builder.kernel import Cell, Route
from ..builder.values import itemsize, smaller, splat
from ..forms.pointwise import COLUMNS, ROWS, Pointwise, stride
from ..parameters import Parameters, Settings
from .tasks import CpuDialect, Tasks


def routes(dialect: CpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    op = Pointwise(outputs)
    work = ROWS * COLUMNS * sum(map(itemsize, op.dtypes.values()))
    return [
        Route("dense", op.consecutive, [_dense(dialect, op, settings["dense"], work)]),
        Route("strided", 1, [_strided(dialect, op, 4 * work)]),
    ]


def _dense(dialect: CpuDialect, op: Pointwise, p: Parameters, work: Size) -> Tasks:
    lanes, block = min(dialect.lanes(dtype, p["unroll"]) for dtype in op.dtypes.values()), 1 << 15
    pieces = ceil_div(COLUMNS, block)
    k = Tasks(dialect, "dense", ROWS * pieces, work, lanes)
    row, piece = k.split(k.task, k.size(pieces))
    starts, first = op.row_starts(k, row), k.let(piece * block)
    buffers = {name: k.buffer(name, dtype) for name, dtype in op.dtypes.items()}
    held = {name: Cell(k, splat(buffers[name][starts[name]], lanes)) for name in op.inputs}
    for i, width in k.vectors(k.let(smaller(k.size(COLUMNS) - first, block)), lanes):
        if width == 1:
            op.element(k, starts, {x: (first + i) * k.size(stride(x)) for x in starts})
            continue
        for name, cell in held.items():
            with k.when(k.size(stride(name)) > 0):
                k.prefetch(buffers[name], starts[name] + first + i, lanes, p["prefetch"])
                cell.set(buffers[name].load(starts[name] + first + i, lanes))
        buffers["out"][starts["out"] + first + i] = op.apply(
            k, [cell.get() for cell in held.values()]
        )
    return k


def _strided(dialect: CpuDialect, op: Pointwise, work: Size) -> Tasks:
    """Goes down all rows a few columns at a time, so that a transposed operand stays in cache."""
    block = 256
    k = Tasks(dialect, "strided", ROWS * ceil_div(COLUMNS, block), work)
    piece, row = k.split(k.task, k.size(ROWS))
    starts = op.row_starts(k, row)
    with k.loop(piece * block, smaller((piece + 1) * block, k.size(COLUMNS))) as column:
        op.element(k, starts, {x: column * k.size(stride(x)) for x in starts})
    return k
