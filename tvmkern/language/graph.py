"""The graph that tracing builds: nodes, the arrays that they give, and what follows from them."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .primitives import PRIMITIVES, Primitive

Shape = tuple[int, ...]
UNKNOWN = -1
"""The length of an axis that depends on the data."""

LITERALS = ("constant", "scalar")
"""One number: a constant is compiled into a kernel, and a scalar is given when it runs."""
RESHAPES = ("squeeze", "moved", "leading", "flatten", "interleaved")
VIEWS = ("stored", "shared", "spread", "joined", *RESHAPES)
"""These see their input's memory in another way. So do some primitives, unless they are fused."""
LOOPS = ("iterate", "recur")


@dataclass(frozen=True, eq=False)
class Node:
    """A primitive, a literal, a view, a loop, or one of "input", "table" and "state"."""

    op: str
    inputs: tuple[Value, ...] = ()
    axes: tuple[int, ...] = ()
    """Those of its input that it works along. A reduction keeps them, at length 1."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """For most primitives, the scalars of its expression."""
    attempt: Mapping[str, Any] = field(default_factory=dict)
    """Better values for some options, which are right unless they make its check fail."""
    is_checked: bool = False
    """Whether the call is to fail if the primitive's check does."""
    warning: str | None = None
    """For whoever makes the call."""
    detail: str = ""
    """What is compiled into its kernel, besides the dtypes."""
    outputs: list[Value] = field(default_factory=list, repr=False)

    @cached_property
    def kind(self) -> str:
        if self.op in PRIMITIVES:
            return self.primitive.kind
        return "view" if self.op in VIEWS else self.op

    @property
    def primitive(self) -> Primitive:
        return PRIMITIVES[self.op]

    @cached_property
    def body(self) -> list[Node]:
        """What a loop repeats, its states included; nothing for any other node."""
        if self.op not in LOOPS:
            return []
        loop: Iteration = self.options["loop"]
        return nodes_of([*loop.states, *loop.updates], loop.captured)

    @property
    def can_fail(self) -> bool:
        """Whether some data would make it, or its body, end the call with an error."""
        if not self.is_checked:
            return any(each.can_fail for each in self.body)
        return self.primitive.checks(self.inputs[0].dtype)

    @property
    def flattens(self) -> bool:
        """Whether it is a scan over all the elements, which gives them as one line."""
        return self.kind == "scan" and self.outputs[0].shape != self.inputs[0].shape

    @property
    def changes_axes(self) -> bool:
        """Whether its result's axes are not its input's."""
        return self.flattens or self.kind == "count" or self.op in RESHAPES

    def give(self, shape: Sequence[int], dtype: str, varies: Iterable[int] | None = None) -> Value:
        """Add an output."""
        axes = frozenset(range(-len(shape), 0) if varies is None else varies)
        self.outputs.append(Value(self, len(self.outputs), tuple(shape), dtype, axes))
        return self.outputs[-1]


@dataclass(frozen=True, eq=False)
class Value:
    """An array that a node gives."""

    node: Node
    position: int
    """Among the node's outputs."""
    shape: Shape
    dtype: str
    varies: frozenset[int]
    """The axes, counted from the end, that do not have length 1 whatever the input's shape."""


@dataclass(frozen=True)
class Iteration:
    """The body of a loop, whose inputs are the first states and then `captured`.

    That of "iterate" has one more state, which says which lines are done, and starts out false.
    """

    states: tuple[Value, ...]
    updates: tuple[Value, ...]
    captured: tuple[Value, ...]
    """What the body reads that no step changes."""
    max_iter: int


def nodes_of(outputs: Iterable[Value], known: Container[Value] = ()) -> list[Node]:
    """All that it takes to compute the outputs from the known values, each after its inputs."""
    done: dict[Node, None] = {}
    pending = [(value.node, False) for value in reversed([*outputs]) if value not in known]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            done[node] = None
        elif node not in done:
            pending.append((node, True))
            pending += [(x.node, False) for x in reversed(node.inputs) if x not in known]
    return list(done)


def halo(outputs: Sequence[Value], axis: int, known: Container[Value] = ()) -> int | None:
    """How far along an axis, counted from the end, an output's element depends on the inputs.

    None if that is the whole axis, or if the axis does not run through the graph.
    """
    reaches: dict[Node, int] = {}
    for node in nodes_of(outputs, known):
        if (own := _own_halo(node, axis)) is None:
            return None
        reaches[node] = own + max((reaches.get(x.node, 0) for x in node.inputs), default=0)
    return max(reaches.get(value.node, 0) for value in outputs)


def _own_halo(node: Node, axis: int) -> int | None:
    if node.changes_axes:
        return None
    if node.op in ("table", "shared"):
        return None if axis in node.outputs[0].varies else 0
    if node.op == "iterate":
        loop: Iteration = node.options["loop"]
        return 0 if halo(loop.updates, axis, loop.captured) == 0 else None
    if not node.axes or axis + len(node.outputs[0].shape) not in node.axes:
        return 0
    if node.kind == "window":
        return int(node.options["radius"] * max(len(node.primitive.parts), 1))
    return None
