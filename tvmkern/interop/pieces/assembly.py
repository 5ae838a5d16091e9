"""A call's results, put together from its pieces' blocks."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ...arrays.array import Array, download
from ...language.graph import Value
from ...runtime.context import host_array
from ..tasks import Block
from .grids import Piece, index_of

Index = tuple[slice, ...]


class Target(Protocol):
    def __setitem__(self, index: Any, block: Any, /) -> None: ...


Allocate = Callable[[tuple[int, ...], Block], Target]
"""It is given an output's shape, and an array with the dtype and the order of its blocks."""


def in_memory(shape: tuple[int, ...], block: Block) -> Block:
    return np.empty_like(block, shape=shape)


class Assembly:
    """Its `targets` are allocated when the first piece comes, unless they are given."""

    def __init__(self, outputs: Sequence[Value], allocate: Allocate, targets: list[Any]) -> None:
        self._outputs, self._allocate, self.targets = outputs, allocate, targets
        self._lock = threading.Lock()

    def put(self, piece: Piece, blocks: Sequence[Block | Array]) -> None:
        """From a block of each output's `source`. Any thread may call it."""
        own = {axis: span.own for axis, span in piece.items()}
        placed = [_seen_as(*each, own) for each in zip(self._outputs, blocks, strict=True)]
        with self._lock:
            self.targets = self.targets or [
                self._allocate(y.shape if piece else block.shape, _model_of(block))
                for y, (_, block) in zip(self._outputs, placed, strict=True)
            ]
        for target, (index, block) in zip(self.targets, placed, strict=True):
            if isinstance(block, Array) and isinstance(target, np.ndarray):
                download(np.asarray(target[index] if index else target), block)
                continue
            host = block.numpy() if isinstance(block, Array) else block
            with self._lock:
                target[index] = host


def source(output: Value) -> Value:
    """What it is before any last change of its axes."""
    is_view = output.node.op in ("squeeze", "leading")
    return source(output.node.inputs[0]) if is_view else output


def _model_of(block: Block | Array) -> Block:
    return host_array(block._view.layout.compact()) if isinstance(block, Array) else block


def _seen_as(output: Value, block: Any, own: Mapping[int, slice]) -> tuple[Index, Any]:
    """A block of an output's `source` as one of the output, and its place there."""
    if (node := output.node).op not in ("squeeze", "leading"):
        return index_of(output.shape, own), block if isinstance(block, Array) else np.asarray(block)
    index, block = _seen_as(node.inputs[0], block, own)
    if node.op == "squeeze":
        kept = tuple(part for axis, part in enumerate(index) if axis not in node.axes)
        chosen = (0 if axis in node.axes else slice(None) for axis in range(block.ndim))
        return kept, block[(*chosen, ...)]
    order, moved = [*range(block.ndim + 1)], node.axes[0] + 1 if node.axes else 0
    order[0], order[moved] = moved, 0
    return (slice(None), *index), block[None].transpose(order)
