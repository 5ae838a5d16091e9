"""A loop's states: how they are nested in tuples, and the dtypes that they settle to."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .host import Number, plain
from .line import Line


class Structure:
    """How a loop's first state is nested in tuples, which every step must keep."""

    def __init__(self, start: Any, loop: str) -> None:
        self._start, self._loop = start, loop

    def flat(self, state: Any) -> list[Any]:
        return [*self._leaves(state, self._start)]

    def built(self, leaves: Sequence[Any]) -> Any:
        return _built(self._start, iter(leaves))

    def _leaves(self, state: Any, like: Any) -> Iterator[Any]:
        if _described(state) != _described(like):
            raise TypeError(
                f"a step of {self._loop} was given {_described(like)} as its state, "
                f"but returned {_described(state)}"
            )
        if isinstance(like, tuple) and like:
            for pair in zip(state, like, strict=True):
                yield from self._leaves(*pair)
        elif isinstance(state, Line | Number | int | float | np.generic | np.ndarray):
            yield state
        else:
            raise TypeError(
                f"a state of {self._loop} must be a number, a NumPy array or a tuple of them, "
                f"not {state!r:.40}"
            )


def _described(state: Any) -> str:
    return f"a tuple of {len(state)}" if isinstance(state, tuple) else "a single state"


def _built(like: Any, leaves: Iterator[Any]) -> Any:
    if not isinstance(like, tuple):
        return next(leaves)
    return getattr(like, "_make", tuple)([_built(each, leaves) for each in like])


class Kind(NamedTuple):
    """What a state is, apart from its numbers."""

    dtype: np.dtype[Any]
    is_weak: bool
    """Whether it is a Python number, which takes the dtype of what it meets."""
    length: int | None
    """None for a value."""

    @property
    def _promoting(self) -> Any:
        return self.dtype.type(0).item() if self.is_weak else self.dtype

    def joined(self, other: Kind) -> Kind:
        dtype = np.result_type(self._promoting, other._promoting)
        length = other.length if self.length is None else self.length
        return Kind(dtype, self.is_weak and other.is_weak, length)

    def widened_for(self, start: Kind) -> Kind:
        """A step that gives integers may start from a fraction, which they cannot hold."""
        return self if np.can_cast(start.dtype, self.dtype, "same_kind") else self.joined(start)

    def holding(self, state: Any) -> Any:
        """A state on the host, as one of this kind."""
        shape = () if self.length is None else self.length
        array = np.broadcast_to(state, shape).astype(self.dtype)
        return array.item() if self.is_weak else array[()]


def kind_of(state: Any) -> Kind:
    if isinstance(state, Line):
        return Kind(state.dtype, state.is_weak, state.length if state.ndim else None)
    array = np.asarray(plain(state))
    if array.ndim > 1:
        raise TypeError(f"a state must be a value or a line, not an array of shape {array.shape}")
    return Kind(array.dtype, type(plain(state)) in (int, float), len(array) if array.ndim else None)


def settled(advance: Callable[[Sequence[Any]], Sequence[Any]], states: Sequence[Any]) -> list[Kind]:
    """The states' kinds, once further steps change nothing. States that take turns at several
    dtypes get one that holds them all."""
    seen = [[kind_of(x) for x in states]]
    while True:
        states = advance(states)
        kinds = [kind_of(x) for x in states]
        for before, after in zip(seen[-1], kinds, strict=True):
            if before.length not in (None, after.length) and (
                before.length != 1 or after.length is None
            ):
                now = "a value" if after.length is None else f"one of length {after.length}"
                raise ValueError(f"a step turned a line of length {before.length} into {now}")
        if kinds in seen:
            for others in seen[seen.index(kinds) + 1 :]:
                kinds = [*map(Kind.joined, kinds, others)]
            return kinds
        seen.append(kinds)
