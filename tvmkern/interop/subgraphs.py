"""Part of a graph as plain data, which travels with a task and is traced again on its chunks."""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

from ..language.definition import ArrayType, Definition, Trace, together
from ..language.graph import Iteration, Node, Value, nodes_of
from .tasks import Block, Call, Index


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
    detail: str
    results: tuple[_Result, ...]
    loop: _Loop | None
    citation: tuple[str, ...]
    """The user's own line, as the text before and after the message of a failed check."""


def _digest(*parts: Any) -> str:
    """Enough to find a plan again. Dask's tokens are the same in every process too."""
    return hashlib.sha256(pickle.dumps(parts)).hexdigest()


@dataclass(frozen=True)
class Subgraph:
    """It has no warnings: those are given once, before any chunk is computed."""

    steps: Sequence[_Step] = field(compare=False)
    outputs: Index = field(compare=False)
    token: str
    axis: int | None
    """For a user's kernel, the axis that its lines lie along, counted from the end."""

    def __dask_tokenize__(self) -> str:
        return self.token

    @staticmethod
    def of(
        outputs: Sequence[Value],
        inputs: Collection[Value],
        split: Collection[int],
        kernel: Trace | None = None,
        tokenize: Callable[..., str] = _digest,
    ) -> Subgraph:
        """Along the `split` axes, counted from the end, it will see only part of its inputs.

        `kernel` is the trace that it is taken from, if that is of a user's kernel.
        """
        axis, citations = (kernel.axis, kernel.citations) if kernel else (None, {})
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
            settings = (dict(node.attempt), node.is_checked, node.detail)
            cited = tuple(citations[node]("\0").split("\0")) if node in citations else ()
            steps.append(_Step(node.op, read, node.axes, options, *settings, results, loop, cited))
            for value in node.outputs:
                numbers[value] = len(numbers)

        wanted = numbered(outputs)
        return Subgraph(steps, wanted, tokenize(len(inputs), steps, wanted, axis), axis)

    def run(self, call: Call, *blocks: Block) -> Sequence[Block]:
        results: Sequence[Block] = call.run(_definition(self), *blocks)
        return results

    def trace(self, arrays: Iterable[ArrayType]) -> Trace:
        inputs = tuple(Node("input").give(x.shape, x.dtype) for x in arrays)
        values, citations = [*inputs], dict[Node, Callable[[str], str]]()
        # A kernel's array of one axis is a line, whichever axis the lines lie along.
        shapes = [x.shape for x in values if self.axis is None or len(x.shape) > 1]

        def at(numbers: Index) -> tuple[Value, ...]:
            return tuple(values[number] for number in numbers)

        def chunk_length(axis: int) -> int:
            return max(shape[axis] for shape in shapes if len(shape) >= -axis)

        for (
            op,
            read,
            axes,
            options,
            attempt,
            is_checked,
            detail,
            results,
            loop,
            cited,
        ) in self.steps:
            if loop:
                body = Iteration(
                    at(loop.states), at(loop.updates), at(loop.captured), loop.max_iter
                )
                options = options | {"loop": body}
            node = Node(op, at(read), axes, options, attempt, is_checked, detail=detail)
            if cited:
                citations[node] = partial(_between, cited)
            for shape, dtype, varies in results:
                if node.kind == "count":  # its axes are not those of the chunks
                    kept = [n for axis, n in enumerate(node.inputs[0].shape) if axis not in axes]
                    shape = (*kept, shape[-1])
                sizes = enumerate(shape, -len(shape))
                lengths = [chunk_length(axis) if n is None else n for axis, n in sizes]
                values.append(node.give(lengths, dtype, varies))
        return Trace(inputs, at(self.outputs), together, axis=self.axis, citations=citations)


def _between(ends: Sequence[str], message: str) -> str:
    return message.join(ends)


def _result(value: Value, split: Collection[int]) -> _Result:
    sizes = enumerate(value.shape, -len(value.shape))
    split = () if value.node.kind == "count" else split
    shape = tuple(None if axis in split and n > 1 else n for axis, n in sizes)
    return _Result(shape, value.dtype, tuple(sorted(value.varies)))


class _Variadic(Definition):
    """Every positional argument is an operand."""

    def __init__(self, subgraph: Subgraph) -> None:
        super().__init__(subgraph.trace)
        self._subgraph = subgraph

    def trace(self, arrays: Mapping[str, ArrayType], options: Mapping[str, Any]) -> Trace:
        return self._subgraph.trace(arrays.values())

    def bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        return {f"x{number}": x for number, x in enumerate(args)}, dict(kwargs)


@lru_cache(maxsize=256)
def _definition(subgraph: Subgraph) -> Definition:
    """One object for all the copies that reach a worker, since plans are cached by it."""
    return _Variadic(subgraph)
