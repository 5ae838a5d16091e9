"""The places in which a GPU holds a line."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ...builder.kernel import Buffer
from ...builder.values import (
    Expr,
    both,
    cast,
    dtype_of,
    held_as,
    itemsize,
    nonzero,
    reinterpret,
    select,
)
from ...fused.evaluator import Place
from ..workgroup import Workgroup, load_where


def word_for(dtype: str) -> str:
    return "uint64" if itemsize(dtype) == 8 else "uint32"


@dataclass(frozen=True)
class Words:
    """An array of whole words, as elements of a type that may be narrower."""

    k: Workgroup
    buffer: Buffer
    dtype: str

    @staticmethod
    def local(k: Workgroup, dtype: str, count: int) -> Words:
        return Words(k, k.array(dtype if itemsize(dtype) >= 4 else "uint32", count), dtype)

    def __getitem__(self, index: Expr | int) -> Expr:
        word = self.buffer[index]
        if self.dtype == "bool":
            return self.k.let(nonzero(word))
        return self.k.let(reinterpret(held_as(self.dtype), self._resized(word, self.dtype)))

    def __setitem__(self, index: Expr | int, value: Expr) -> None:
        self.buffer[index] = reinterpret(self.buffer.dtype, self._resized(value, self.buffer.dtype))

    def _resized(self, value: Expr, to: str) -> Expr:
        """A float32 in a 64-bit word goes by way of its bits."""
        if self.dtype != "float32" or itemsize(to) == itemsize(dtype_of(value)):
            return self.k.let(value)
        return self.k.let(reinterpret("uint32", self.k.let(value)))


@dataclass(frozen=True)
class InRegisters:
    """Each thread has its own elements, and can read no others."""

    words: Words

    def load(self, place: Place) -> Expr:
        assert place.item is not None
        return self.words[place.item]

    def store(self, place: Place, value: Expr) -> None:
        self.words[place.item] = value


@dataclass(frozen=True)
class InSharedMemory:
    words: Words
    origin: Callable[[], Expr]
    """Where the line begins that the thread is working on."""

    def _index(self, place: Place) -> Expr:
        first, count, spacing = (cast("int32", x) for x in place.pace or (place.index, 0, 0))
        return first + count * spacing

    def load(self, place: Place) -> Expr:
        """A pass's own places all lie within the room, whether or not they count."""
        index = self._index(place)
        if place.mask and place.item is None:
            index = select(place.mask.holds, index, 0)
        return self.words[self.origin() + index]

    def store(self, place: Place, value: Expr) -> None:
        with self.words.k.when(place.mask and place.mask.holds):
            self.words[self.origin() + self._index(place)] = value


@dataclass(frozen=True)
class InDeviceMemory:
    k: Workgroup
    buffer: Buffer
    start: Expr
    step: Expr
    may_store: Expr | None = None
    is_scratch: bool = False
    """Whether the workgroup both writes and reads it."""

    def _index(self, place: Place) -> Expr:
        """A thread's elements share the costly products."""
        if place.pace is None:
            return self.start + place.index * self.step
        k, (first, count, spacing) = self.k, place.pace
        return k.let(self.start + first * self.step) + count * k.let(spacing * self.step)

    def load(self, place: Place) -> Expr:
        k, index = self.k, self._index(place)
        if place.mask is None:
            return self.buffer[index]
        load = load_where if self.is_scratch else k.dialect.load_input
        return load(k, self.buffer, index, place.mask.holds)

    def store(self, place: Place, value: Expr) -> None:
        conditions = [x for x in (place.mask and place.mask.holds, self.may_store) if x is not None]
        k, index, counts = self.k, self._index(place), both(*conditions) if conditions else None
        if counts is None or self.is_scratch:
            with k.when(counts):
                self.buffer[index] = value
        else:
            k.dialect.store_output(k, self.buffer, index, counts, value)
