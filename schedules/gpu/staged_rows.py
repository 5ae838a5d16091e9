"""Short rows of any length. A workgroup copies as many as fit to shared memory, in memory's order,
and each thread then takes whole rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..builder.formula import OUTER, N, Size, ceil_div
from ..builder.values import Expr, cast, const, held_as, itemsize, smaller
from ..parameters import Parameters
from .workgroup import GpuDialect, StateWords, Workgroup


class StagedRows:
    def __init__(
        self, dialect: GpuDialect, p: Parameters, dtypes: Sequence[str], pitch: Size
    ) -> None:
        """The tile holds any one of the `dtypes`. With an odd `pitch`, rows meet in no bank."""
        planes = max(max(itemsize(dtype) // 4, 1) for dtype in dtypes)
        self._items, self._pitch = p["items"] // planes, pitch
        threads = dialect.fit_threads(p["threads"], 4 * planes * self._items + 1)
        self._cells = threads * self._items
        rows = self._cells // pitch
        k = self.k = Workgroup(dialect, "staged", ceil_div(OUTER, rows), threads)
        self._tile = k.array("uint32", planes * (self._cells + 1), "shared")
        self._first_row = k.let(k.task * k.size(rows))
        self._rows = k.let(cast("int32", smaller(k.size(OUTER) - self._first_row, k.size(rows))))
        self._first, self._count = (
            k.let(self._first_row * k.size(N)),
            k.let(self._rows * k.small(N)),
        )

    def words(self, dtype: str) -> StateWords:
        return StateWords(self.k, self._tile, [held_as(dtype)], self._cells + 1)

    def _slot(self, element: Expr) -> Expr:
        """Those beyond the last row share a spare one."""
        if self._pitch is N:
            return element
        gaps = self.k.divide_small(element, N)[0] * self.k.small(self._pitch - N)
        return self.k.let(smaller(element + gaps, self._cells))

    def load(self, dtype: str, into: StateWords, term: Callable[[Expr], Expr]) -> None:
        """A whole tile's worth where the array has that, so that no load waits behind a branch."""
        k, x = self.k, self.k.buffer("x", dtype)
        with k.when(self._first + self._cells <= k.size(OUTER * N)):
            first = k.let(self._first + k.thread)
            values = [x[first + i * k.threads] for i in range(self._items)]
            for i, value in enumerate(values):
                into[self._slot(k.thread + i * k.threads)] = [term(value)]
        with k.otherwise(), k.loop(k.thread, self._count, k.threads) as element:
            into[self._slot(element)] = [term(x[self._first + element])]
        k.barrier()

    @contextmanager
    def each(self) -> Iterator[tuple[Expr, Expr]]:
        """A loop over this thread's rows: the number of each among all, and its first slot."""
        k = self.k
        with k.loop(k.thread, self._rows, k.threads) as row:
            yield k.let(self._first_row + row), k.let(row * k.small(self._pitch))

    def store(self, dtype: str, results: StateWords) -> None:
        k, out = self.k, self.k.buffer_from("out", dtype, self._first + self.k.thread)
        k.barrier()
        for i in range(self._items):
            element = k.let(k.thread + i * k.threads)
            (result,) = results[self._slot(element)]
            k.dialect.store_output(
                k, out, const(i * k.threads), k.let(element < self._count), result
            )
