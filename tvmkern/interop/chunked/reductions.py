"""Reductions across chunks: a partial result for each chunk, merged in a tree."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...language import dtypes
from ...language.graph import Node
from ..partial_results import Reduction, State
from ..tasks import Block, Call, Index
from .blocks import Lazy, boundaries, mapped, merged


def evaluate(call: Call, node: Node, x: Lazy) -> list[Lazy]:
    reduction = Reduction.of(node)
    states = mapped(call, partial(_states, call, reduction, boundaries(x.chunks)), x, placed=True)
    state = merged(states, node.axes, partial(Reduction.combine, reduction), keepdims=True)
    return [
        mapped(call, partial(_result, reduction, y.position, y.dtype), state, dtype=y.dtype)
        for y in node.outputs
    ]


def _states(
    call: Call, reduction: Reduction, starts: Sequence[Index], position: Index, block: Block
) -> tuple[State, ...]:
    origin = tuple(along[at] for along, at in zip(starts, position, strict=True))
    return reduction.states(call, block, origin)


def _result(reduction: Reduction, position: int, dtype: str, states: Sequence[State]) -> Block:
    return np.asarray(reduction.result(position, states), dtypes.to_numpy(dtype))
