"""A scheduled loop nest as one kernel.

Parallel loops become its tasks, and local stages its registers. Conditions, such as those that a
split leaves, shorten the loops that they can; the rest mask loads, stores and accumulation.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import mul

import tvm_ffi
from tvm import ir, tirx

from ..builder.access import Address, Mask
from ..builder.formula import Size, most
from ..builder.instantiate import instantiate
from ..builder.kernel import Buffer, Cells, KernelBuilder
from ..builder.nodes import same
from ..builder.values import Expr, cast, const, dtype_of, held_as, lanes_of, ramp, select, splat
from ..forms.stages import element_type
from .indices import apply, formula, slopes
from .nest import Block, Condition, Loop, sealed_call, variables
from .problems import Problem
from .stages import Stage

Values = list[Expr]
"""A stage's value: one for each of its tensors."""
Combine = Callable[[Values, Values], Values]

_FAR = 1 << 30
"""Beyond the end of any tile, and within 32 bits."""


@dataclass(frozen=True)
class Position:
    """Where in the nest a statement stands."""

    values: dict[Expr, Expr] = field(default_factory=dict)
    """Of the loops' variables."""
    tile: tuple[Loop, ...] = ()
    """The unrolled, vectorised and thread loops among them."""
    settled: frozenset[Condition] = frozenset()
    """Conditions that hold, or that the mask has taken in."""
    mask: Mask | None = None
    known: dict[tvm_ffi.StructuralKey, Values] = field(default_factory=dict, init=False)
    """What the statement has loaded and computed already."""

    def at(self, values: dict[Expr, Expr]) -> Position:
        return replace(self, values=self.values | values)

    def at_start(self, loops: Sequence[Loop]) -> Position:
        """At the first step of those loops; for a vector, at its first lane."""
        own = {loop.var: self.values.get(loop.var) for loop in loops}
        return self.at(
            {x: at.base if isinstance(at, tirx.Ramp) else const(0) for x, at in own.items()}
        )

    def inside(self, loop: Loop, value: Expr) -> Position:
        return replace(self, values=self.values | {loop.var: value}, tile=(*self.tile, loop))

    @property
    def vector(self) -> Loop | None:
        return next((loop for loop in self.tile if loop.kind == "vectorized"), None)

    @property
    def lanes(self) -> int:
        return lanes_of(self.values[self.vector.var]) if self.vector else 1


def task_loops(nest: Loop) -> list[Loop]:
    """The outermost loops, which together count a kernel's tasks."""
    loops = [nest]
    while isinstance(inner := loops[-1].body[0], Loop) and inner.kind.startswith(_TASKS):
        loops.append(inner)
    return loops


_TASKS = ("parallel", "blockIdx")


def extent_of(loop: Loop, problem: Problem) -> Size:
    extent = formula(loop.extent, problem.known)
    return max(extent, 0) if isinstance(extent, int) else most(extent, 0)


def task_count(nest: Loop, problem: Problem) -> Size:
    return reduce(mul, (extent_of(loop, problem) for loop in task_loops(nest)))


