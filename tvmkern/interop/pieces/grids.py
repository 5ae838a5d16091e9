"""Where to cut an array into pieces."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

_LENGTH_PER_HALO = 8


class Span(NamedTuple):
    """A piece's own places along an axis, and those that it reads."""

    own: slice
    read: slice


Piece = Mapping[int, Span]
"""By axis, counted from the end; only for those that are cut."""


class Grid(NamedTuple):
    spans: dict[int, list[Span]]
    run: int
    """How many elements of a piece follow one another in memory."""

    @staticmethod
    def of(
        shape: Sequence[int], order: Sequence[int], halos: Mapping[int, int | None], most: int
    ) -> Grid:
        """Pieces of about `most` elements or as near as can be, cut along the slowest axes first.

        An axis whose halo is None stays whole.
        """
        spans, size = {}, math.prod(shape)
        run = size
        for place, axis in enumerate(order):
            n, halo = shape[axis], halos[axis]
            if halo is None or size <= most:
                continue
            length = max(most * n // size, _LENGTH_PER_HALO * halo, 1)
            if length < n:
                length = math.ceil(n / math.ceil(n / length))
                spans[axis] = [_span(at, length, halo, n) for at in range(0, n, length)]
                size = size // n * length
                run = length * math.prod(shape[each] for each in order[place + 1 :])
        return Grid(spans, run)

    def pieces(self) -> Iterator[Piece]:
        for spans in product(*self.spans.values()):
            yield dict(zip(self.spans, spans, strict=True))

    @property
    def size(self) -> int:
        return math.prod(map(len, self.spans.values()))


def _span(start: int, length: int, halo: int, n: int) -> Span:
    stop = min(start + length, n)
    return Span(slice(start, stop), slice(max(start - halo, 0), min(stop + halo, n)))


def index_of(shape: Sequence[int], parts: Mapping[int, slice]) -> tuple[slice, ...]:
    """An array that is broadcast along an axis has all of that in every piece."""
    sizes = enumerate(shape, -len(shape))
    return tuple(parts[axis] if axis in parts and n > 1 else slice(None) for axis, n in sizes)


def read_by(piece: Piece, x: Any) -> Any:
    return x[index_of(x.shape, {axis: span.read for axis, span in piece.items()})]


def without_halo(piece: Piece, result: Any) -> Any:
    own = {
        axis: slice(own.start - read.start, own.stop - read.start)
        for axis, (own, read) in piece.items()
    }
    return result[index_of(result.shape, own)]


def origin_of(piece: Piece, ndim: int) -> tuple[int, ...]:
    """Of what it reads."""
    return tuple(piece[axis].read.start if axis in piece else 0 for axis in range(-ndim, 0))
