"""Lowering for a CPU, where a vectorised loop's steps are the lanes of every value inside it."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import replace

from tvm import s_tir, tirx

from ..builder.access import Address
from ..builder.instantiate import any_lane, fold_lanes
from ..builder.kernel import Buffer, Route
from ..builder.values import (
    Expr,
    cast,
    const,
    lanes_of,
    larger,
    nonzero,
    ramp,
    shuffle,
    smaller,
    splat,
)
from ..cpu import sweeps
from ..cpu.access import Access, first_lanes
from ..cpu.tasks import CpuDialect, Tasks
from .indices import slopes
from .lower import Combine, Lowering, Position, Values, task_count
from .nest import PREFETCH, ROWS_AHEAD, TAIL, Loop, nests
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

    def __init__(self, k: Tasks, problem: Problem) -> None:
        super().__init__(k, problem)
        self._unread = {**problem.swept}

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
        mask = first_lanes(left, lanes)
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

    def read(self, name: str, buffer: Buffer, address: Address, position: Position) -> Expr:
        """The first loop that loads an input's whole vectors prefetches for all its passes."""
        is_whole = isinstance(address.step, int) and address.step == 1 and not position.mask
        if is_whole and name in self._unread:
            with self.k.when(nonzero(self.k.size(self._unread.pop(name)))):
                sweeps.prefetch(self.k, buffer, address.index, position.lanes)
        return self.load(buffer, address, position)

    def load(self, buffer: Buffer, address: Address, position: Position) -> Expr:
        self._prefetch_below(buffer, address, position)
        return self._access(position).load(buffer, address)

    def store(self, buffer: Buffer, address: Address, value: Expr, position: Position) -> None:
        self._prefetch_below(buffer, address, position)
        self._access(position).store(buffer, address, value)

    def _prefetch_below(self, buffer: Buffer, address: Address, position: Position) -> None:
        """The hardware does not follow a strip down its rows. A strip may straddle cache lines."""
        rows = position.vector.annotations.get(ROWS_AHEAD, 0) if position.vector else 0
        if rows and address.pitch is not None:
            below = address.index + self.k.size(address.pitch) * int(rows)
            self.k.prefetch_far(buffer, below, position.lanes + 1)

    def _access(self, position: Position) -> Access:
        ahead = position.vector.annotations.get(PREFETCH, 0) if position.vector else 0
        return Access(self.k, position.lanes, position.mask, ahead, self.problem.has_any_strides)
