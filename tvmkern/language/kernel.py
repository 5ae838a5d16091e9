"""Kernels: the part of a graph that one module computes, without shapes or run-time values."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from functools import lru_cache
from string import ascii_lowercase
from typing import NamedTuple

from .primitives import PRIMITIVES, Primitive

_FUSED = "fused_"
LINE, VALUE = "line", "value"
"""An input has a line of elements for each line, or one value."""

_TEMPLATES = {"reduce": "reduction", "scan": "scan", "window": "window", "count": "histogram"}

Reference = tuple[int, int]
"""A row, and one of its results."""


class Row(NamedTuple):
    """A primitive, or one of "input", "scalar" (given at run time) and "constant"."""

    op: str
    dtype: str
    """Of its result."""
    inputs: tuple[Reference, ...] = ()
    detail: str = ""
    """`LINE` or `VALUE` for an input; a constant's value."""


class KernelGraph(NamedTuple):
    """Each row reads earlier ones. Reductions, scans and windows all work along the lines."""

    rows: tuple[Row, ...]
    outputs: tuple[Reference, ...]

    @property
    def primitives(self) -> list[Primitive]:
        return [PRIMITIVES[row.op] for row in self.rows if row.op in PRIMITIVES]

    @property
    def is_elementwise(self) -> bool:
        return all(each.kind == "map" for each in self.primitives)

    def input_names(self) -> dict[int, str]:
        """By row. They sort as the rows do, which is the order of a module's operands."""
        rows = [index for index, row in enumerate(self.rows) if row.op == "input"]
        names = ascii_lowercase if self.is_elementwise else ["x", *(f"x{c}" for c in "abcdefghij")]
        return dict(zip(rows, names[: len(rows)], strict=True))

    def scalar_suffix(self, row: int) -> str:
        """What tells one row's run-time scalars from another's."""
        return str(row) if len(self.primitives) > 1 else ""


class Kernel(NamedTuple):
    """What a module computes. It is written `op.dtype.result`, such as `sum.uint8.uint64`.

    For one primitive, that says everything. Several are named by a digest of their graph.
    """

    op: str
    dtype: str
    result: str
    text: str = ""
    """The graph as JSON, if the name does not imply it."""

    def __str__(self) -> str:
        return ".".join(self[:3])

    @staticmethod
    def of(graph: KernelGraph) -> Kernel:
        dtype = next(row.dtype for row in graph.rows if row.op == "input")
        last = graph.rows[-1]
        if last.op in PRIMITIVES and (plain := Kernel(last.op, dtype, last.dtype)).graph == graph:
            return plain
        text = json.dumps(graph, separators=(",", ":"))
        digest = hashlib.sha256(text.encode()).hexdigest()[:20]
        return Kernel(_FUSED + digest, dtype, last.dtype, text)

    @property
    def is_fused(self) -> bool:
        return self.op.startswith(_FUSED)

    @property
    def graph(self) -> KernelGraph:
        return _graph(self)

    @property
    def dtypes(self) -> set[str]:
        """All that a device needs to have."""
        inner = self.graph.rows if self.text else ()
        return {self.dtype, self.result, *(row.dtype for row in inner)}

    @property
    def family(self) -> str:
        """The family of schedules that serves it, if no other's form fits."""
        kinds = [each.kind for each in self.graph.primitives]
        if self.graph.is_elementwise:
            return "elementwise"
        return _TEMPLATES[kinds[0]] if len(kinds) == 1 else "line"

    @property
    def flops(self) -> int:
        return sum(each.flops for each in self.graph.primitives)


def _references(pairs: Sequence[Sequence[int]]) -> tuple[Reference, ...]:
    return tuple((row, index) for row, index in pairs)


@lru_cache(maxsize=4096)
def _graph(kernel: Kernel) -> KernelGraph:
    if kernel.text:
        rows, outputs = json.loads(kernel.text)
        return KernelGraph(
            tuple(Row(op, dtype, _references(inputs), more) for op, dtype, inputs, more in rows),
            _references(outputs),
        )
    primitive = PRIMITIVES[kernel.op]
    inputs = [Row("input", kernel.dtype, (), LINE)] * primitive.arity
    row = Row(kernel.op, kernel.result, tuple((index, 0) for index in range(primitive.arity)))
    results = tuple((primitive.arity, index) for index in range(len(primitive.results)))
    return KernelGraph((*inputs, row), results)
