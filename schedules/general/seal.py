"""An expression as a `PrimFunc` that shows its loops, indices and dependences, but no arithmetic.

TVM's simplifier assumes that no value is NaN, expands shared terms into trees, and runs inside
`create_prim_func` and most scheduling steps. So each stage's arithmetic becomes an opaque call of
what it reads, a *seal*, and every reduction looks like a sum. Lowering opens the seals again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tvm import ir, te, tirx

from ..builder.nodes import call_name, loop_variables, same
from ..builder.values import Expr, cast, const, dtype_of, larger, smaller
from .indices import ARITHMETIC, upper_bound
from .stages import RANK, Operation, Stage, Stages, find, is_load, terms

BELOW, GUARDED = "below", "guarded"
"""`below(term, k, extent)` counts only where k < extent; `guarded(term, guard)` where it holds."""
ANYWHERE = "anywhere"
"""Wraps an index. Schedule refuses a function unless it can prove that all it reads was written,
which it often cannot for a computed index; this makes it reckon with the whole axis."""

_OPAQUE = "int64"
"""The type of every sealed value, whatever tuple it stands for."""

Places = dict[Expr, Expr]
"""What the axes of an operation are in its sealed stage."""


@dataclass(frozen=True)
class Seal:
    expressions: Sequence[Expr]
    operands: Sequence[tuple[Expr, int, int]]
    """Each node that the call supplies: by which argument, and which field of that one's tuple."""
    scalars: Sequence[Expr] = ()
    """The run-time scalars in its branches, those of `if_then_else`."""
    has_branches: bool = False


def _call(name: str, *arguments: Expr) -> Expr:
    return tirx.call_pure_extern(_OPAQUE, name, *arguments)


def _is_conditional(node: Expr) -> bool:
    return call_name(node) == "if_then_else"


