"""Operands as aligned vectors, which a GPU moves in one access each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tvm import tirx

from ..builder.formula import Formula, skew
from ..builder.values import (
    Expr,
    cast,
    itemsize,
    shuffle,
    smaller,
)
from .workgroup import Workgroup, from_words, to_words

QUAD = 4
"""Elements in the aligned vector that short rows and strips move as."""


def vector_width(wanted: int, *dtypes: str) -> int:
    """The elements in one access: 16 bytes at most."""
    return min(wanted, *(16 // itemsize(dtype) for dtype in dtypes))


def is_aligned(name: str, dtype: str, width: int) -> Formula:
    """Whether an operand starts on a whole vector."""
    return skew(name).divisible(width * itemsize(dtype))


class Vectors:
    """An operand as aligned vectors of `width` elements, each read or written in one access.

    Vector 0 starts `skew` elements before the operand does.
    """

    def __init__(self, k: Workgroup, name: str, dtype: str, width: int) -> None:
        self._k, self._name, self._dtype, self._width = k, name, dtype, width
        size = width * itemsize(dtype)
        self._unit, self._lanes = f"uint{8 * min(size, 4)}", max(size // 4, 1)
        self.skew = skew(name) % size // itemsize(dtype)
        if width == 1:
            self._buffer = k.buffer(name, dtype)
        else:
            self._buffer = k.buffer(name, self._unit, 0 - skew(name) % size, self._lanes)

    def fetch(self, index: Expr) -> Expr:
        """A vector, still packed."""
        return self._buffer[index]

    def put(self, index: Expr, packed: Expr) -> None:
        self._buffer[index] = packed

    def words(self, packed: Expr) -> list[Expr]:
        if self._lanes == 1:
            return [packed]
        return [self._k.let(shuffle([packed], [lane])) for lane in range(self._lanes)]

    def of_words(self, words: Sequence[Expr]) -> Expr:
        return words[0] if self._lanes == 1 else self._k.let(shuffle(words, range(self._lanes)))

    def unpack(self, packed: Expr) -> list[Expr]:
        if self._width == 1:
            return [packed]
        k, size, words = self._k, itemsize(self._dtype), self.words(packed)
        if size < 4:
            shifts = range(0, 8 * itemsize(self._unit), 8 * size)
            words = [k.dialect.lowered(word, shift, 8 * size) for word in words for shift in shifts]
        return from_words(k, words, [self._dtype] * self._width)

    def __setitem__(self, index: Expr, values: Sequence[Expr]) -> None:
        self.put(index, self.pack(values))

    def pack(self, values: Sequence[Expr]) -> Expr:
        if self._width == 1:
            return values[0]
        k, size = self._k, itemsize(self._dtype)
        words = to_words(k, values)
        if size < 4:
            share = itemsize(self._unit) // size
            shifted = [word << (8 * size * (i % share)) for i, word in enumerate(words)]
            words = [
                k.let(cast(self._unit, sum(shifted[i + 1 : i + share], shifted[i])))
                for i in range(0, len(words), share)
            ]
        return self.of_words(words)

    def cover(self, first: Expr, count: Expr) -> Cover:
        """How the `count` elements from `first` on divide into vectors and loose ends."""
        k, width = self._k, self._width
        start = k.let(first + k.size(self.skew))
        head = k.let(smaller(cast("int32", -start & (width - 1)), count))
        vectors = k.let(tirx.truncdiv(count - head, width))
        base = k.let((start + head) >> (width.bit_length() - 1))
        return Cover(base, head, vectors, k.let(count - vectors * width), width)

    def shared_out(
        self, first: Expr, cover: Cover, unroll: int
    ) -> Iterator[tuple[list[Expr], Expr]]:
        """Emit loops in which a workgroup takes the elements of a cover from `first` on. Gives
        neighbours, and the place of their first."""
        k = self._k
        with k.loop(k.thread, cover.vectors, k.threads * unroll) as at:
            places = [k.let(at + u * k.threads) for u in range(unroll)]
            packed = [self.fetch(cover.base + smaller(i, cover.vectors - 1)) for i in places]
            for u, (place, each) in enumerate(zip(places, packed, strict=True)):
                with k.when(place < cover.vectors if u else None):
                    yield self.unpack(each), cover.head + place * self._width
        with k.when(k.thread < cover.loose):
            place = k.let(cover.loose_place(k.thread))
            yield [k.buffer(self._name, self._dtype)[first + place]], place


@dataclass(frozen=True)
class Cover:
    base: Expr
    """The index of the first whole vector."""
    head: Expr
    vectors: Expr
    loose: Expr
    """How many elements lie before and after the whole vectors."""
    width: int

    def loose_place(self, i: Expr) -> Expr:
        return tirx.Select(i < self.head, i, i + self.vectors * self.width)
