"""Planning counts. The host works out edges and tables; kernels do all the counting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..language import dtypes
from ..language.bins import MAX_BINS, edges_for
from ..language.graph import UNKNOWN, Node
from ..language.kernel import LINE, Kernel, KernelGraph, Row
from ..language.primitives import PRIMITIVES
from ..runtime.context import KEPT_CONSTANT
from ..runtime.layout import Layout, View
from ..runtime.plan import CheckTotal
from . import canonical
from .binning import BYTE_VALUES, binning_between, binning_for, kernels_between, kernels_for
from .maps import as_lines, conversion, copy, mapped, zeros
from .planner import Planner
from .reductions import UNSEEDED, reduce

_FEW_SLICES, _LONG_SLICE, _FEW_COUNTS = 64, 1 << 23, 1 << 16


def plan(planner: Planner, node: Node, sources: Sequence[View], out: View | None) -> list[View]:
    """The sources are what is counted, and then any weights."""
    x, *weights = sources
    counter = _Counter(planner, node, *weights)
    if node.op == "bincount":
        return [_bincount(counter, x, out)]
    return (_between_edges if node.op == "edge_histogram" else _histogram)(counter, x)


def numbers(planner: Planner, x: View) -> np.ndarray[Any, Any]:
    """A copy on the host, in a dtype that NumPy has."""
    if x.dtype != "bfloat16":
        return planner.read(x)
    upper_halves = planner.read(x.retyped("uint16")).astype(np.uint32)
    upper_halves <<= 16
    return upper_halves.view(np.float32)


class _Counter:
    """Launches the kernels that count for a node, with its weights if it has any."""

    def __init__(self, planner: Planner, node: Node, weights: View | None = None) -> None:
        self.planner, self.node, self.weights = planner, node, weights
        self._result = node.outputs[0].dtype
        if self._result not in planner.backend.dtypes:
            raise TypeError(f"{planner.backend} has no {self._result}, the dtype of these counts")

    def _weighted(self, kernel: Kernel) -> Kernel:
        if self.weights is None or PRIMITIVES[kernel.op].kind != "count":
            return kernel
        inputs = (Row("input", dtype, (), LINE) for dtype in (kernel.dtype, self.weights.dtype))
        count = Row(kernel.op, kernel.result, ((0, 0), (1, 0)), self._result)
        return Kernel.of(KernelGraph((*inputs, count), ((2, 0),)))

    def foresee(self, *kernels: Kernel) -> None:
        self.planner.modules.foresee(*map(self._weighted, kernels))

    def table(self, data: np.ndarray[Any, Any]) -> View:
        """A small one is uploaded once for many calls. A large one is not kept."""
        return (self.planner.constant if data.nbytes <= KEPT_CONSTANT else self.planner.upload)(
            data
        )

    def count(
        self, kernel: Kernel, inputs: Sequence[View], out: View | None, bins: int, **scalars: Any
    ) -> View:
        """The inputs are any tables, and then what is counted."""
        planner, axes = self.planner, self.node.axes
        x, lines = as_lines(planner, inputs[-1].retyped(kernel.dtype), axes)
        kept = canonical.reduced(x.layout, axes, self._result)
        layout = Layout.dense((*kept.shape, bins), self._result, [*kept.order, len(kept.shape)])
        if not (x.layout.size and bins):
            return zeros(planner, layout)
        read = [x] if self.weights is None else [x, self._laid_like(self.weights, x)]
        counts = planner.output(layout, out, *read)
        operands = [*inputs[:-1], *read, counts]
        planner.launch(self._weighted(kernel), operands, **lines._asdict(), bins=bins, **scalars)
        return counts

    def _laid_like(self, weights: View, x: View) -> View:
        """A kernel reads both at the same places."""
        weights = weights.seen_as(weights.layout.broadcast(x.shape))
        layout = x.layout.compact(weights.dtype)
        return weights if weights.layout == layout else copy(self.planner, weights, layout)


def _bounding_kernels(dtype: str) -> list[Kernel]:
    ops = ("minmax", "nanmin", "nanmax") if dtype in dtypes.FLOATS else ("minmax",)
    return [Kernel(op, dtype, dtype) for op in ops]


def _bounds(planner: Planner, x: View) -> list[Any]:
    """The least and greatest value that is not NaN."""

    def found_by(kernel: Kernel) -> list[Any]:
        results = reduce(planner, kernel, x, range(len(x.shape)), None, None, **UNSEEDED)
        return [numbers(planner, each).flat[0] for each in results]

    both, *skipping_nan = _bounding_kernels(x.dtype)
    low, high = found_by(both)
    return [low, high] if low == low else [found_by(kernel)[0] for kernel in skipping_nan]


def _countable_values(counter: _Counter, x: View) -> int:
    """How many values its dtype has, if counting them all and dropping the empty last bins is
    quicker than a first pass for the largest; otherwise 0."""
    slices = canonical.reduced(x.layout, counter.node.axes, "int64").size
    if slices > _FEW_SLICES or counter.weights is not None:
        return 0
    if x.dtype in ("bool", "uint8"):
        return BYTE_VALUES
    is_long = counter.planner.backend.kind == "cpu" and x.layout.size >= slices * _LONG_SLICE
    return 1 << 16 if x.dtype == "uint16" and is_long else 0


def _tries_minlength(counter: _Counter, x: View) -> bool:
    """Whether to count up to `minlength` first, and look for the largest value only if that
    leaves some out. A GPU counts nearly as quickly as it reads."""
    node = counter.node
    counts = canonical.reduced(x.layout, node.axes, "int64").size * node.options["minlength"]
    is_gpu = counter.planner.backend.kind != "cpu"
    return (
        is_gpu
        and counter.planner.may_guess
        and counter.weights is None
        and 0 < counts <= _FEW_COUNTS
    )


def _bincount(counter: _Counter, x: View, out: View | None) -> View:
    planner, node = counter.planner, counter.node
    kernel, inputs, bins = Kernel("bincount", x.dtype, "int64"), [x], node.options["minlength"]
    planner.modules.foresee(*_bounding_kernels(x.dtype))
    if x.dtype == "bool":
        kernel, (table,), *_ = binning_between("bool", np.arange(3), clamp=False)
        inputs.insert(0, counter.table(table))
    if node.outputs[0].shape[-1] != UNKNOWN:
        return counter.count(kernel, inputs, out, bins)
    if values := _countable_values(counter, x):
        counts = counter.count(kernel, inputs, None, values)
        used = np.flatnonzero(planner.read(counts).reshape(-1, values).any(axis=0))
        length = max(bins, int(used.max(initial=0)) + 1)
        return counts.narrow(len(counts.shape) - 1, 0, length)
    if _tries_minlength(counter, x):
        counts = counter.count(kernel, inputs, None, bins)
        planner.add(CheckTotal(counts.layout.size, x.layout.size), [counts])
        return counts
    low, high = map(int, _bounds(planner, x))
    if low < 0:
        raise ValueError(f"bincount takes no negative values, but the input holds {low}")
    if high >= MAX_BINS:
        raise ValueError(f"bincount has at most {MAX_BINS} bins, but the input holds {high}")
    return counter.count(kernel, inputs, out, max(bins, high + 1))


def _histogram(counter: _Counter, x: View) -> list[View]:
    planner, node = counter.planner, counter.node
    bins, limits, clamp = (node.options[name] for name in ("bins", "limits", "clamp"))
    if (dtype := node.outputs[1].dtype) not in planner.backend.dtypes:
        raise TypeError(f"{planner.backend} has no {dtype}, which the edges for {x.dtype} need")
    counter.foresee(*_bounding_kernels(x.dtype), *kernels_for(x.dtype))
    found = _bounds(planner, x) if limits is None and x.layout.size else []
    edges = edges_for(x.dtype, bins, limits, found)
    kernel, (table,), scalars, unit = binning_for(x.dtype, edges, limits, clamp)
    if unit == 2:
        x = mapped(planner, Kernel("halve", x.dtype, x.dtype), [x], None)
    elif unit != 1:
        divisor = planner.constant(np.array(unit))
        x = mapped(planner, Kernel("divide", x.dtype, x.dtype), [x, divisor], None)
    edges_there = counter.table(edges)
    inputs = [edges_there if table is edges else counter.table(table), x]
    del edges, table  # many take little more memory than the results
    return [counter.count(kernel, inputs, None, bins, **scalars), edges_there]


def _between_edges(counter: _Counter, x: View) -> list[View]:
    """The counts; and the edges, if the node gives them back."""
    node, backend = counter.node, counter.planner.backend
    edges, clamp = node.options["edges"], node.options["clamp"]
    if (dtype := dtypes.name_of(edges.dtype)) not in backend.dtypes:
        raise TypeError(f"{backend} has no {dtype}; give the edges in a dtype that it has")
    counter.foresee(
        *kernels_between(x.dtype), *(conversion(each, each) for each in dtypes.UNSIGNED)
    )
    kernel, tables, scalars, _ = binning_between(x.dtype, edges, clamp)
    inputs = [*map(counter.table, tables), x]
    counts = counter.count(kernel, inputs, None, len(edges) - 1, **scalars)
    return [counts, *(counter.table(edges) for _ in node.outputs[1:])]
