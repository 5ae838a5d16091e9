"""A reduction or scan whose slices span several chunks: each chunk's share, and how shares merge.

Kernels of single primitives reduce a chunk to a state. The states merge in NumPy, floats in
float64, by the same combiners that kernels use.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ..expressions import combiners
from ..expressions.combiners import MEAN_SCALE, Moments, Pair, Ranking, add_pairs, collapse
from ..expressions.ranges import is_large, restored_mean, shrunk, unit
from ..language import dtypes
from ..language.definition import Definition, Operand, Trace
from ..language.functions import reduce
from ..language.graph import Node, nodes_of
from ..language.kernel import Kernel
from ..language.primitives import PRIMITIVES, Combiner, Primitive
from ..planning.calls import all_nan
from ..planning.reductions import UNSEEDED
from .tasks import Block, Call, Index

State = Any
"""Arrays that keep the reduced axes, in a form that depends on the combiner."""

_POPULATION = {"ddof": 0.0, "root": True}
"""The scalars with which a variance's kernel gives the standard deviation of a chunk."""
_COUNT = Kernel("count_nonzero", "bool", "int64")


def kernels(trace: Trace) -> list[Kernel]:
    """Those that a call's tasks may launch on Dask's chunks, besides the ones that it plans."""
    found = []
    for node in nodes_of(trace.outputs):
        if node.kind == "scan":
            if (kernel := scan_kernel(node)).result != node.outputs[0].dtype:
                found.append(kernel)
        elif node.kind == "reduce":
            reduction = Reduction.of(node)
            found += [reduction.kernel, *(k for each in reduction.merges for k in each.kernels)]
    return list(dict.fromkeys(found))


def scan_kernel(node: Node) -> Kernel:
    """What scans a chunk. Sums in half precision are taken in float32."""
    dtype, result = node.inputs[0].dtype, node.outputs[0].dtype
    wide = dtypes.working_type(result)
    return Kernel(node.op, dtype if wide == result else wide, wide)


def as_pair(total: Block) -> Pair:
    """A chunk's sum, ready to be added to others. Integers keep their type, and wrap."""
    total = total.astype(np.float64) if total.dtype.name in dtypes.FLOATS else total
    return Pair(total, np.zeros_like(total))


class Reduction(NamedTuple):
    """A node that reduces, as tasks know it."""

    kernel: Kernel
    """The primitive's own. Sums in half precision are taken in float32."""
    axes: Index
    lengths: Index
    """The whole array's, along the `axes`."""
    options: Mapping[str, Any]

    @staticmethod
    def of(node: Node) -> Reduction:
        (x,), axes = node.inputs, tuple(sorted(node.axes))
        types = x.dtype, node.outputs[-1].dtype
        kernel = Kernel(node.op, *map(dtypes.working_type if node.primitive.adds else str, types))
        return Reduction(kernel, axes, tuple(x.shape[axis] for axis in axes), dict(node.options))

    @property
    def primitive(self) -> Primitive:
        return PRIMITIVES[self.kernel.op]

    @property
    def merges(self) -> list[Merge]:
        """One for each result."""
        return [_MERGES[name](self, at) for at, name in enumerate(self.primitive.combiners)]

    def states(self, call: Call, block: Block, origin: Index) -> tuple[State, ...]:
        """Of the chunk whose first element is at `origin` in the whole array."""
        chunk = Chunk(call, self, np.asarray(block, dtypes.to_numpy(self.kernel.dtype)), origin)
        return tuple(each.state(chunk) for each in self.merges)

    def combine(self, a: Sequence[State], b: Sequence[State]) -> tuple[State, ...]:
        return tuple(each.combine(p, q) for each, p, q in zip(self.merges, a, b, strict=True))

    def result(self, position: int, states: Sequence[State]) -> Block:
        return self.merges[position].result(states[position])


@Definition
def _reduce(
    x: Operand, op: str, axes: Index, result: str, scalars: Any, device: str | None = None
) -> Any:
    """With no check: a slice may be all NaN in one chunk alone, which is no error."""
    return reduce(op, x, axes, result, is_checked=False, **dict(scalars))


@dataclass
class Chunk:
    """One chunk, and what the results of a reduction share of the work on it."""

    call: Call
    reduction: Reduction
    block: Block
    origin: Index

    def reduce(self, kernel: Kernel, block: Block, **scalars: Any) -> Sequence[Block]:
        arguments = {"op": kernel.op, "axes": self.reduction.axes, "result": kernel.result}
        found: Sequence[Block] = self.call.run(
            _reduce, block, **arguments, scalars=(*scalars.items(),)
        )
        return found

    @cached_property
    def results(self) -> Sequence[Block]:
        """The primitive's own, but with a standard deviation in place of a variance."""
        scalars = {name: _POPULATION.get(name, x) for name, x in self.reduction.options.items()}
        return self.reduce(self.reduction.kernel, self.block, **scalars)

    @cached_property
    def lengths(self) -> Index:
        return tuple(self.block.shape[axis] for axis in self.reduction.axes)

    @cached_property
    def size(self) -> Block:
        """How many elements of each slice take part."""
        if self.reduction.primitive.skips_nan:
            return self.reduce(_COUNT, self.block == self.block)[0]
        return np.int64(math.prod(self.lengths))


@dataclass
class Merge:
    """How one result of a reduction comes from many chunks."""

    reduction: Reduction
    position: int
    """Among the primitive's results."""

    @property
    def skips_nan(self) -> bool:
        return self.reduction.primitive.skips_nan

    @property
    def kernels(self) -> list[Kernel]:
        """All that `state` launches, besides the primitive's own."""
        return []

    def state(self, chunk: Chunk) -> State:
        return chunk.results[self.position]

    def combine(self, a: State, b: State) -> State:
        raise NotImplementedError

    def result(self, state: State) -> Block:
        return state


