"""Elementwise operations on a GPU."""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te

from ..builder.formula import ceil_div
from ..builder.kernel import Cells, Route
from ..builder.values import Expr, cast, const, div, select, smaller
from ..forms.pointwise import COLUMNS, RANK, ROWS, Pointwise, every, stride
from ..parameters import Parameters, Settings
from .vectors import Vectors, is_aligned, vector_width
from .workgroup import GpuDialect, Workgroup


def routes(dialect: GpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    op, p = Pointwise(outputs), settings["dense"]
    width = vector_width(p["vector"], *op.dtypes.values())
    aligned = every(
        stride(name).equals(0)
        | every(
            [
                is_aligned(name, dtype, width),
                *(stride(name, axis).divisible(width) for axis in range(RANK - 1)),
            ]
        )
        for name, dtype in op.dtypes.items()
    )
    long_rows = ROWS.equals(1) | (64 * width <= COLUMNS)
    return [
        Route("dense", op.consecutive & aligned & long_rows, [_dense(dialect, op, p, width)]),
        Route("strided", 1, [_strided(dialect, op, settings["strided"])]),
    ]


def _dense(dialect: GpuDialect, op: Pointwise, p: Parameters, width: int) -> Workgroup:
    threads, unroll = dialect.fit_threads(p["threads"]), p["unroll"]
    step = threads * unroll
    pieces = ceil_div(COLUMNS, step * width)
    k = Workgroup(dialect, "dense", ROWS * pieces, threads, width)
    row, piece = k.divide(k.task, pieces)
    starts = op.row_starts(k, k.let(cast("int64", row)))
    vectors = {name: Vectors(k, name, dtype, width) for name, dtype in op.dtypes.items()}
    first = k.let(cast("int64", piece) * step)
    count = k.let(cast("int32", smaller(k.size(COLUMNS // width) - first, step)))
    bases = {name: k.let(div(start, width) + first) for name, start in starts.items()}
    places = [k.let(k.thread + u * threads) for u in range(unroll)]

    def fetch(name: str) -> list[Expr]:
        """An input's vectors, packed. One that is constant along the row is repeated."""
        held = Cells(
            k,
            [vectors[name].pack([const(0, k.buffer(name, op.dtypes[name]).held)] * width)] * unroll,
        )
        with k.when(op.varies(k, name)):
            held.set([vectors[name].fetch(bases[name] + smaller(i, count - 1)) for i in places])
        with k.otherwise():
            constant = k.buffer(name, op.dtypes[name])[starts[name]]
            held.set([vectors[name].pack([constant] * width)] * unroll)
        return held.get()

    with k.when(k.thread < count):
        packed = {name: fetch(name) for name in op.inputs}
        for u, place in enumerate(places):
            columns = zip(
                *(vectors[name].unpack(packed[name][u]) for name in op.inputs), strict=True
            )
            results = [op.apply(k, values) for values in columns]
            with k.when(place < count if u else None):
                vectors["out"][bases["out"] + place] = results
    with k.when(count < step):
        column = k.let((first + count) * width + k.thread)
        with k.when(column < k.size(COLUMNS)):
            moves = {name: select(op.varies(k, name), column, 0) for name in op.inputs}
            op.element(k, starts, moves | {"out": column})
    return k


def _strided(dialect: GpuDialect, op: Pointwise, p: Parameters) -> Workgroup:
    threads = dialect.fit_threads(p["threads"])
    k = Workgroup(dialect, "strided", ceil_div(ROWS * COLUMNS, threads), threads)
    index = k.let(k.task * threads + k.thread)
    with k.when(index < k.size(ROWS * COLUMNS)):
        row, column = k.split(index, k.size(COLUMNS))
        moves = {name: column * k.size(stride(name)) for name in op.dtypes}
        op.element(k, op.row_starts(k, row), moves)
    return k
