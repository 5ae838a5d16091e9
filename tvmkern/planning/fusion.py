"""Fusion: which nodes of a graph share a kernel.

Those that work on lines and read one another do, unless another kind of node lies between them. The
grouping depends on the graph's structure and not on its shapes, so one module serves them all.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from ..language.graph import LITERALS, LOOPS, Iteration, Node, Value, nodes_of
from ..language.kernel import LINE, VALUE, Kernel, KernelGraph, Reference, Row
from ..language.primitives import PRIMITIVES

_MOST_MAPPED, _MOST_OPERANDS, _MOST_SCALARS = 10, 20, 120
"""With their strides, more would not fit the arguments of a Vulkan or Metal kernel."""

Fuses = Callable[[Node], bool]


def is_map(node: Node) -> bool:
    return node.kind == "map"


def is_map_or_reduction(node: Node) -> bool:
    return node.kind in ("map", "reduce")


def is_on_lines(node: Node) -> bool:
    if node.op in LOOPS:
        return all(is_in_kernel(each) or each.op in ("state", *LITERALS) for each in node.body)
    if node.op not in PRIMITIVES or node.op == "bits":  # which as a view costs nothing
        return False
    return node.kind != "count" and not (node.flattens or node.primitive.family)


def is_in_kernel(node: Node) -> bool:
    """In a user's kernel, what an operation would have stored is fused too."""
    return node.op in ("stored", "bits") or is_on_lines(node)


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
    def everything(self) -> list[Node]:
        """Its nodes, with each loop's body before that loop."""

        def with_bodies(nodes: Sequence[Node]) -> Iterator[Node]:
            for node in nodes:
                yield from with_bodies(node.body)
                yield node

        has_loops = any(node.op in LOOPS for node in self.nodes)
        return list(dict.fromkeys(with_bodies(self.nodes) if has_loops else self.nodes))

    @property
    def is_elementwise(self) -> bool:
        are_maps = all(is_map(x) or x.op == "stored" for x in self.primitives)
        return are_maps and len(self.outputs) == 1 and bool(self.inputs)

    @property
    def inputs(self) -> list[Value]:
        inside = set(self.nodes)
        read = (x for node in self.nodes for x in node.inputs if x.node not in inside)
        return list(dict.fromkeys(read))

    @property
    def fits(self) -> bool:
        most = _MOST_MAPPED if self.is_elementwise else _MOST_OPERANDS
        own = (node for node in self.everything if node.op != "constant")
        scalars = sum(len(node.options) + (node.kind in ("view", "gather")) for node in own)
        return len(self.inputs) + len(self.outputs) <= most and scalars <= _MOST_SCALARS


def groups(
    outputs: Sequence[Value], known: Container[Value], fuses: Fuses, *, as_one: bool = False
) -> list[Group]:
    """In an order in which they can run. With `as_one`, even nodes that read none of one another
    share a group where they can."""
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
        joinable = [each for each in after if fuses(node) and fuses(each)]
        level[node] = max((level[each] + (each not in joinable) for each in after), default=0)
        is_view = node.kind == "view" and not fuses(node)
        if as_one and is_view and all(level[each] < 0 for each in after):
            level[node] = -1  # no kernel follows it
        same_level = [members[each] for each in joinable if level[each] == level[node]]
        if as_one and fuses(node):
            same_level = [members[x] for x in members if level[x] == level[node] and fuses(x)][:1]
        joined = frozenset([node]).union(*same_level)
        members |= dict.fromkeys(joined, joined)

    found: list[Group] = []
    for inside in dict.fromkeys(members[x] for x in sorted(nodes, key=lambda x: -level[x])):
        values = [value for node in nodes if node in inside for value in node.outputs]
        stored = [x for x in values if x in outputs or not inside.issuperset(readers[x])]
        read = {x for node in inside for x in node.inputs if x.node not in inside}
        group = Group.of(stored, {x for x in read if x.node.op not in LITERALS})
        is_one_kernel = (as_one and group.fits) or not all(map(is_map, inside))
        found += [group] if is_one_kernel else _elementwise(group)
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
    nodes: Sequence[Node]
    references: dict[Value, Reference]
    checked: list[Node]
    """In the order in which the flag numbers them."""


def kernel_of(group: Group, axis: int | None = None) -> Fused:
    """`axis`, counted from the end, is the one that its lines lie along; None for maps alone."""

    def shape_of(value: Value) -> str:
        return LINE if axis is None or axis in value.varies else VALUE

    inputs, nodes = group.inputs, group.everything
    inputs.sort(key=lambda x: shape_of(x) != LINE)
    rows = [Row("input", x.dtype, (), shape_of(x)) for x in inputs]
    references: dict[Value, Reference] = {x: (row, 0) for row, x in enumerate(inputs)}
    starts = dict[Value, Value]()
    for node in filter(lambda node: node.op in LOOPS, nodes):
        starts |= zip(node.options["loop"].states, node.inputs[: len(node.outputs)], strict=False)
    origins: dict[int, Node] = {}
    if len(starts) < sum(node.op == "state" for node in nodes):
        never = (len(rows), 0)  # no line is done at an iteration's start
        rows.append(Row("constant", "bool", (), "0"))

    for node in nodes:
        (value, *_), read, detail = node.outputs, node.inputs, node.detail
        if node.op == "stored" and value not in group.outputs:
            references[value] = references[node.inputs[0]]
            continue
        if node.op in LOOPS:
            loop: Iteration = node.options["loop"]
            read = (*loop.states, *loop.updates)
        sources = tuple(references[x] for x in read)
        if node.op == "state":
            sources = (references[starts[value]] if value in starts else never,)
            detail = shape_of(value)
        elif node.op == "constant":
            detail = _text(node.options["value"])
        has_check = node.op in PRIMITIVES and read and node.primitive.checks(read[0].dtype)
        origins[len(rows)] = node
        references |= {x: (len(rows), x.position) for x in node.outputs}
        is_unchecked = bool(has_check) and not node.is_checked
        op = "convert" if node.op == "stored" else node.op
        rows.append(Row(op, node.outputs[-1].dtype, sources, detail, is_unchecked))
    graph = KernelGraph(tuple(rows), tuple(references[x] for x in group.outputs))

    scalars: dict[str, float] = {}
    for row, node in ((row, node) for row, node in origins.items() if node.options):
        if node.op == "iterate":
            scalars[f"max_iter{row}"] = node.options["loop"].max_iter
        elif node.op not in ("constant", "recur"):
            suffix = str(row) if node.op == "scalar" else graph.scalar_suffix(row)
            scalars |= {name + suffix: value for name, value in node.options.items()}
    checked = [origins[row] for row in graph.checked]
    kernel = Kernel.of(graph, as_fused=axis is not None and rows[-1].kind == "scan")
    return Fused(kernel, inputs, scalars, nodes, references, checked)


def _text(number: float) -> str:
    return repr(int(number) if isinstance(number, bool) else number)
