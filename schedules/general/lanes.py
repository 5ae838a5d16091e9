"""Lowering for a CPU, where a vectorised loop's steps are the lanes of every value inside it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from tvm import s_tir, tirx

from ..builder.instantiate import any_lane, fold_lanes
from ..builder.kernel import Buffer, Cell, Route
from ..builder.values import (
    Expr,
    cast,
    const,
    equal,
    lanes_of,
    larger,
    nonzero,
    ramp,
    shuffle,
    smaller,
    splat,
)
from ..cpu.tasks import CpuDialect, Tasks
from .indices import slopes
from .lower import Address, Combine, Lowering, Mask, Position, Values, task_count
from .nest import PREFETCH, TAIL, Loop, nests
from .problems import Problem

_SCALAR_COST = 4
"""How much more a byte costs without vectors, in deciding how many threads to wake."""


def route(dialect: CpuDialect, problem: Problem, schedule: s_tir.Schedule) -> Route:
    launches = []
    for nest in nests(schedule):
        lanes = max((x.extent.value for x in nest.loops if x.kind == "vectorized"), default=1)
        work = problem.traffic * (1 if lanes > 1 else _SCALAR_COST)
        name = problem.regime.replace(" ", "_")
        k = Tasks(dialect, name, task_count(nest, problem), work, lanes)
        launches.append(_Lanes(k, problem).emit(nest))
    return Route(problem.regime, problem.when, launches)


class _Lanes(Lowering):
    k: Tasks

    def serial(self, loop: Loop, position: Position) -> None:
        """A loop over vectors is partitioned: the whole ones, without a mask, and then the rest."""
        k, (vector, *others) = self.k, loop.body
        if others or not isinstance(vector, Loop) or vector.kind != "vectorized":
            super().serial(loop, position)
            return
        lanes, inner = vector.extent.value, [each.var for each in loop.loops]
        count, start = self.index(loop.extent * lanes, position), position.at_start(loop.loops)
        for condition in loop.conditions:
            room = condition.key.b - condition.key.a
            if slopes(room, inner) == [-lanes, -1] + [0] * (len(inner) - 2):
                count = smaller(count, self.index(room, start))
                position = replace(position, settled=position.settled | {condition})
        whole, left = k.split(k.let(larger(count, 0)), lanes)
        with k.loop(0, whole) as step:
            self.spread(vector, position.at({loop.var: step}))
        self._tail(vector, position.at({loop.var: whole}), left)

    def spread(self, loop: Loop, position: Position) -> None:
        k, lanes = self.k, loop.extent.value
        inside = position.inside(loop, ramp(const(0), lanes))
        inside = self.masked(self.decidable(loop.conditions, loop.loops[1:]), inside)
        if inside.mask is None or inside.mask.count is None:
            self.body(loop, inside)
            return
        with k.when(inside.mask.count >= lanes):
            self.body(loop, replace(inside, mask=None))
        with k.otherwise(), k.when(inside.mask.count > 0):
            self.body(loop, inside)

    def _tail(self, loop: Loop, position: Position, count: Expr) -> None:
        """The first `count` steps of a vectorised loop."""
        k, lanes, done = self.k, loop.annotations.get(TAIL, loop.extent.value), const(0)
        if lanes < loop.extent.value:
            done = k.let(count & -lanes)
            with k.loop(0, done, lanes) as first:
                self.body(loop, position.inside(loop, ramp(first, lanes)))
        # Before AVX-512, a masked store costs more than a few single ones.
        if TAIL in loop.annotations and not k.dialect.has_masks("uint8"):
            with k.loop(done, count) as step:
                self.body(loop, position.at({loop.var: step}))
            return
        left = k.let(cast("int32", count - done))
        mask = Mask(ramp(const(0, "int32"), lanes) < splat(left, lanes), left)
        with k.when(left > 0):
            self.body(loop, replace(position.inside(loop, ramp(done, lanes)), mask=mask))

    def merge(self, state: Values, loop: Loop, combine: Combine) -> Values:
        while half := lanes_of(state[0]) // 2:
            low, high = (
                [self.k.let(shuffle([x], range(first, first + half))) for x in state]
                for first in (0, half)
            )
            state = [splat(x, half) for x in combine(low, high)]
        return state

    def largest(self, count: Expr) -> Expr:
        return fold_lanes(self.k, count, tirx.Max, 1)

    def if_any(self, condition: Expr, position: Position) -> AbstractContextManager[None]:
        return self.k.rarely(any_lane(condition))

    def flag(self, has_failed: Expr) -> None:
        with self.k.rarely(any_lane(has_failed)):
            self.k.flag()

    def load(self, buffer: Buffer, address: Address, position: Position) -> Expr:
        k, index, step, mask = self.k, address.index, address.step, position.mask
        if lanes_of(index) > 1 or (mask and mask.count is None):
            return self._gather(buffer, address, position)
        if isinstance(step, int):
            if step == 1:
                return self._consecutive(buffer, index, position)
            return self._gather(buffer, address, position) if step else buffer[index]
        value = Cell(k, splat(const(0, buffer.held), position.lanes))
        with k.when(equal(k.size(step), 1)):
            value.set(self._consecutive(buffer, index, position))
        with k.otherwise():
            value.set(buffer[index])
            if self.problem.has_any_strides:
                with k.rarely(nonzero(k.size(step))):
                    value.set(self._gather(buffer, address, position))
        return value.get()

    def store(self, buffer: Buffer, address: Address, value: Expr, position: Position) -> None:
        k, mask, value = self.k, position.mask, splat(value, position.lanes)
        is_consecutive = position.lanes == 1 or (
            isinstance(address.step, int) and address.step == 1
        )
        if is_consecutive and not mask:
            buffer[address.index] = value
        elif is_consecutive and mask and mask.count is not None and self._has_masks(buffer):
            k.store_masked(buffer, address.index, value, mask.holds)
        else:
            staged = k.array(buffer.dtype, position.lanes)
            staged[0] = value
            with self._each_lane(address, position) as (lane, index):
                buffer[index] = staged[lane]

    def _has_masks(self, buffer: Buffer) -> bool:
        return self.k.dialect.has_masks(buffer.dtype)

    def _consecutive(self, buffer: Buffer, index: Expr, position: Position) -> Expr:
        if position.mask is None:
            assert position.vector
            ahead = position.vector.annotations.get(PREFETCH, 0)
            self.k.prefetch(buffer, index, position.lanes, ahead)
            return buffer.load(index, position.lanes)
        if self._has_masks(buffer):
            return self.k.load_masked(buffer, index, position.mask.holds)
        return self._gather(buffer, Address(index, 1), position)

    def _gather(self, buffer: Buffer, address: Address, position: Position) -> Expr:
        """Lane by lane; but indices that were clamped, say, mostly turn out to be consecutive."""
        k, lanes = self.k, position.lanes
        staged = k.array(buffer.dtype, lanes)

        def by_lane() -> None:
            staged[0] = splat(const(0, buffer.held), lanes)
            with self._each_lane(address, position) as (lane, index):
                staged[lane] = buffer[index]

        if lanes_of(address.index) == 1 or position.mask:
            by_lane()
            return staged.load(0, lanes)
        first = k.let(shuffle([address.index], [0]))
        value = Cell(k, splat(const(0, buffer.held), lanes))
        with k.when(tirx.Not(any_lane(tirx.Not(equal(address.index, ramp(first, lanes)))))):
            value.set(buffer.load(first, lanes))
        with k.otherwise():
            by_lane()
            value.set(staged.load(0, lanes))
        return value.get()

    @contextmanager
    def _each_lane(self, address: Address, position: Position) -> Iterator[tuple[Expr, Expr]]:
        """A loop over the lanes that count, with each one's index."""
        k, lanes, mask = self.k, position.lanes, position.mask
        count, counts, indices = const(lanes), None, None
        if mask and mask.count is not None:
            count = smaller(cast("int64", mask.count), count)
        elif mask:
            counts = k.array("bool", lanes)
            counts[0] = splat(mask.holds, lanes)
        if lanes_of(address.index) > 1:
            indices = k.array("int64", lanes)
            indices[0] = address.index
        with k.loop(0, count) as lane, k.when(counts[lane] if counts else None):
            yield lane, indices[lane] if indices else address.index + lane * k.size(address.step)
