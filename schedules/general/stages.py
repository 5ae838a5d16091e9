"""An expression's stages, with siblings grouped, and the place where each may be computed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import tvm_ffi
from tvm import ir, te

from ..builder.nodes import call_name, same
from ..builder.values import Expr
from ..forms.stages import upstream

Operation = Any
"""A `te.ComputeOp`."""

RANK = 3
"""Of a stage over lines: (outer, place, inner)."""
_LARGEST_COPY = 64
"""The most maps that inlining may copy into each of several readers."""


def is_load(node: Expr) -> bool:
    return call_name(node) == "tensor_load"


def find(expressions: Iterable[Expr], wanted: Callable[[Expr], bool]) -> list[Expr]:
    """The outermost nodes that are `wanted`, each once however often it is shared."""
    seen, found = set(), []

    def visit(node: Expr) -> tvm_ffi.WalkResult:
        if node.__chandle__() in seen:
            return tvm_ffi.WalkResult.SKIP
        seen.add(node.__chandle__())
        if wanted(node):
            found.append(node)
            return tvm_ffi.WalkResult.SKIP
        return tvm_ffi.WalkResult.SKIP if is_load(node) else tvm_ffi.WalkResult.ADVANCE

    for expression in expressions:
        tvm_ffi.structural_walk(expression, (ir.Expr, visit), order="pre")
    return found


def substitute(expression: Expr, values: dict[Expr, Expr]) -> Expr:
    return tvm_ffi.structural_map(expression, (ir.Var, lambda var: values.get(var, var)))


def is_one(extent: Expr) -> bool:
    return same(extent, 1)


def terms(op: Operation) -> list[Expr]:
    """What a map computes, or what a reduction combines."""
    return list(op.body[0].source if op.reduce_axis else op.body)


def loads(op: Operation) -> list[Expr]:
    """Every load of a stage, with those in its bounds and in other loads' indices."""
    pending, found = terms(op), []
    if op.reduce_axis:
        pending.append(op.body[0].condition)
        pending += [bound for axis in op.reduce_axis for bound in (axis.dom.min, axis.dom.extent)]
    while outermost := find(pending, is_load):
        found += outermost
        pending = [index for load in outermost for index in list(load.args)[1:]]
    return found


@dataclass(eq=False)
class Stage:
    """Operations that share one loop nest. Its value is a tuple of all their tensors' values."""

    name: str
    ops: list[Operation] = field(default_factory=list)
    is_inlined: bool = False
    host: Stage | None = None
    """The stage in whose innermost loop it is computed, one element at a time."""
    guard: te.Tensor | None = None
    """Where this is false, its value is not used."""
    stores: Sequence[te.Tensor] = ()
    """The results and checks that it delivers."""

    @property
    def tensors(self) -> list[te.Tensor]:
        return [op.output(i) for op in self.ops for i in range(op.num_outputs)]

    @property
    def rank(self) -> int:
        return max(len(self.ops[0].axis), RANK)

    @property
    def is_reduction(self) -> bool:
        return bool(self.ops[0].reduce_axis)

    @property
    def is_per_line(self) -> bool:
        return _is_per_line(self.ops[0])


