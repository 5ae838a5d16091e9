"""A view with gaps as a reduction's canonical problem, so that it is read where it lies."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from ..language.dtypes import ITEMSIZE
from ..runtime.layout import View
from .canonical import Lines

_SHORT = 32
"""Fewer elements fill no vector, so a longer axis is the better one to go along, gaps or not."""
_WORTH_JOINING = 256
"""A CPU joins short rows that lie evenly apart, which pays if they have so many elements in all."""
_SHUFFLED = 4
"""Dense rows up to this length are sorted into lanes by shuffles, which is quicker still."""
LEAST_IN_LAUNCH = {"cpu": 1 << 16, "gpu": 1 << 22}
"""With fewer elements in each of several launches, copying a slab at a time is quicker."""


class _Axis(NamedTuple):
    length: int = 1
    stride: int = 0


class Strided(NamedTuple):
    source: View
    """It starts at the first element to be read."""
    lines: Lines
    strides: tuple[int, ...]
    """Over outer, n, inner, and the batch's two axes."""
    subentries: int
    """The length of the batch's second axis."""
    offsets: list[int]
    """Kept axes that the problem has no room for take a launch for each of these, in elements."""


def dense(x: View, lines: Lines) -> Strided:
    _, outer, n, inner = lines
    return Strided(x, lines, (n * inner, inner, 1, outer * n * inner, 0), 1, [0])


def side_by_side(problem: Strided) -> Strided:
    """For a CPU, rows too short for a vector as columns, so that a lane takes each row."""
    (batch, outer, n, inner), (pitch, step, _, *others) = problem.lines, problem.strides
    is_short = n < (_SHORT if ITEMSIZE[problem.source.dtype] <= 2 else _SHORT // 2)
    is_shuffled = 1 < n <= _SHUFFLED and (pitch, step, batch) == (n, 1, 1)
    if inner > 1 or outer < 2 * _SHORT or not is_short or is_shuffled:
        return problem
    return problem._replace(lines=Lines(batch, 1, n, outer), strides=(0, step, pitch, *others))


def as_strided(x: View, axes: Sequence[int], *, ordered: bool) -> Strided | None:
    """None if it has too many axes that do not merge.

    Results come in the order of `x.layout.order`. With `ordered`, a slice's elements keep C's.
    """
    shape, strides, _ = x.layout
    kept = _merged([_Axis(shape[a], strides[a]) for a in x.layout.order if a not in axes])
    along = [_Axis(shape[a], strides[a]) for a in sorted(axes)]
    if not ordered:  # so it may as well go up through memory
        x = x.seen_as(x.layout, sum((n - 1) * step for n, step in along if step < 0))
        along = sorted((_Axis(n, abs(step)) for n, step in along), key=_slowest_first)
    *batch, n = _merged(along) or [_Axis()]

    inner = kept.pop() if kept and _is_better_for_vectors(kept[-1], n) else _Axis()
    is_cpu = x.backend.kind == "cpu"
    is_worth_joining = batch and n.length * batch[-1].length >= _WORTH_JOINING
    is_joined = inner.length == 1 and (is_worth_joining or not is_cpu)
    if batch and not (ordered or is_joined) and n.length < _SHORT <= max(batch).length:
        n, batch[batch.index(max(batch))] = max(batch), n
    *looped, outer = kept or [_Axis()]
    launches = prod(axis.length for axis in looped)
    least = LEAST_IN_LAUNCH["cpu" if is_cpu else "gpu"]
    if len(batch) > 2 or (looped and x.layout.size < launches * least):
        return None
    entry, subentry, *_ = *batch, _Axis(), _Axis()
    places = product(*([i * step for i in range(length)] for length, step in looped))
    return Strided(
        x,
        Lines(entry.length * subentry.length, outer.length, n.length, inner.length),
        tuple(axis.stride for axis in (outer, n, inner, entry, subentry)),
        subentry.length,
        [*map(sum, places)],
    )


def _slowest_first(axis: _Axis) -> tuple[bool, int]:
    """A broadcast axis counts as the slowest."""
    return axis.stride != 0, -axis.stride


def _merged(axes: Sequence[_Axis]) -> list[_Axis]:
    found: list[_Axis] = []
    for length, stride in axes:
        if length > 1 and found and found[-1].stride == length * stride:
            found[-1] = _Axis(found[-1].length * length, stride)
        elif length > 1:
            found.append(_Axis(length, stride))
    return found


def _is_better_for_vectors(kept: _Axis, reduced: _Axis) -> bool:
    if not kept.stride:
        return False
    if not reduced.stride or abs(kept.stride) < abs(reduced.stride):
        return True
    is_sliding = abs(kept.stride) == abs(reduced.stride)
    return is_sliding and reduced.length < min(8 * _SHORT, kept.length)
