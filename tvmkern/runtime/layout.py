"""Where an array's elements lie, and views of device memory."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..language.dtypes import ITEMSIZE

if TYPE_CHECKING:
    from .backend import Backend

Shape = tuple[int, ...]
MAX_RANK = 64

_word_at, _DATA_FIELD = ctypes.c_size_t.from_address, object.__basicsize__


def address_of(array: np.ndarray[Any, Any]) -> int:
    """`array.ctypes.data` at a tenth of the cost, from the field that NumPy's C API fixes."""
    return _word_at(id(array) + _DATA_FIELD).value


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    """In elements; 0 along an axis of length 1."""
    dtype: str

    @staticmethod
    def of(shape: Sequence[int], strides: Sequence[int], dtype: str) -> Layout:
        if len(shape) > MAX_RANK:
            raise ValueError(f"an array may have up to {MAX_RANK} axes, not {len(shape)}")
        if 0 in shape:
            return Layout.dense(shape, dtype)
        steps = tuple([step if size > 1 else 0 for size, step in zip(shape, strides, strict=True)])
        return Layout(tuple(shape), steps, dtype)

    @staticmethod
    def dense(shape: Sequence[int], dtype: str, order: Sequence[int] | None = None) -> Layout:
        """Without gaps, with the axes in `order` from slowest to fastest; by default C's."""
        strides, step = [0] * len(shape), 1
        for axis in reversed(range(len(shape)) if order is None else order):
            if shape[axis] > 1:
                strides[axis] = step
                step *= shape[axis]
        return Layout(tuple(shape), tuple(strides), dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * ITEMSIZE[self.dtype]

    @property
    def order(self) -> list[int]:
        """The axes from slowest to fastest. Those that do not move keep their places."""
        moving = [axis for axis, step in enumerate(self.strides) if step]
        ranked = iter(sorted(moving, key=lambda axis: -abs(self.strides[axis])))
        return [next(ranked) if step else axis for axis, step in enumerate(self.strides)]

    @lru_cache(maxsize=1024)  # noqa: B019  # a layout is a small value
    def compact(self, dtype: str | None = None) -> Layout:
        """The dense layout with the axes in the same order."""
        return Layout.dense(self.shape, dtype or self.dtype, self.order)

    @property
    def is_dense(self) -> bool:
        return self == self.compact()

    @property
    def is_c_contiguous(self) -> bool:
        return self == Layout.dense(self.shape, self.dtype)

    def pick(self, axes: Sequence[int]) -> Layout:
        """With only these axes, in this order."""
        return Layout.of([self.shape[a] for a in axes], [self.strides[a] for a in axes], self.dtype)

    def reshaped(self, shape: Shape) -> Layout | None:
        """The same elements, in C's order, in another shape; None if no strides can do that."""
        if not self.size:
            return Layout.dense(shape, self.dtype)
        old = [
            (size, step) for size, step in zip(self.shape, self.strides, strict=True) if size > 1
        ]
        strides, left, step = [], 1, 0
        for size in reversed(shape):
            while left % size:  # take in old axes, which must continue one another
                length, stride = old.pop()
                if left > 1 and stride != left * step:
                    return None
                left, step = left * length, step if left > 1 else stride
            strides.append(step)
            left, step = left // size, step * size
        return Layout.of(shape, strides[::-1], self.dtype)

    def broadcast(self, shape: Shape) -> Layout:
        return Layout(shape, (0,) * (len(shape) - len(self.shape)) + self.strides, self.dtype)


class View:
    """Elements in one device's memory, which `owner` keeps alive."""

    __slots__ = ("address", "backend", "layout", "owner", "writable")

    def __init__(
        self, backend: Backend, address: int, layout: Layout, owner: Any, writable: bool = True
    ) -> None:
        self.backend, self.address, self.layout = backend, address, layout
        self.owner, self.writable = owner, writable

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def dtype(self) -> str:
        return self.layout.dtype

    def seen_as(self, layout: Layout, offset: int = 0) -> View:
        """The same memory in another layout, from `offset` elements on."""
        address = self.address + offset * ITEMSIZE[self.dtype]
        return View(self.backend, address, layout, self.owner, self.writable)

    def retyped(self, dtype: str) -> View:
        """The same bits as another type of the same width."""
        return self.seen_as(self.layout._replace(dtype=dtype))

    def narrow(self, axis: int, start: int, length: int) -> View:
        shape, strides, dtype = self.layout
        narrowed = Layout.of((*shape[:axis], length, *shape[axis + 1 :]), strides, dtype)
        return self.seen_as(narrowed, start * strides[axis])

    def overlaps(self, other: View) -> bool:
        """Whether the two ranges of addresses meet."""
        (low, high), (other_low, other_high) = self._bounds(), other._bounds()
        return low < other_high and other_low < high

    def coincides(self, other: View) -> bool:
        """Whether each element lies exactly on the other's element of the same index."""
        same_width = ITEMSIZE[self.dtype] == ITEMSIZE[other.dtype]
        return same_width and self.address == other.address and self.layout[:2] == other.layout[:2]

    def _bounds(self) -> tuple[int, int]:
        shape, strides, dtype = self.layout
        reaches = [
            (size - 1) * step * ITEMSIZE[dtype] for size, step in zip(shape, strides, strict=True)
        ]
        low, high = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
        return self.address + low, self.address + high + ITEMSIZE[dtype]


class CleanCopy(View):
    """A copy of an operand that kernels cannot read where it lies, such as a byte-swapped one."""

    __slots__ = ()
