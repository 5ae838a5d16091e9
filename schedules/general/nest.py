"""A scheduled function, read back as nests of loops and blocks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import tvm_ffi
from tvm import ir, s_tir, tirx

from ..builder.values import Expr
from .seal import ANYWHERE, BELOW, GUARDED
from .stages import find, substitute

LANES = "lanes"
"""Annotates a reduction's loop as vectorised, which `Schedule.vectorize` allows only for maps."""
PREFETCH = "prefetch"
"""Annotates a vectorised loop with how many bytes ahead of its loads to ask for."""
ROWS_AHEAD = "rows_ahead"
"""Annotates a loop across columns with how many rows below its accesses to ask for."""
TAIL = "tail"
"""Annotates a map's vectorised loop with the lanes of the narrower vectors that end a row."""

Condition = Any
"""A `StructuralKey`, whose `key` is a comparison."""


@dataclass(eq=False)
class Block:
    """One step of a stage, in terms of the loops round it."""

    name: str
    is_local: bool
    indices: list[Expr]
    value: Expr
    """Of a reduction, its term."""
    conditions: list[Condition]
    guard: Expr | None
    reduced: set[Expr]
    """The variables of the loops that it reduces over."""

    @property
    def blocks(self) -> list[Block]:
        return [self]

    @property
    def loops(self) -> list[Loop]:
        return []


@dataclass(eq=False)
class Loop:
    var: Expr
    extent: Expr
    kind: str
    """"serial", "parallel", "vectorized", "unrolled", or the GPU axis that it is bound to."""
    annotations: Mapping[str, int]
    body: list[Loop | Block]

    @cached_property
    def blocks(self) -> list[Block]:
        return [block for node in self.body for block in node.blocks]

    @cached_property
    def loops(self) -> list[Loop]:
        """Itself, and those inside it."""
        return [self, *(loop for node in self.body for loop in node.loops)]

    @cached_property
    def conditions(self) -> list[Condition]:
        """Those that all its blocks have."""
        first, *rest = self.blocks
        return [each for each in first.conditions if all(each in x.conditions for x in rest)]


def variables(expression: Expr) -> set[Expr]:
    return set(find([expression], lambda node: isinstance(node, ir.Var)))


def sealed_call(node: Expr) -> tuple[str, list[Expr]]:
    """Its name and arguments; no name for any other node."""
    if not isinstance(node, ir.Call):
        return "", []
    name, *arguments = node.args
    return name.value, arguments


def nests(schedule: s_tir.Schedule) -> list[Loop]:
    """The outermost loops: one for each kernel."""
    return [x for x in _read(schedule.mod["main"].body.block.body) if isinstance(x, Loop)]


def _read(node: Any) -> Iterator[Loop | Block]:
    if isinstance(node, tirx.SeqStmt):
        for statement in node.seq:
            yield from _read(statement)
    elif isinstance(node, tirx.For):
        kind = "vectorized" if LANES in node.annotations else tirx.ForKind(node.kind).name.lower()
        if node.thread_binding is not None:
            kind = str(node.thread_binding.thread_tag)
        annotations = {str(name): int(value) for name, value in node.annotations.items()}
        yield Loop(node.loop_var, node.extent, kind, annotations, list(_read(node.body)))
    else:
        yield _block(node)


def _block(realize: Any) -> Block:
    block = realize.block
    bindings = list(zip(block.iter_vars, realize.iter_values, strict=True))
    places = {axis.var: value for axis, value in bindings}
    store, reduced = block.body, set()
    value, guard, conditions = store.value, None, list(_conjuncts(realize.predicate))
    if block.init is not None:
        value = value.a if isinstance(value.a, ir.Call) else value.b
        for axis, binding in bindings:
            if axis.iter_type == tirx.IterVar.CommReduce:
                reduced |= variables(binding)
    value = tvm_ffi.structural_map(substitute(value, places), (ir.Call, _unwrapped))
    while (call := sealed_call(value))[0] in (BELOW, GUARDED):
        name, (value, *more) = call
        if name == GUARDED:
            (guard,) = more
        else:
            conditions.append(tirx.LT(*more))
    is_local = store.buffer.ty.storage_scope == "local"
    indices = [substitute(index, places) for index in store.indices]
    keys = list(map(tvm_ffi.StructuralKey, conditions))
    return Block(block.name_hint, is_local, indices, value, keys, guard, reduced)


def _unwrapped(call: Expr) -> Expr:
    name, arguments = sealed_call(call)
    return arguments[0] if name == ANYWHERE else call


def _conjuncts(predicate: Expr) -> Iterator[Expr]:
    """As comparisons `a < b`."""
    if isinstance(predicate, tirx.And):
        yield from _conjuncts(predicate.a)
        yield from _conjuncts(predicate.b)
    elif isinstance(predicate, tirx.LT):
        yield predicate
    elif isinstance(predicate, tirx.LE):
        yield tirx.LT(predicate.a, predicate.b + 1)
    elif not (isinstance(predicate, tirx.IntImm) and predicate.value):
        raise NotImplementedError(f"cannot lower the predicate {predicate}")
