"""Part of a graph as plain data, which travels with a task and is traced again on its chunks."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from dask.base import tokenize

from ...language.definition import Definition
from ...language.graph import Iteration, Node, Value, nodes_of
from ...language.tracer import Tracer
from ..tasks import Block, Call, Index


class _Result(NamedTuple):
    shape: tuple[int | None, ...]
    """None stands for the chunk's length."""
    dtype: str
    varies: Index


class _Loop(NamedTuple):
    states: Index
    updates: Index
    captured: Index
    max_iter: int


class _Step(NamedTuple):
    """A node. Values go by number: first the subgraph's inputs, then each step's results."""

    op: str
    inputs: Index
    axes: Index
    options: dict[str, Any]
    attempt: dict[str, Any]
    is_checked: bool
    results: tuple[_Result, ...]
    loop: _Loop | None


@dataclass(frozen=True)
class Subgraph:
    """It has no warnings: those are given once, when Dask's graph is built."""

    steps: Sequence[_Step] = field(compare=False)
    outputs: Index = field(compare=False)
    token: str

    def __dask_tokenize__(self) -> str:
        return self.token

    @staticmethod
    def of(outputs: Sequence[Value], inputs: Collection[Value], split: Collection[int]) -> Subgraph:
        """Along the `split` axes, counted from the end, it will see only part of its inputs."""
        numbers, steps = {x: number for number, x in enumerate(inputs)}, []

        def numbered(values: Sequence[Value]) -> Index:
            for node in nodes_of(values, numbers):
                if node.outputs[0] not in numbers:  # a loop's body may have added it since
                    add(node)
            return tuple(numbers[x] for x in values)

        def add(node: Node) -> None:
            options, loop = dict(node.options), None
            if body := options.pop("loop", None):
                states, updates, captured = map(
                    numbered, (body.states, body.updates, body.captured)
                )
                loop = _Loop(states, updates, captured, body.max_iter)
            read, results = numbered(node.inputs), tuple(_result(x, split) for x in node.outputs)
            attempt = dict(node.attempt)
            steps.append(
                _Step(node.op, read, node.axes, options, attempt, node.is_checked, results, loop)
            )
            for value in node.outputs:
                numbers[value] = len(numbers)

        wanted = numbered(outputs)
        return Subgraph(steps, wanted, tokenize(len(inputs), steps, wanted))

    def run(self, call: Call, *blocks: Block) -> Sequence[Block]:
        results: Sequence[Block] = call.run(_definition(self), *blocks)
        return results

    def trace(self, **inputs: Tracer) -> list[Tracer]:
        values = [x.value for x in inputs.values()]
        shapes = [x.shape for x in values]

        def at(numbers: Index) -> tuple[Value, ...]:
            return tuple(values[number] for number in numbers)

        def chunk_length(axis: int) -> int:
            return max(shape[axis] for shape in shapes if len(shape) >= -axis)

        for op, read, axes, options, attempt, is_checked, results, loop in self.steps:
            if loop:
                body = Iteration(
                    at(loop.states), at(loop.updates), at(loop.captured), loop.max_iter
                )
                options = options | {"loop": body}
            node = Node(op, at(read), axes, options, attempt, is_checked)
            for shape, dtype, varies in results:
                sizes = enumerate(shape, -len(shape))
                lengths = [chunk_length(axis) if n is None else n for axis, n in sizes]
                values.append(node.give(lengths, dtype, varies))
        return [Tracer(value) for value in at(self.outputs)]


def _result(value: Value, split: Collection[int]) -> _Result:
    sizes = enumerate(value.shape, -len(value.shape))
    shape = tuple(None if axis in split and n > 1 else n for axis, n in sizes)
    return _Result(shape, value.dtype, tuple(sorted(value.varies)))


class _Variadic(Definition):
    """Every positional argument is an operand."""

    def bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        return {f"x{number}": x for number, x in enumerate(args)}, dict(kwargs)


@lru_cache(maxsize=256)
def _definition(subgraph: Subgraph) -> Definition:
    """One object for all the copies that reach a worker, since plans are cached by it."""
    return _Variadic(subgraph.trace)
