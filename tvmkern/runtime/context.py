"""Where one call happens: its device and stream, and the memory that it takes there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..language import dtypes
from .backend import Backend, Block
from .layout import Layout, View

Runner = Callable[[list[int], int], Any]
"""A plan that is ready to run. It takes addresses, in a list that it may extend, and a stream; and
gives the `check` of the step that failed, or else something false."""
Repeat = Callable[[list[int], Sequence[Any]], Any]
"""A whole call, from its arrays' addresses, in a list that it may extend, and its arguments."""
MISSED = object()
"""A `Repeat`'s answer when the full path must run, such as to raise an error."""

KEPT_CONSTANT = 1 << 16
"""The most bytes of constants that stay on a device for later calls."""


class BoundPlan(NamedTuple):
    """A call's plan, ready to run. Its operands are the inputs, any `out`, and new memory."""

    run: Runner
    results: tuple[Layout, ...]
    scratch: tuple[Layout, ...]
    assemble: Callable[..., Any]
    """Makes what the call returns from its results."""


@lru_cache(maxsize=256)
def _constant(backend: Backend, stream: int, data: bytes) -> Block:
    return backend.constant(np.frombuffer(data, np.uint8), stream)


class Context:
    """Subclasses say how results are allocated and handed back, for each kind of array."""

    def __init__(self, backend: Backend, stream: int = 0) -> None:
        self.backend, self.stream = backend, stream

    def empty(self, layout: Layout) -> View:
        """Uninitialised memory in a dense layout."""
        block = self.backend.allocate(layout.nbytes, self.stream)
        return View(self.backend, block.address, layout, block)

    def export(self, view: View) -> Any:
        """A view that `empty` gave, as the caller's kind of array."""
        raise NotImplementedError

    def repeat(self, plan: BoundPlan) -> Repeat:
        """The quickest way to run a plan again on arrays of this kind, which own their memory."""
        run, results, scratch, assemble = plan
        kind, backend, layouts, count = type(self), self.backend, (*results, *scratch), len(results)

        def again(addresses: list[int], _: Any) -> Any:
            context, arrays = kind(backend), []
            for layout in layouts:
                view = context.empty(layout)
                addresses.append(view.address)
                arrays.append(view.owner)
            return MISSED if run(addresses, context.stream) else assemble(*arrays[:count])

        return again

    def read(self, view: View) -> np.ndarray[Any, Any]:
        """A copy on the host of a dense view."""
        host: np.ndarray[Any, Any] = host_array(view.layout)
        if host.size:
            self.backend.download(_bytes_of(host), view.address, self.stream)
        return host

    def read_into(self, host: np.ndarray[Any, Any], view: View) -> None:
        """Fill a host array from a dense view of its shape; directly, if they lie alike."""
        is_clean = host.dtype.isnative and host.flags.aligned
        if host.size and is_clean and layout_of(host) == view.layout:
            self.backend.download(_bytes_of(host), view.address, self.stream)
        else:
            host[...] = self.read(view)

    def upload(self, host: np.ndarray[Any, Any]) -> View:
        layout = layout_of(host)
        if not layout.is_dense:
            return self.upload(host.copy("K"))
        return self.write(Context.empty(self, layout), host)

    def write(self, view: View, host: np.ndarray[Any, Any]) -> View:
        """Fill a view from a host array of the same dense layout."""
        if host.size:
            self.backend.upload(view.address, _bytes_of(host), self.stream)
        return view

    def constant(self, host: np.ndarray[Any, Any]) -> View:
        """A small C-contiguous table or scalar, uploaded once for many calls.

        It is complete on the device before its first use, so it suits any stream.
        """
        if host.nbytes > KEPT_CONSTANT:
            block = self.backend.constant(host.reshape(-1).view(np.uint8), self.stream)
        else:
            block = _constant(self.backend, self.stream, host.tobytes())
        self.backend.keep_for_replays(block, self.stream)
        return View(self.backend, block.address, layout_of(host), block, False)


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