class Lowering(ABC):
    """Emits a nest into `k`. A subclass says what lanes or threads do."""

    def __init__(self, k: KernelBuilder, problem: Problem) -> None:
        self.k, self.problem = k, problem
        self._stages = {stage.name: stage for stage in problem.sealed.stages.all}
        self._inputs = {t.op.name: element_type(t) for t in problem.sealed.stages.inputs}
        self._registers: dict[str, Values] = {}
        self._accumulators: dict[str, Cells] = {}
        self._delayed: list[Callable[[], None]] | None = None

    @abstractmethod
    def spread(self, loop: Loop, position: Position) -> None:
        """Emit a loop whose steps are lanes or threads."""

    @abstractmethod
    def merge(self, state: Values, loop: Loop, combine: Combine) -> Values:
        """Combine the states of such a loop's lanes or threads."""

    @abstractmethod
    def if_any(self, condition: Expr, position: Position) -> AbstractContextManager[None]:
        """A rare branch, which all lanes or threads take if one must."""

    @abstractmethod
    def load(self, buffer: Buffer, address: Address, position: Position) -> Expr: ...

    @abstractmethod
    def store(self, buffer: Buffer, address: Address, value: Expr, position: Position) -> None: ...

    @abstractmethod
    def flag(self, has_failed: Expr) -> None: ...

    def read(self, name: str, buffer: Buffer, address: Address, position: Position) -> Expr:
        """A load from the input or the stage of that name."""
        return self.load(buffer, address, position)

    def largest(self, count: Expr) -> Expr:
        """Of its lanes."""
        return count

    # Loops

    def emit(self, nest: Loop) -> KernelBuilder:
        k, (first, *others) = self.k, task_loops(nest)
        rest, values = k.task, {}
        for loop in reversed(others):
            extent, values[loop.var] = extent_of(loop, self.problem), const(0)
            if not (isinstance(extent, int) and extent <= 1):
                rest, values[loop.var] = (k.let(cast("int64", x)) for x in k.divide(rest, extent))
        self.body([first, *others][-1], Position(values | {first.var: rest}))
        return k

    def body(self, loop: Loop, position: Position) -> None:
        for node in loop.body:
            if isinstance(node, Block):
                self._block(node, self.masked(node.conditions, position))
            elif block := next((x for x in node.blocks if self._starts_at(x, node)), None):
                self._reduction(block, node, position)
            else:
                self._loop(node, position)

    def _starts_at(self, block: Block, loop: Loop) -> bool:
        return loop.var in block.reduced and block.name not in self._accumulators

    def _loop(self, loop: Loop, position: Position) -> None:
        if loop.kind == "serial":
            self.serial(loop, position)
        elif loop.kind == "unrolled":
            self.unrolled(loop, position)
        else:
            self.spread(loop, position)

    def serial(self, loop: Loop, position: Position) -> None:
        """It ends at the last step in which anything counts."""
        k, extent = self.k, extent_of(loop, self.problem)
        if isinstance(extent, int) and extent == 1:
            self.body(loop, position.at({loop.var: const(0)}))
            return
        steps, inner = self.index(loop.extent, position), [each.var for each in loop.loops]
        start = position.at_start(loop.loops)
        for condition in loop.conditions:
            index, limit = condition.key.a, condition.key.b
            growth = slopes(index, inner)
            if not growth or growth[0] <= 0 or min(growth) < 0 or variables(limit) & set(inner):
                continue
            room = k.let(self.index(limit - index, start))
            needed = apply(k, tirx.FloorDiv, self.largest(room) + (growth[0] - 1), const(growth[0]))
            steps = tirx.Min(steps, needed)
            if lanes_of(room) == 1 and not any(growth[1:]):
                position = replace(position, settled=position.settled | {condition})
        with k.loop(0, steps) as step:
            self.body(loop, position.at({loop.var: step}))

    def unrolled(self, loop: Loop, position: Position) -> None:
        """Its stores come last. A compiler could not move a load above one: they may alias."""
        self._delayed = []
        for step in range(loop.extent.value):
            self.body(loop, position.inside(loop, const(step)))
        delayed, self._delayed = self._delayed, None
        for store in delayed:
            store()

    def _reduction(self, block: Block, loop: Loop, position: Position) -> None:
        """`loop` is the outermost of those that the block reduces over."""
        k, stage = self.k, self._stages[block.name]
        shared = [
            each
            for each in loop.loops
            if each.var in block.reduced and each.kind not in ("serial", "unrolled")
        ]
        lanes = max([position.lanes, *(x.extent.value for x in shared if x.kind == "vectorized")])
        identity = [x for op in stage.ops for x in op.body[0].combiner.identity_element]
        identity = instantiate(k, identity)
        position = self.masked(self.decidable(block.conditions, loop.loops), position)

        def reduced() -> Values:
            self._accumulators[block.name] = Cells(k, [splat(x, lanes) for x in identity])
            self._loop(loop, position)
            state = self._accumulators.pop(block.name).get()
            for each in shared:
                state = self.merge(state, each, partial(self._combine, stage))
            return state

        if block.guard is None:
            self._deliver(block, reduced(), position)
            return
        result = Cells(k, [splat(x, position.lanes) for x in identity])
        with self.if_any(self._counting(self.values(block.guard, position)[0], position), position):
            result.set(reduced())
        self._deliver(block, result.get(), position)

    # Conditions

    def decidable(self, conditions: Sequence[Condition], inner: Sequence[Loop]) -> list[Condition]:
        """Those that do not wait for any of the `inner` loops."""
        unknown = {loop.var for loop in inner}
        return [each for each in conditions if not variables(each.key) & unknown]

    def masked(self, conditions: Sequence[Condition], position: Position) -> Position:
        for condition in conditions:
            if condition not in position.settled:
                mask, outer = self._mask(condition.key, position), position.mask
                if outer:
                    counts = [each.count for each in (mask, outer) if each.count is not None]
                    count = self.k.let(tirx.Min(*counts)) if len(counts) == 2 else None
                    mask = Mask(self.k.let(_both(mask.holds, outer.holds)), count)
                position = replace(position, mask=mask, settled=position.settled | {condition})
        return replace(position)

    def _mask(self, comparison: Expr, position: Position) -> Mask:
        """Places within a tile are compared in 32 bits, against the room that is left for it."""
        k, tile = self.k, [loop.var for loop in position.tile]
        growth = slopes(comparison.a - comparison.b, tile) if tile else None
        if not growth or min(growth) < 0:
            a, b = (self.index(side, position) for side in (comparison.a, comparison.b))
            return Mask(k.let(apply(k, tirx.LT, a, b)))
        start = position.at_start(position.tile)
        room = self.index(comparison.b - comparison.a, start)
        room = apply(k, tirx.Max, apply(k, tirx.Min, room, const(_FAR)), const(0))
        room, place, rising = k.let(cast("int32", room)), const(0, "int32"), []
        for loop, slope in zip(position.tile, growth, strict=True):
            if slope and loop is position.vector:
                place += ramp(const(0, "int32"), position.lanes) * slope
            elif slope:
                place += cast("int32", position.values[loop.var]) * slope
            rising += [(loop, slope)] if slope else []
        is_prefix = rising == [(position.vector, 1)] and lanes_of(room) == 1
        return Mask(k.let(apply(k, tirx.LT, place, room)), room if is_prefix else None)

    def _counting(self, condition: Expr, position: Position) -> Expr:
        return _both(condition, position.mask.holds) if position.mask else condition

    # Blocks

    def _block(self, block: Block, position: Position) -> None:
        values = self.values(block.value, position)
        if not block.reduced:
            self._deliver(block, values, position)
            return
        cells = self._accumulators[block.name]
        old = cells.get()
        new = self._combine(self._stages[block.name], old, values)
        if position.mask:
            new = [select(position.mask.holds, *pair) for pair in zip(new, old, strict=True)]
        cells.set(new)

    def _combine(self, stage: Stage, a: Values, b: Values) -> Values:
        combined: Values = []
        for op in stage.ops:
            combiner, own = (
                op.body[0].combiner,
                slice(len(combined), len(combined) + op.num_outputs),
            )
            operands = zip([*combiner.lhs, *combiner.rhs], [*a[own], *b[own]], strict=True)
            combined += instantiate(self.k, combiner.result, variables=operands)
        return combined

    def _deliver(self, block: Block, values: Values, position: Position) -> None:
        if block.is_local:
            self._registers[block.name] = values
        elif self._delayed is not None:
            self._delayed.append(partial(self._write, block, values, position))
        else:
            self._write(block, values, position)

    def _write(self, block: Block, values: Values, position: Position) -> None:
        address = self._address(block.name, block.indices, position)
        for buffer, value in zip(self._buffers(block.name), values, strict=True):
            if buffer is None:
                self.flag(self._counting(value, position))
            else:
                self.store(buffer, address, value, position)

    # Values

    def values(self, node: Expr, position: Position) -> Values:
        """Of a load or a seal; or of an index, as a tuple of one."""
        if not isinstance(node, ir.Call | ir.expr.TensorLoad):
            return [self.k.let(self.index(node, position))]
        key = tvm_ffi.StructuralKey(node)
        if key not in position.known:
            read = self._open if isinstance(node, ir.Call) else self._read
            position.known[key] = read(node, position)
        return position.known[key]

    def index(self, node: Expr, position: Position) -> Expr:
        if isinstance(node, tirx.IntImm):
            return const(node.value)
        if isinstance(node, ir.Var):
            if node in position.values:
                return position.values[node]
            if node.name in self.problem.known:
                return const(self.problem.known[node.name])
            return cast("int64", self.k.scalar(node.name, self.problem.sealed.scalars[node.name]))
        if isinstance(node, ir.Call):
            return self.values(node, position)[0]
        if isinstance(node, tirx.Cast):
            return self.index(node.value, position)
        return apply(self.k, type(node), self.index(node.a, position), self.index(node.b, position))

    def _open(self, call: Expr, position: Position) -> Values:
        name, arguments = sealed_call(call)
        seal, given = self.problem.sealed.seals[name], [self.values(x, position) for x in arguments]
        operands = [
            (node, self.k.let(cast(held_as(dtype_of(node)), given[argument][field])))
            for node, argument, field in seal.operands
        ]
        if seal.has_branches:  # a branch's value can have no more lanes than its condition has
            operands += [(x, self.k.scalar(x.name, held_as(dtype_of(x)))) for x in seal.scalars]
            lanes = max((lanes_of(value) for _, value in operands), default=1)
            operands = [(node, splat(value, lanes)) for node, value in operands]
        return instantiate(self.k, seal.expressions, variables=operands)

    def _read(self, load: Expr, position: Position) -> Values:
        name = load.source.name.removesuffix("_local")
        if name in self._registers:
            return self._registers[name]
        address = self._address(name, load.indices, position)
        return [self.read(name, x, address, position) for x in self._buffers(name) if x]

    def _buffers(self, name: str) -> Iterator[Buffer | None]:
        """Where each of a stage's tensors is kept. A check is kept nowhere."""
        k = self.k
        if name in self._inputs:
            yield k.buffer(name, self._inputs[name])
        elif stores := self._stages[name].stores:
            for tensor in stores:
                is_check = tensor.op.tag == "check"
                yield None if is_check else k.buffer(tensor.op.name, element_type(tensor))
        else:
            for i, tensor in enumerate(self._stages[name].tensors):
                yield k.temporary(f"held_{name}_{i}", element_type(tensor), self.problem.size(name))

    def _address(self, name: str, indices: Sequence[Expr], position: Position) -> Address:
        strides = self.problem.strides(name)

        def flat(at: Position) -> Expr:
            return self._offset([self.index(index, at) for index in indices], strides)

        for loop in (x for x in position.tile if x.kind in ("vectorized", "unrolled")):
            found = [slopes(index, [loop.var]) for index in indices]
            if None in found:
                continue
            growth, first = [x[0] for x in found if x], flat(position.at_start([loop]))
            if loop.kind == "unrolled":  # its steps share the costly products, and add to them
                moves = [position.values[loop.var] * slope for slope in growth]
                return Address(self.k.let(first + self._offset(moves, strides)))
            if lanes_of(first) == 1:
                steps = [x * slope for x, slope in zip(strides, growth, strict=True) if slope]
                is_across = growth == [0, 0, 1] and not same(indices[1], 0)
                return Address(first, sum(steps), strides[1] if is_across else None)
        return Address(flat(position))

    def _offset(self, indices: Sequence[Expr], strides: Sequence[Size]) -> Expr:
        """A stride that only ever meets 0 takes none of the kernel's arguments."""
        k, total = self.k, const(0)
        for index, stride in zip(indices, strides, strict=True):
            if not same(index, 0):
                total = apply(k, tirx.Add, total, apply(k, tirx.Mul, index, k.size(stride)))
        return k.let(total)


def _both(a: Expr, b: Expr) -> Expr:
    lanes = max(lanes_of(a), lanes_of(b))
    return tirx.And(splat(a, lanes), splat(b, lanes))