class Stages:
    """`all` lists them, producers first."""

    def __init__(self, outputs: Sequence[te.Tensor]) -> None:
        self._stores = _stores(outputs)
        tensors = list(upstream([op.output(0) for op in self._stores]))
        self.inputs = [t for t in tensors if isinstance(t.op, te.PlaceholderOp)]
        self._ops = [t.op for t in tensors if not isinstance(t.op, te.PlaceholderOp)]
        self._reads: dict[Operation, list[tuple[Operation, list[Expr]]]] = defaultdict(list)
        """For each operation: who reads it, and at which indices."""
        for op in self._ops:
            for load in loads(op):
                tensor, *indices = load.args
                self._reads[tensor.op].append((op, indices))

        self._inlined = self._cheap_maps()
        self._passes = self._count_passes()
        self._hosts: dict[Operation, Hashable] = {}
        for op in reversed(self._ops):
            self._hosts[op] = self._host(op)
        self.all = self._grouped()
        self.roots = [each for each in self.all if not each.is_inlined and not each.host]
        self.is_fused = self._stays_within_lines()
        """Whether one kernel can do it all, holding only a few values for each line."""

    def _readers(self, op: Operation) -> set[Operation]:
        return {reader for reader, _ in self._reads[op]}

    def _cheap_maps(self) -> set[Operation]:
        """Those to inline. One with a value for each line is not moved into a loop along it."""
        sizes: dict[Operation, int] = {}
        for op in self._ops:
            if op.reduce_axis or op in self._stores:
                continue
            size, readers = 1 + sum(sizes.get(t.op, 0) for t in op.input_tensors), self._readers(op)
            if _is_per_line(op):
                is_cheap = len(readers) == 1 and all(
                    _is_per_line(reader) and not reader.reduce_axis for reader in readers
                )
            else:
                is_cheap = len(readers) == 1 or size <= _LARGEST_COPY
            if is_cheap:
                sizes[op] = size
        return set(sizes)

    def _count_passes(self) -> dict[Operation, int]:
        """For each operation, the most totals on any path to it."""
        passes: dict[Operation, int] = {}
        for op in self._ops:
            sources = [t.op for t in op.input_tensors if t.op in passes]
            passes[op] = max((passes[each] + _is_total(each) for each in sources), default=0)
        return passes

    def _root_key(self, op: Operation) -> Hashable:
        """Totals that wait for equally many others share a pass over the line."""
        return (self._passes[op], _domain(op)) if _is_total(op) else op

    def _host(self, op: Operation) -> Hashable:
        """The key of the stage that needs just one element of `op` in each step, if any."""
        hosts = set()
        for reader, indices in self._reads[op]:
            axes = list(reader.axis)
            host = reader if reader in self._stores else self._hosts[reader]
            if _is_total(reader):
                axes[1], host = reader.reduce_axis[0], self._root_key(reader)
            is_in_step = same(indices, [axis.var for axis in axes]) and same(
                op.output(0).shape, [axis.dom.extent for axis in axes]
            )
            hosts.add(host if is_in_step else None)
        return hosts.pop() if len(hosts) == 1 and not _is_per_line(op) else None

    def _guard(self, op: Operation) -> te.Tensor | None:
        """That of a rerun: the one by which its totals choose it."""
        if op.tag != "rerun" or self._hosts[op] is None:
            return None
        totals = filter(_is_total, self._readers(op))
        guards = {t for total in totals for t in total.input_tensors if t.op.tag == "guard"}
        return guards.pop() if len(guards) == 1 else None

    def _grouped(self) -> list[Stage]:
        hosts = self._hosts
        sweeps: dict[Operation, int] = {}  # how many reductions in the same host each waits for
        for op in self._ops:
            sources = [t.op for t in op.input_tensors if hosts.get(t.op) is not None]
            near = [each for each in sources if hosts[each] == hosts[op]]
            sweeps[op] = max((sweeps[each] + bool(each.reduce_axis) for each in near), default=0)

        stages: dict[Hashable, Stage] = {}
        for op in self._ops:
            key, guard = self._root_key(op), self._guard(op)
            if hosts[op] is not None and op.reduce_axis:
                key = (hosts[op], sweeps[op], guard, _domain(op))
            if key not in stages:
                name, stores = f"{op.name}_{len(stages)}", self._stores.get(op, ())
                stages[key] = Stage(name, [], op in self._inlined, None, guard, stores)
            stages[key].ops.append(op)
        for stage in stages.values():
            if not stage.is_inlined:
                stage.host = stages.get(hosts[stage.ops[0]])
        return _producers_first(list(stages.values()))

    def _stays_within_lines(self) -> bool:
        if not all(each.is_per_line or each.stores for each in self.roots):
            return False
        held: set[Operation] = set()  # what depends on values that the kernel holds
        for op in self._ops:
            if op not in self._inlined or any(t.op in held for t in op.input_tensors):
                held.add(op)
        if any(len(op.axis) != RANK for op in held):
            return False
        lines = {_key([op.axis[0].dom.extent, op.axis[2].dom.extent]) for op in held}
        return len(lines) == 1 and all(
            same(indices[axis], reader.axis[axis].var)
            for op in held
            for reader, indices in self._reads[op]
            for axis in (0, 2)
        )


def _stores(outputs: Sequence[te.Tensor]) -> dict[Operation, list[te.Tensor]]:
    """A last stage for each shape of output, so that an output too can be inlined."""
    by_shape = defaultdict(list)
    for tensor in outputs:
        by_shape[_key(tensor.shape)].append(tensor)

    def store(tensors: Sequence[te.Tensor]) -> Operation:
        stored = te.compute(tensors[0].shape, lambda *at: [t(*at) for t in tensors], "store")
        return stored.op if isinstance(stored, te.Tensor) else stored[0].op

    return {store(tensors): tensors for tensors in by_shape.values()}


def _producers_first(stages: Sequence[Stage]) -> list[Stage]:
    stage_of = {op: stage for stage in stages for op in stage.ops}
    ordered: dict[Stage, None] = {}

    def visit(stage: Stage | None) -> None:
        if stage and stage not in ordered:
            guards = [] if stage.guard is None else [stage.guard]
            for tensor in (*guards, *(t for op in stage.ops for t in op.input_tensors)):
                visit(stage_of.get(tensor.op))
            ordered[stage] = None

    for stage in stages:
        visit(stage)
    return list(ordered)


def _key(expressions: Iterable[Expr]) -> Hashable:
    return tuple(map(tvm_ffi.StructuralKey, expressions))


def _is_per_line(op: Operation) -> bool:
    return len(op.axis) == RANK and is_one(op.axis[1].dom.extent)


def _is_total(op: Operation) -> bool:
    """Whether it merges the results of all a line's runs."""
    if op.tag != "total" or not _is_per_line(op) or len(op.reduce_axis) != 1:
        return False
    runs, own = op.reduce_axis[0].dom, {axis.var for axis in op.axis}
    varies = find([runs.extent], lambda node: is_load(node) or node in own)
    return not varies and same(runs.min, 0)


_AXES: dict[int, Expr] = defaultdict(lambda: ir.Var("axis", "int64"))


def _domain(op: Operation) -> Hashable:
    """Equal for two operations whose loops are the same."""
    axes = [*op.axis, *op.reduce_axis]
    common = {axis.var: _AXES[i] for i, axis in enumerate(axes)}
    bounds = [bound for axis in axes for bound in (axis.dom.min, axis.dom.extent)]
    if find(bounds, is_load) or any(str(axis.var.ty.dtype) != "int64" for axis in axes):
        return (op,)
    return len(op.axis), _key(substitute(bound, common) for bound in bounds)
