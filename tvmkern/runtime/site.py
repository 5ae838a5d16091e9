"""Where one call happens: its device and stream, its memory, and the launches that it makes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .._errors import warn
from ..language import dtypes
from ..language.kernel import Kernel
from ..planning import canonical
from ..store.module import Launches, Module
from . import loading
from .backend import Backend, Block, Program
from .layout import Layout, View

Symbols = tuple[tuple[str, float], ...]
Piece = tuple[View, ...]
_Tape = list[tuple[Program, Sequence[View]]]
_KEPT_CONSTANT = 1 << 16


class NoRouteError(Exception):
    """The module has no launches for this problem, so the caller must compose it from others."""


class Step(NamedTuple):
    """One module's launches, as a call made them."""

    kernel: Kernel
    launches: Launches
    program: Program | None
    operands: Sequence[View]


def plan(
    backend: Backend, kernel: Kernel, symbols: Symbols, skews: tuple[int, ...]
) -> Launches | None:
    module, _ = loading.find(kernel, backend)
    placed = {f"{name}.skew": skew for name, skew in zip(module.operands, skews, strict=True)}
    return module.plan({"units": backend.units, **placed, **dict(symbols)})


@lru_cache(maxsize=4096)
def _bound(
    backend: Backend, kernel: Kernel, symbols: Symbols, skews: tuple[int, ...], watch: bool, _: str
) -> tuple[Launches, Program] | None:
    launches = plan(backend, kernel, symbols, skews)
    return launches and (launches, backend.bind(launches, watch and launches.checked))


@lru_cache(maxsize=256)
def _constant(backend: Backend, stream: int, data: bytes) -> Any:
    block = backend.allocate(len(data), stream)
    backend.upload(block.address, np.frombuffer(data, np.uint8), stream)
    return block


