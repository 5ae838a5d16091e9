"""Sums, extremes and their positions: a partial result for each chunk, merged in a tree."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...language import dtypes
from ...operations import reductions as kernels
from ...operations.statistics import Stats
from .blocks import (
    Block,
    Call,
    Index,
    Lazy,
    boundaries,
    is_split,
    mapped,
    merged,
    same_type,
    sum_type,
    widened,
)

State = tuple[Any, ...]
"""A partial result. Its arrays keep the reduced axes."""


def reduced(
    call: Call,
    x: Lazy,
    types: Sequence[Any],
    part: Callable[..., State],
    merge: Callable[[State, State], State],
    finish: Callable[[State], State] = tuple,
    placed: bool = False,
) -> list[Lazy]:
    """An array for each of `types`, from `finish` of the merged `part(call, chunk)`.

    Where every slice lies in one chunk, the function itself runs on the chunks.
    """
    axes, keepdims = call.axes(x), bool(call.options.get("keepdims"))
    if is_split(x, axes):
        states = mapped(call, partial(part, call), x, placed=placed)
        spare = () if keepdims else axes
    else:
        states, finish, spare = mapped(call, partial(_whole, call), x), tuple, ()
    state = merged(states, axes, merge, keepdims)
    return [
        mapped(call, partial(_result, finish, index, dtype, spare), state, dtype=dtype)
        for index, dtype in enumerate(types)
    ]


def _whole(call: Call, block: Block) -> State:
    result = call(block)
    if isinstance(result, Stats):
        return result.min, result.max, result.mean, result.std
    return result if isinstance(result, tuple) else (result,)


def _result(
    finish: Callable[[State], State], index: int, dtype: Any, spare: Index, state: State
) -> Block:
    return np.asarray(finish(state)[index], dtype).squeeze(spare)[()]


def fieldwise(combiners: Sequence[np.ufunc], a: State, b: State) -> State:
    return tuple(combine(p, q) for combine, p, q in zip(combiners, a, b, strict=True))


ADD = partial(fieldwise, [np.add])
BOUNDS = partial(fieldwise, [np.minimum, np.maximum])


def _kept(call: Call, block: Block) -> State:
    return _whole(Call(call.function, call.options | {"keepdims": True}), block)


def subtotal(call: Call, block: Block, dtype: np.dtype[Any]) -> Block:
    """A chunk's share of a sum in `dtype`. Floats go on in float64; integers wrap."""
    block, dtype = widened(block, dtype)
    function = kernels.nansum if call.skips_nan(block) else kernels.sum
    found = call.reduce(function, block, dtype=dtype)
    return found.astype(np.float64) if dtype.name in dtypes.FLOATS else found


def _total(call: Call, block: Block) -> State:
    return (subtotal(call, block, sum_type(call, block)),)


def total(call: Call, x: Lazy) -> Lazy:
    return reduced(call, x, [sum_type(call, x)], _total, ADD)[0]


def count_nonzero(call: Call, x: Lazy) -> Lazy:
    return reduced(call, x, [np.int64], _kept, ADD)[0]


_PICKS = {"min": np.minimum, "max": np.maximum, "nanmin": np.fmin, "nanmax": np.fmax}


def extreme(call: Call, x: Lazy) -> Lazy:
    return reduced(call, x, [same_type(x)], _kept, partial(fieldwise, [_PICKS[call.name]]))[0]


def minmax(call: Call, x: Lazy) -> tuple[Lazy, ...]:
    return tuple(reduced(call, x, [same_type(x)] * 2, _kept, BOUNDS))


def _candidate(bounds: Sequence[Index], call: Call, block: Block, position: Index) -> State:
    """A chunk's first extreme, and its index in the whole array."""
    value = call.reduce(getattr(kernels, call.name.replace("arg", "")), block)
    if call.skips_nan(block):  # a slice may be all NaN in this chunk alone, which is no error
        index = call.reduce(kernels.argmax, block == value)
    else:
        index = call(block, keepdims=True)
    origin = [starts[i] for starts, i in zip(bounds, position, strict=True)]
    if call.options.get("axis") is not None:
        return value, index + origin[call.options["axis"]]
    local = np.unravel_index(index, block.shape)
    places = [i + start for i, start in zip(local, origin, strict=True)]
    return value, np.ravel_multi_index(places, [starts[-1] for starts in bounds])


def _first_extreme(name: str, a: State, b: State) -> State:
    best = _PICKS[name.replace("arg", "")](a[0], b[0])
    a_is_best, b_is_best = ((v == best) | ((v != v) & (best != best)) for v in (a[0], b[0]))
    return best, np.where(a_is_best & ~(b_is_best & (b[1] < a[1])), a[1], b[1])


def _index(name: str, state: State) -> State:
    value, index = state
    if name.startswith("nan") and (value != value).any():
        raise ValueError(f"{name}: All-NaN slice encountered")
    return (index,)


def place(call: Call, x: Lazy) -> Lazy:
    part = partial(_candidate, boundaries(x))
    merge, finish = partial(_first_extreme, call.name), partial(_index, call.name)
    return reduced(call, x, [np.int64], part, merge, finish, placed=True)[0]