class Sealed:
    """With `extents`, an elementwise expression has axes of those names in place of its own."""

    def __init__(self, outputs: Sequence[te.Tensor], extents: Sequence[str] = ()) -> None:
        self.stages = Stages(outputs)
        self.seals: dict[str, Seal] = {}
        self.scalars: dict[str, str] = {}
        """The dtypes of the sizes and scalars that its indices use."""
        self.clipped: set[Stage] = set()
        """Reductions whose loops run to an upper bound, and which say themselves what counts."""
        self._symbols: dict[str, Expr] = {}
        self._extents = [self._symbol(name, "int64") for name in extents]
        self._axes: Sequence[Expr] = ()
        self._loops: dict[Expr, Expr] = {}
        """The extents of all the axes of the stage being sealed."""
        self._fields: dict[te.Tensor, tuple[te.Tensor, int]] = {}

        for tensor in self.stages.inputs:
            sealed = te.placeholder(self._shape(tensor), _OPAQUE, tensor.op.name)
            self._fields[tensor] = sealed, 0
        for stage in self.stages.all:
            sealed = self._stage(stage)
            self._fields |= {tensor: (sealed, i) for i, tensor in enumerate(stage.tensors)}
        self.shapes = {t.op.name: list(t.shape) for t, _ in self._fields.values()}
        ends = [*self.stages.inputs, *(x.tensors[0] for x in self.stages.all if x.stores)]
        parameters = [self._fields[tensor][0] for tensor in ends]
        self.function = te.create_prim_func([*parameters, *self._symbols.values()])

    def _symbol(self, name: str, dtype: str) -> Expr:
        self.scalars[name] = dtype
        return self._symbols.setdefault(name, te.var(name, "int64"))

    def _shape(self, tensor: te.Tensor) -> list[Expr]:
        return self._extents or [self._index(extent, {}) for extent in tensor.shape]

    def _stage(self, stage: Stage) -> te.Tensor:
        shape = self._shape(stage.tensors[0])
        shape += [const(1)] * (RANK - len(shape))

        def body(*axes: Expr) -> Expr:
            self._axes, self._loops = axes, dict(zip(axes, shape, strict=True))
            places = {
                own.var: axis for op in stage.ops for own, axis in zip(op.axis, axes, strict=False)
            }
            if stage.is_reduction:
                return self._reduction(stage, places)
            return self._seal(stage.name, terms(stage.ops[0]), places)

        return te.compute(shape, body, stage.name)

    def _reduction(self, stage: Stage, places: Places) -> Expr:
        """Schedule needs loops whose extents do not depend on one another."""
        if any(_is_irregular(own.dom.extent, stage.ops[0]) for own in stage.ops[0].reduce_axis):
            self.clipped.add(stage)
        axes, limits = [], []
        for i, own in enumerate(stage.ops[0].reduce_axis):
            bound = extent = self._index(own.dom.extent, places)
            if stage in self.clipped:
                bound = larger(upper_bound(extent, self._loops), 2)
            axis = te.reduce_axis((const(0), bound), f"k{i}")
            axes.append(axis)
            limits.append((axis.var, extent))
            self._loops[axis.var], place = bound, self._index(own.dom.min, places) + axis.var
            places |= {op.reduce_axis[i].var: place for op in stage.ops}

        sources = [source for op in stage.ops for source in _counted(op)]
        term = self._seal(stage.name, sources, places)
        for limit in limits if stage in self.clipped else ():
            term = _call(BELOW, term, *limit)
        if stage.guard is not None:
            term = _call(GUARDED, term, self._fields[stage.guard][0](*self._axes))
        return te.sum(term, axes)

    def _seal(self, name: str, expressions: Sequence[Expr], places: Places) -> Expr:
        def is_operand(node: Expr) -> bool:
            is_division = isinstance(node, tirx.FloorDiv | tirx.FloorMod) and _is_index(node)
            return is_load(node) or is_division or node in places

        # All loads come before the arithmetic, so one that a condition protects is kept in bounds.
        branches = find(expressions, _is_conditional)
        protected = set(find(branches, is_load))
        arguments: list[Expr] = []
        operands = []
        for node in find(expressions, is_operand):
            if is_load(node):
                argument, field = self._load(node, places, node in protected)
            else:
                argument, field = self._index(node, places), 0
            position = next((i for i, x in enumerate(arguments) if same(x, argument)), None)
            if position is None:
                position = len(arguments)
                arguments.append(argument)
            operands.append((node, position, field))
        scalars = [x for x in find(branches, lambda x: isinstance(x, ir.Var)) if x not in places]
        self.seals[name] = Seal(expressions, operands, scalars, bool(branches))
        return _call(name, *arguments)

    def _load(self, node: Expr, places: Places, is_protected: bool) -> tuple[Expr, int]:
        tensor, *given = node.args
        sealed, field = self._fields[tensor]
        if self._extents:
            return sealed(*self._axes), field
        indices = [self._index(index, places) for index in given]
        indices += [const(0)] * (len(sealed.shape) - len(indices))
        for axis, extent in enumerate(sealed.shape):
            index = indices[axis]
            is_own_axis = index in self._loops and same(self._loops[index], extent)
            if is_own_axis or (same(index, 0) and same(extent, 1)):
                continue
            if is_protected:
                index = larger(smaller(index, extent - 1), 0)
            is_input = isinstance(tensor.op, te.PlaceholderOp)
            indices[axis] = index if is_input else _call(ANYWHERE, index)
        return sealed(*indices), field

    def _index(self, node: Expr, places: Places) -> Expr:
        """Integer arithmetic stays in view, in 64 bits. Whatever else an index holds is sealed."""
        if node in places:
            return places[node]
        if isinstance(node, tirx.IntImm):
            return const(node.value)
        if isinstance(node, ir.Var) and _is_index(node):
            return self._symbol(node.name, dtype_of(node))
        if isinstance(node, tirx.Cast) and dtype_of(node) == "int64" and _is_index(node.value):
            return self._index(node.value, places)
        if type(node) in ARITHMETIC and _is_index(node):
            return type(node)(self._index(node.a, places), self._index(node.b, places))
        name = f"index {len(self.seals)}"
        self.seals[name] = Seal([], [])  # claims the name, since this seal may hold others
        return self._seal(name, [cast("int64", node)], places)


def _is_irregular(extent: Expr, op: Operation) -> bool:
    """Whether it depends on the place or on data; or is 1, so that TVM would drop its variable."""
    own = set(loop_variables([op.output(0)]))
    return same(extent, 1) or bool(find([extent], lambda node: node in own or is_load(node)))


def _is_index(node: Expr) -> bool:
    return dtype_of(node) in ("int32", "int64")


def _counted(op: Operation) -> list[Expr]:
    """A reduction's terms, with the identity wherever its `where` condition is false."""
    reduce = op.body[0]
    if reduce.init:
        raise NotImplementedError("a reduction starts from its combiner's identity, not `init`")
    if isinstance(reduce.condition, tirx.IntImm) and reduce.condition.value:
        return terms(op)
    pairs = zip(terms(op), reduce.combiner.identity_element, strict=True)
    return [tirx.if_then_else(reduce.condition, term, identity) for term, identity in pairs]