class Site:
    """Subclasses say how results are allocated and handed back, for each kind of array."""

    def __init__(self, backend: Backend, stream: int = 0) -> None:
        self.backend, self.stream = backend, stream
        self.steps: list[Step] = []
        """The first three; enough to tell whether a call has a shortcut."""
        self._constants: list[Block] = []
        self.has_read = self.has_warned = False
        self.inputs: Sequence[View] = ()
        """The caller's own operands, if it has given an `out` that may lie over them."""
        self._tape: _Tape | None = None

    def empty(self, layout: Layout) -> View:
        """Uninitialised memory in a dense layout."""
        block = self.backend.allocate(layout.nbytes, self.stream)
        return View(self.backend, block.address, layout, block)

    def export(self, view: View) -> Any:
        """A view that `empty` gave, as the caller's kind of array."""
        raise NotImplementedError

    def output(
        self, layout: Layout, out: View | None, *inputs: View, in_place: bool = False
    ) -> View:
        """Where to write a result: `out` itself if a kernel can, or else new memory.

        With `in_place`, an input may lie exactly under it. Otherwise no input may, even if the
        kernel reads a copy of it: after an error, the caller's must be intact.
        """
        if out is None:
            return self.empty(layout)
        check_out(out.layout, layout)
        clear = all(
            not out.overlaps(x) or (in_place and out.coincides(x)) for x in (*inputs, *self.inputs)
        )
        return out if clear and out.layout == layout else self.empty(layout)

    def warn(self, message: str) -> None:
        self.has_warned = True
        warn(message)

    def module(self, kernel: Kernel) -> Module:
        return loading.find(kernel, self.backend)[0]

    def run(
        self, kernel: Kernel, operands: Sequence[View], *, watch: bool = False, **symbols: float
    ) -> bool:
        """Launch a module on its inputs and outputs. With `watch`, tell if its check failed."""
        addresses = [view.address for view in operands]
        skews = tuple([address & 15 for address in addresses])
        # 0.0 and -0.0 are equal keys, so the scalar that can be either is keyed by its text too.
        bound = _bound(
            self.backend, kernel, tuple(symbols.items()), skews, watch, repr(symbols.get("initial"))
        )
        if bound is None:
            raise NoRouteError
        if (count := len(self.steps)) < 3:
            # Holding any other operands would keep intermediates alive.
            is_kept = not count or (count == 1 and all(map(self.is_constant, operands[:-1])))
            self.steps.append(Step(kernel, *bound, operands if is_kept else ()))
        if self._tape is not None:
            self._tape.append((bound[1], operands))
        return bound[1](addresses, self.stream)

    def repeater(self, work: Callable[[], None]) -> Callable[[], None]:
        """`work`, which only launches kernels; after its first call it skips all the planning."""
        tape: _Tape = []

        def repeat() -> None:
            self._replay(tape, (), ())
            if not tape:
                self._tape = tape
                work()
                self._tape = None

        return repeat

    def for_each(self, pieces: Iterable[Piece], work: Callable[[View, View], None]) -> None:
        """`work(source, target)` on pieces of two arrays.

        A piece that is laid out like the one before it repeats that one's launches unplanned,
        unless the work reads results and so may depend on them.
        """
        tape: _Tape = []
        taped: Piece = ()
        for piece in pieces:
            # After a failed check, the work itself runs and raises the error.
            if tape and _form(piece) == _form(taped) and not self._replay(tape, taped, piece):
                continue
            tape, taped = [], piece
            # With one owner, nothing would tell which piece an operand is a part of.
            self._tape = tape if piece[0].owner is not piece[1].owner else None
            work(*piece)
            self._tape = None
            if self.has_read:
                tape.clear()

    def _replay(self, tape: _Tape, taped: Piece, piece: Piece) -> bool:
        """Stops, and tells, if a check fails."""
        moves = {id(a.owner): b.address - a.address for a, b in zip(taped, piece, strict=True)}
        return any(
            program([x.address + moves.get(id(x.owner), 0) for x in operands], self.stream)
            for program, operands in tape
        )

    def read(self, view: View) -> np.ndarray[Any, Any]:
        """A copy on the host."""
        self.has_read = True
        if not view.layout.is_dense:
            view = self.copy(view)
        host: np.ndarray[Any, Any] = host_array(view.layout)
        if host.size:
            self.backend.download(_bytes_of(host), view.address, self.stream)
        return host

    def upload(self, host: np.ndarray[Any, Any]) -> View:
        layout = layout_of(host)
        if not layout.is_dense:
            return self.upload(host.copy("K"))
        return self.write(Site.empty(self, layout), host)

    def write(self, view: View, host: np.ndarray[Any, Any]) -> View:
        """Fill a view from a host array of the same dense layout."""
        if host.size:
            self.backend.upload(view.address, _bytes_of(host), self.stream)
        return view

    def constant(self, host: np.ndarray[Any, Any]) -> View:
        """A small C-contiguous table or scalar, uploaded once for many calls."""
        if host.nbytes > _KEPT_CONSTANT:
            return self.upload(host)
        block = _constant(self.backend, self.stream, host.tobytes())
        self._constants.append(block)
        return View(self.backend, block.address, layout_of(host), block, False)

    def is_constant(self, view: View) -> bool:
        return any(view.owner is block for block in self._constants)

    def pointwise(self, op: str, inputs: Sequence[View], out: View, **symbols: float) -> View:
        """Run an elementwise kernel. Its inputs, in the order of their names, broadcast."""
        if not out.layout.size:
            return out
        kernel, views = Kernel(op, inputs[0].dtype, out.dtype), [*inputs, out]
        names = self.module(kernel).operands
        axes = canonical.merged_axes([view.layout.broadcast(out.shape) for view in views])
        # Axes beyond the kernel's rank are looped over here, so they should be the shortest.
        by_length = sorted(range(len(axes) - 1), key=lambda axis: axes[axis][0])
        outside = by_length[: max(len(axes) - canonical.POINTWISE_RANK, 0)]
        inside = [axis for i, axis in enumerate(axes) if i not in outside]
        padding = [(1, (0,) * len(views))] * (canonical.POINTWISE_RANK - len(inside))
        for axis, (length, strides) in enumerate(padding + inside):
            symbols[f"extent{axis}"] = length
            symbols |= {
                f"{name}.stride{axis}": step for name, step in zip(names, strides, strict=True)
            }
        if not outside:
            self.run(kernel, views, watch=False, **symbols)
            return out
        for index in product(*(range(axes[axis][0]) for axis in outside)):
            offsets = [
                sum(i * axes[axis][1][v] for i, axis in zip(index, outside, strict=True))
                for v in range(len(views))
            ]
            moved = [
                view.seen_as(view.layout, offset)
                for view, offset in zip(views, offsets, strict=True)
            ]
            self.run(kernel, moved, watch=False, **symbols)
        return out

    def assign(self, out: View, source: View) -> View:
        """`out[...] = source`, converting as `astype` does. The two must not overlap."""
        integers = source.dtype in dtypes.INTEGERS and out.dtype in dtypes.INTEGERS
        if source.dtype == out.dtype or (
            integers and dtypes.unsigned(source.dtype) == dtypes.unsigned(out.dtype)
        ):
            bits = dtypes.unsigned(out.dtype)
            self.pointwise("convert", [source.retyped(bits)], out.retyped(bits))
        elif out.dtype in dtypes.SIGNED:
            self.pointwise("convert", [source], out.retyped(dtypes.unsigned(out.dtype)))
        else:
            self.pointwise("convert", [source], out)
        return out

    def copy(self, view: View, layout: Layout | None = None) -> View:
        return self.assign(self.empty(layout or view.layout.compact()), view)

    def zeros(self, layout: Layout) -> View:
        zero = self.constant(np.zeros((), dtypes.unsigned(layout.dtype)))
        return self.assign(self.empty(layout), zero.retyped(layout.dtype))

    def lines(self, x: View, axes: Sequence[int], **needs: bool) -> tuple[View, canonical.Lines]:
        """`x` in canonical form along `axes`; copied only if its layout leaves no other way."""
        found = canonical.as_lines(x.layout, axes, **needs)
        if found is None:
            return self.lines(
                self.copy(x, canonical.gathered(x.layout, axes, **needs)), axes, **needs
            )
        return x, found


def _form(piece: Piece) -> list[tuple[Layout, int]]:
    """All of a piece that a plan depends on."""
    return [(view.layout, view.address & 15) for view in piece]


def check_out(out: Layout, result: Layout) -> None:
    if out.shape != result.shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {result.shape}")
    if out.dtype != result.dtype:
        raise TypeError(f"out has dtype {out.dtype}, but the result has dtype {result.dtype}")


def layout_of(array: Any) -> Layout:
    """Of an aligned NumPy or CuPy array."""
    name, size = dtypes.name_of(array.dtype), array.itemsize
    return Layout.of(array.shape, [step // size for step in array.strides], name)


def host_array(layout: Layout, library: Any = np) -> Any:
    """An uninitialised NumPy (or CuPy) array in a dense layout."""
    dtype, order = dtypes.to_numpy(layout.dtype), layout.order
    if order == sorted(order):
        return library.empty(layout.shape, dtype)
    physical = library.empty([layout.shape[axis] for axis in order], dtype)
    return physical.transpose([order.index(axis) for axis in range(len(order))])


def _bytes_of(dense: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return dense.ravel("K").view(np.uint8)
