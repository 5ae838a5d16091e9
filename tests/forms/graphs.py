"""Graphs of several primitives, which a template can or cannot take, and NumPy's results."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tvmkern.language.kernel import LINE, KernelGraph, Row


class Case(NamedTuple):
    graph: KernelGraph
    reference: Callable | None = None
    """Along axis 1."""


def graph(dtype, *steps, outputs=None):
    """A step is "op[:dtype] row ...". Row 0 is the input, and the last is the output."""
    rows = [Row("input", dtype, (), LINE)]
    for step in steps:
        name, *inputs = step.split()
        op, _, result = name.partition(":")
        reads = tuple((int(row), 0) for row in inputs)
        rows.append(Row(op, result or dtype, reads, LINE if op == "input" else ""))
    return KernelGraph(tuple(rows), tuple((row, 0) for row in outputs or [len(rows) - 1]))


FUSED = {
    "sqrt(sum(x * x))": Case(
        graph("float32", "multiply 0 0", "sum 1", "sqrt 2"),
        lambda x: np.linalg.norm(x.astype(float), axis=1),
    ),
    "count_nonzero(x < abs(x))": Case(
        graph("float32", "absolute 0", "less:bool 0 1", "count_nonzero:int64 2"),
        lambda x: (x < 0).sum(1),
    ),
    "mean(x) / sum(abs(x))": Case(
        graph("float32", "mean 0", "absolute 0", "sum 2", "divide 1 3"),
        lambda x: x.mean(1, float) / np.abs(x).sum(1, float),
    ),
    "argmax(abs(x))": Case(
        graph("float32", "absolute 0", "argmax:int64 1"), lambda x: np.abs(x).argmax(1)
    ),
    "argmin(-float32(bytes))": Case(
        graph("uint8", "convert:float32 0", "negative:float32 1", "argmin:int64 2"),
        lambda x: x.argmax(1),
    ),
    "max(-integers)": Case(graph("int32", "negative 0", "max 1"), lambda x: -x.min(1)),
    "sum(-words)": Case(graph("uint64", "negative 0", "sum 1"), lambda x: (-x).sum(1)),
    "sum(bytes * bytes)": Case(
        graph("uint8", "multiply 0 0", "sum:uint64 1"), lambda x: (x * x).sum(1)
    ),
}
UNFIT = {
    "x / sum(x)": Case(graph("float32", "sum 0", "divide 0 1")),
    "sum(x - mean(x))": Case(graph("float32", "mean 0", "subtract 0 1", "sum 2")),
    "sum(sum(x))": Case(graph("float32", "sum 0", "sum 1")),
    "sum(x * y)": Case(graph("float32", "input", "multiply 0 1", "sum 2")),
    "sum(x), -x": Case(graph("float32", "sum 0", "negative 0", outputs=[1, 2])),
    "mean(x) + var(x)": Case(graph("float32", "mean 0", "var 0", "add 1 2")),
    "argmax(x), sum(x)": Case(graph("int32", "argmax:int64 0", "sum:int64 0", outputs=[1, 2])),
    "sum(cumsum(x))": Case(graph("float32", "cumsum 0", "sum 1")),
    "cumsum(x) - x": Case(graph("float32", "cumsum 0", "subtract 1 0")),
    "cumsum(cumsum(x))": Case(graph("float32", "cumsum 0", "cumsum 1")),
    "max(moving_min(x))": Case(graph("uint8", "moving_min 0", "max 1")),
    "moving_max(moving_min(x))": Case(graph("uint8", "moving_min 0", "moving_max 1")),
    "moving_min(-x)": Case(graph("float32", "negative 0", "moving_min 1")),
    "x - opening(x)": Case(graph("float32", "opening 0", "subtract 0 1")),
    "bincount(~x)": Case(graph("uint8", "invert 0", "bincount:int64 1")),
    "-x": Case(graph("float32", "negative 0")),
}