class _Sum(Merge):
    def state(self, chunk: Chunk) -> Pair:
        return as_pair(chunk.results[self.position])

    def combine(self, a: Pair, b: Pair) -> Pair:
        return add_pairs(a, b)

    def result(self, state: Pair) -> Block:
        return collapse(state)


class _Sums(NamedTuple):
    size: Block
    total: Pair
    shrunk: Pair
    """The total scaled down, for where it overflows."""


class _Mean(Merge):
    @property
    def _sum(self) -> Kernel:
        """Integers of up to 32 bits are summed exactly."""
        dtype = self.reduction.kernel.dtype
        result = "float64" if dtypes.ITEMSIZE[dtype] == 8 else dtypes.sum_type(dtype)
        return Kernel("nansum" if self.skips_nan else "sum", dtype, result)

    @property
    def kernels(self) -> list[Kernel]:
        return [self._sum, *[_COUNT] * self.skips_nan]

    def state(self, chunk: Chunk) -> _Sums:
        total = chunk.reduce(self._sum, chunk.block)[0].astype(np.float64)
        small = shrunk(total)
        if not np.isfinite(total).all():
            mean = chunk.results[self.position].astype(np.float64)
            small = np.where(np.isfinite(total), small, shrunk(mean) * chunk.size)
        return _Sums(chunk.size, as_pair(total), as_pair(small))

    def combine(self, a: _Sums, b: _Sums) -> _Sums:
        return _Sums(a.size + b.size, add_pairs(a.total, b.total), add_pairs(a.shrunk, b.shrunk))

    def result(self, state: _Sums) -> Block:
        total, small = collapse(state.total), collapse(state.shrunk)
        rescued = restored_mean(small / state.size, 1 / unit(small))
        return np.where(np.isfinite(total), total / state.size, rescued)


class _Moments(Merge):
    def _mean(self, dtype: str) -> Kernel:
        return Kernel("nanmean" if self.skips_nan else "mean", dtype, dtypes.mean_type(dtype))

    @property
    def kernels(self) -> list[Kernel]:
        mean = self._mean(self.reduction.kernel.dtype)
        return [mean, self._mean(mean.result), *[_COUNT] * self.skips_nan]

    def state(self, chunk: Chunk) -> Moments:
        """Far from zero, a rounded mean is too coarse to compare chunks by. The mean of the
        deviations from it is its error."""
        block, kernel = chunk.block, self._mean(self.reduction.kernel.dtype)
        own = dict(zip(self.reduction.primitive.combiners, chunk.results, strict=True))
        mean = own["mean"] if "mean" in own else chunk.reduce(kernel, block)[0]
        error = np.zeros_like(mean)
        if block.itemsize > 2:  # narrower integers are never that far from zero
            (error,) = chunk.reduce(self._mean(kernel.result), block - mean)
            error = np.where(np.isfinite(error), error, 0)  # nor is data whose range overflows
        mean, error, std = (
            np.where(chunk.size > 0, each.astype(np.float64), 0)
            for each in (mean, error, chunk.results[self.position])
        )
        squares = std**2 * chunk.size
        squares = np.where(is_large(squares), -(shrunk(std) ** 2) * chunk.size, squares)
        return Moments(chunk.size, Pair(mean * MEAN_SCALE, error * MEAN_SCALE), as_pair(squares))

    def combine(self, a: Moments, b: Moments) -> Moments:
        return combiners.pool(a, b, may_overflow=True)

    def result(self, state: Moments) -> Block:
        scalars, size = {**_POPULATION, **self.reduction.options}, state.size.astype(np.float64)
        freedom = combiners.degrees_of_freedom(size, scalars["ddof"], skip_nan=self.skips_nan)
        squares = collapse(state.squares)
        return combiners.spread(squares, freedom, scalars["root"], may_overflow=True)


@dataclass
class _Extreme(Merge):
    largest: bool

    @property
    def ranking(self) -> Ranking:
        return Ranking(self.largest, self.skips_nan)

    def combine(self, a: State, b: State) -> State:
        return self.ranking.pick(a, b)


class _FirstExtreme(_Extreme):
    """Its state is the extreme, and its position in the whole slice."""

    @property
    def kernels(self) -> list[Kernel]:
        dtype = self.reduction.kernel.dtype
        return [Kernel(self.reduction.primitive.position_of, dtype, dtype)]

    def state(self, chunk: Chunk) -> State:
        (value,) = chunk.reduce(self.kernels[0], chunk.block, **UNSEEDED)
        position = chunk.results[self.position]
        if self.skips_nan:  # a slice of nothing but NaN has no position
            position = np.where(np.isnan(value), 0, position)
        in_chunk = np.unravel_index(position, chunk.lengths)
        axes, lengths = self.reduction.axes, self.reduction.lengths
        in_whole = [chunk.origin[axis] + at for axis, at in zip(axes, in_chunk, strict=True)]
        return value, np.ravel_multi_index(in_whole, lengths)

    def combine(self, a: State, b: State) -> State:
        return self.ranking.pick_first(a, b)

    def result(self, state: State) -> Block:
        value, position = state
        if self.skips_nan and np.isnan(value).any():
            raise all_nan(self.reduction.kernel.op)
        return position


_MERGES: dict[Combiner, Callable[[Reduction, int], Merge]] = {
    "sum": _Sum,
    "mean": _Mean,
    "moments": _Moments,
    "least": partial(_Extreme, largest=False),
    "greatest": partial(_Extreme, largest=True),
    "first_least": partial(_FirstExtreme, largest=False),
    "first_greatest": partial(_FirstExtreme, largest=True),
}
