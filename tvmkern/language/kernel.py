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
    """A primitive, a loop, or one of "input", "state", "scalar" (given at run time) and "constant".

    A loop's body is the rows from its first state up to the loop. A state reads its start.
    """

    op: str
    dtype: str
    """Of its result."""
    inputs: tuple[Reference, ...] = ()
    detail: str = ""
    """`LINE` or `VALUE` for an input or a state; a constant's value; a slice's fixed step; the
    dtype in which a count adds the weights that are its second input."""
    is_unchecked: bool = False
    """Whether to leave out the check that its primitive has."""

    @property
    def kind(self) -> str:
        return PRIMITIVES[self.op].kind if self.op in PRIMITIVES else self.op

    @property
    def loop(self) -> tuple[Sequence[Reference], Sequence[Reference]]:
        """A loop's inputs: its states, and what each becomes in one step."""
        count = len(self.inputs) // 2
        return self.inputs[:count], self.inputs[count:]


class KernelGraph(NamedTuple):
    """Each row reads earlier ones. Reductions, scans and windows all work along the lines."""

    rows: tuple[Row, ...]
    outputs: tuple[Reference, ...]

    @property
    def primitives(self) -> list[Primitive]:
        return [PRIMITIVES[row.op] for row in self.rows if row.op in PRIMITIVES]

    @property
    def is_elementwise(self) -> bool:
        kinds = {row.kind for row in self.rows} - {"scalar", "constant"}
        return kinds == {"input", "map"} and len(self.outputs) == 1

    @property
    def checked(self) -> list[int]:
        """The rows that have a check. If one fails, the flag is its place in this list, plus 1."""
        return [
            at
            for at, row in enumerate(self.rows)
            if row.op in PRIMITIVES and row.inputs and not row.is_unchecked
            if PRIMITIVES[row.op].checks(self.dtype_of(row.inputs[0]))
        ]

    def dtype_of(self, result: Reference) -> str:
        row, index = self.rows[result[0]], result[1]
        if row.kind in ("iterate", "recur"):
            return self.dtype_of(row.inputs[index])
        if row.kind == "reduce":
            return PRIMITIVES[row.op].result_types(self.dtype_of(row.inputs[0]), row.dtype)[index]
        return row.dtype

    def input_names(self) -> dict[int, str]:
        """By row. They sort as the rows do, which is the order of a module's operands."""
        rows = [index for index, row in enumerate(self.rows) if row.op == "input"]
        lines = ["x", *(f"x{letter}" for letter in ascii_lowercase)]
        names = ascii_lowercase if self.is_elementwise else lines
        return dict(zip(rows, names[: len(rows)], strict=True))

    def output_names(self) -> dict[Reference, str]:
        is_one = len(self.outputs) == 1
        return {each: "out" if is_one else f"out{i}" for i, each in enumerate(self.outputs)}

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
    def of(graph: KernelGraph, *, as_fused: bool = False) -> Kernel:
        """With `as_fused`, one primitive is not left to its template."""
        last = graph.rows[-1]
        dtype = next((row.dtype for row in graph.rows if row.op == "input"), last.dtype)
        plain = Kernel(last.op, dtype, last.dtype)
        if not as_fused and last.op in PRIMITIVES and plain.graph == graph:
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
        """The family of schedules that serves it."""
        if self.graph.is_elementwise:
            return "elementwise"
        if self.text:  # a count with weights has a graph only to name their dtype
            is_count = [each.kind for each in self.graph.primitives] == ["count"]
            return "histogram" if is_count else "line"
        return PRIMITIVES[self.op].family or _TEMPLATES.get(PRIMITIVES[self.op].kind, "line")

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
            tuple(Row(op, dtype, _references(read), *more) for op, dtype, read, *more in rows),
            _references(outputs),
        )
    primitive = PRIMITIVES[kernel.op]
    inputs = [Row("input", kernel.dtype, (), LINE)] * primitive.arity
    row = Row(kernel.op, kernel.result, tuple((index, 0) for index in range(primitive.arity)))
    results = tuple((primitive.arity, index) for index in range(len(primitive.results)))
    return KernelGraph((*inputs, row), results)
