"""Fusion: which nodes of a graph share a kernel.

Maps and reductions that read one another do, unless another kind of node lies between them. The
grouping depends on the graph's structure and not on its shapes, so one module serves them all.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from ..language.graph import LITERALS, Node, Value, nodes_of
from ..language.kernel import LINE, VALUE, Kernel, KernelGraph, Reference, Row

MOST_OPERANDS = 10
"""With their strides, more would not fit the arguments of a Vulkan or Metal kernel."""
MOST_SCALARS = 4


class Group(NamedTuple):
    """Nodes that one kernel computes, each after its inputs, and the values that it stores."""

    nodes: Sequence[Node]
    outputs: Sequence[Value]

    @staticmethod
    def of(outputs: Sequence[Value], inputs: Container[Value]) -> Group:
        return Group(nodes_of(outputs, inputs), outputs)

    @property
    def primitives(self) -> list[Node]:
        return [node for node in self.nodes if node.op not in LITERALS]

    @property
    def inputs(self) -> list[Value]:
        inside = set(self.nodes)
        read = (x for node in self.nodes for x in node.inputs if x.node not in inside)
        return list(dict.fromkeys(read))

    @property
    def fits(self) -> bool:
        scalars = sum(node.op == "scalar" for node in self.nodes)
        return len(self.inputs) + len(self.outputs) <= MOST_OPERANDS and scalars <= MOST_SCALARS


def groups(
    outputs: Sequence[Value], known: Container[Value], fusing: Container[str] = ("map", "reduce")
) -> list[Group]:
    """In an order in which they can run. Only nodes of the `fusing` kinds share a group."""
    nodes = [node for node in nodes_of(outputs, known) if node.op not in LITERALS]
    readers: dict[Value, list[Node]] = defaultdict(list)
    for node in nodes:
        for x in node.inputs:
            readers[x].append(node)

    # A node runs as late as it can. Its level counts the kernels that must still follow it.
    level: dict[Node, int] = {}
    members: dict[Node, frozenset[Node]] = {}
    for node in reversed(nodes):
        after = [reader for value in node.outputs for reader in readers[value]]
        joinable = [each for each in after if node.kind in fusing and each.kind in fusing]
        level[node] = max((level[each] + (each not in joinable) for each in after), default=0)
        same_level = (members[each] for each in joinable if level[each] == level[node])
        joined = frozenset([node]).union(*same_level)
        members |= dict.fromkeys(joined, joined)

    found: list[Group] = []
    for inside in dict.fromkeys(members[x] for x in sorted(nodes, key=lambda x: -level[x])):
        values = [value for node in nodes if node in inside for value in node.outputs]
        stored = [x for x in values if x in outputs or not inside.issuperset(readers[x])]
        read = {x for node in inside for x in node.inputs if x.node not in inside}
        group = Group.of(stored, {x for x in read if x.node.op not in LITERALS})
        found += _elementwise(group) if all(x.kind == "map" for x in inside) else [group]
    return found


def _elementwise(group: Group) -> list[Group]:
    """An elementwise kernel has one output, and only so many inputs."""
    found: list[Group] = []
    stored = set(group.inputs)
    for output in group.outputs:
        while output not in stored:
            part = Group.of([output], stored)
            while not part.fits:
                arguments = [x for x in part.nodes[-1].inputs if x.node in part.primitives]
                part = max((Group.of([x], stored) for x in arguments), key=lambda x: len(x.nodes))
            found.append(part)
            stored.update(part.outputs)
    return found


class Fused(NamedTuple):
    kernel: Kernel
    inputs: list[Value]
    """In the order of the module's operands."""
    scalars: dict[str, float]


def kernel_of(group: Group, axis: int | None = None) -> Fused:
    """`axis`, counted from the end, is the one that its lines lie along; None for maps alone."""

    def is_line(value: Value) -> bool:
        return axis is None or axis in value.varies

    inputs = group.inputs
    if axis is not None:  # the first input is read densely, so it should be an array of lines
        inputs.sort(key=lambda x: (not is_line(x), x.node.op == "table"))
    rows = [Row("input", x.dtype, (), LINE if is_line(x) else VALUE) for x in inputs]
    references: dict[Value, Reference] = {x: (row, 0) for row, x in enumerate(inputs)}
    for node in group.nodes:
        references |= {value: (len(rows), value.position) for value in node.outputs}
        detail = _text(node.options["value"]) if node.op == "constant" else ""
        read = tuple(references[x] for x in node.inputs)
        rows.append(Row(node.op, node.outputs[-1].dtype, read, detail))
    graph = KernelGraph(tuple(rows), tuple(references[x] for x in group.outputs))

    scalars: dict[str, float] = {}
    for row, node in enumerate(group.nodes, len(inputs)):
        if node.op != "constant":
            suffix = str(row) if node.op == "scalar" else graph.scalar_suffix(row)
            scalars |= {name + suffix: value for name, value in node.options.items()}
    return Fused(Kernel.of(graph), inputs, scalars)


def _text(number: float) -> str:
    return repr(int(number) if isinstance(number, bool) else number)
