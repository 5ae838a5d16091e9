"""Lowering for a GPU, where a bound loop's steps are the threads of a workgroup.

Every thread computes a stage that is not under such a loop, so values for a whole line stay in
registers and need no broadcast.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import reduce

from tvm import s_tir

from ..builder.access import Address
from ..builder.formula import Size, most
from ..builder.kernel import Buffer, Route
from ..builder.values import Expr, both, cast, const, dtype_of, equal, nonzero
from ..forms.pointwise import every
from ..forms.stages import element_type
from ..gpu.workgroup import MAX_TASKS, GpuDialect, Workgroup, from_words, load_where, to_words
from .indices import slopes
from .lower import Combine, Lowering, Position, Values, extent_of, task_count, task_loops
from .nest import Block, Loop, nests
from .problems import Problem

X, Y = "threadIdx.x", "threadIdx.y"
_RADIX = 8
"""How many threads' states each reads, in one round of a merge through shared memory."""
_RESIDENT_THREADS = 1024
"""For masked terms down columns, whose two loads NVRTC would space out to save registers. Other
kernels get no bound, since those with many float64 sums ran slower with it."""


def route(dialect: GpuDialect, problem: Problem, schedule: s_tir.Schedule) -> Route:
    launches, limits = [], []
    has_mask = any(element_type(each) == "bool" for each in problem.sealed.stages.inputs)
    for nest in nests(schedule):
        sizes = {X: 1, Y: 1} | {x.kind: x.extent.value for x in nest.loops if x.kind in (X, Y)}
        name, tasks = problem.regime.replace(" ", "_"), task_count(nest, problem)
        k = Workgroup(dialect, name, tasks, sizes[X] * sizes[Y])
        if has_mask and sizes[Y] > 1:
            k.residents = _RESIDENT_THREADS // k.threads
        launches.append(_Threads(k, problem, sizes).emit(nest))
        limits.append(most(tasks, 0) <= MAX_TASKS)
        if dialect.max_iterations:
            steps = _iterations(task_loops(nest)[-1].body, problem)
            limits.append(most(steps, 0) <= dialect.max_iterations)
    return Route(problem.regime, every(limits) & problem.when, launches)


def _iterations(nodes: Sequence[Loop | Block], problem: Problem) -> Size:
    """The most loop steps that a thread takes. The test that ends a loop counts as one."""
    total: Size = 0
    for loop in (node for node in nodes if isinstance(node, Loop)):
        inside, extent = _iterations(loop.body, problem), extent_of(loop, problem)
        if loop.kind == "serial" and not (isinstance(extent, int) and extent == 1):
            total += (extent + 1) * (inside + 1)
        else:
            total += inside * (
                2 * extent if loop.kind == "unrolled" else 1
            )  # with masks, and without
    return total


class _Threads(Lowering):
    k: Workgroup

    def __init__(self, k: Workgroup, problem: Problem, sizes: dict[str, int]) -> None:
        super().__init__(k, problem)
        self._sizes = sizes
        self._places = {X: k.thread, Y: const(0, "int32")}
        if sizes[Y] > 1:
            self._places[Y], self._places[X] = k.split(k.thread, sizes[X])
        self._planes: list[Buffer] = []

    def unrolled(self, loop: Loop, position: Position) -> None:
        """A whole tile takes a copy without masks, in which all its loads are issued together."""
        tile = [each for each in loop.loops if each is loop or each.kind in (X, Y)]
        last = position
        for each in tile:
            last = last.inside(each, const(each.extent.value - 1))
        rising = [
            each
            for each in self.decidable(loop.conditions, [x for x in loop.loops if x not in tile])
            if min(slopes(each.key.a - each.key.b, [x.var for x in tile]) or [-1]) >= 0
        ]
        whole = self.masked(rising, last)
        if whole.mask is None:
            super().unrolled(loop, position)
            return
        with self.k.when(whole.mask.holds):
            super().unrolled(loop, replace(position, settled=whole.settled, mask=None))
        with self.k.otherwise():
            super().unrolled(loop, position)

    def spread(self, loop: Loop, position: Position) -> None:
        position = position.inside(loop, self.k.let(cast("int64", self._places[loop.kind])))
        self.body(loop, self.masked(self.decidable(loop.conditions, loop.loops[1:]), position))

    def merge(self, state: Values, loop: Loop, combine: Combine) -> Values:
        """Every thread ends with the same bits, so that all take the same branches."""
        k = self.k
        first = distance = 1 if loop.kind == X else self._sizes[X]
        end = first * self._sizes[loop.kind]
        while distance < min(end, k.dialect.warp):
            state = combine(state, k.exchange(state, const(distance, "int32")))
            distance *= 2
        if first < distance == end:
            return k.exchange(state, k.let(k.thread & (end - first)))
        while distance < end:
            count = min(_RADIX, end // distance)
            leader = k.let(k.thread & ~(count * distance - first))
            state = reduce(
                combine, self._share(state, [leader + i * distance for i in range(count)])
            )
            distance *= count
        return state

    def _share(self, state: Values, threads: Sequence[Expr]) -> list[Values]:
        """The states of other threads, through shared memory, a few words at a time."""
        k, words = self.k, to_words(self.k, state)
        room = k.dialect.shared_bytes // (4 * k.threads)
        while len(self._planes) < min(len(words), room):
            self._planes.append(k.array("uint32", k.threads, "shared"))
        found: list[Values] = [[] for _ in threads]
        for start in range(0, len(words), room):
            batch = list(zip(self._planes, words[start:], strict=False))
            for plane, word in batch:
                plane[k.thread] = word
            k.barrier()
            for theirs, thread in zip(found, threads, strict=True):
                theirs += [plane[thread] for plane, _ in batch]
            k.barrier()
        return [from_words(k, theirs, [dtype_of(x) for x in state]) for theirs in found]

    def if_any(self, condition: Expr, position: Position) -> AbstractContextManager[None]:
        votes = [self.k.let(cast("uint32", condition))]
        for loop in position.tile:
            if loop.kind in (X, Y):
                votes = self.merge(votes, loop, lambda a, b: [self.k.let(a[0] | b[0])])
        return self.k.when(nonzero(votes[0]))

    def flag(self, has_failed: Expr) -> None:
        with self.k.when(has_failed):
            self.k.flag()

    def read(self, name: str, buffer: Buffer, address: Address, position: Position) -> Expr:
        if position.mask and name in self._inputs and not self.problem.may_be_in_place:
            return self.k.dialect.load_input(self.k, buffer, address.index, position.mask.holds)
        return self.load(buffer, address, position)

    def load(self, buffer: Buffer, address: Address, position: Position) -> Expr:
        if position.mask is None:
            return buffer[address.index]
        return load_where(self.k, buffer, address.index, position.mask.holds)

    def store(self, buffer: Buffer, address: Address, value: Expr, position: Position) -> None:
        """Of the threads that hold the same value, the first stores it."""
        bound = {loop.kind for loop in position.tile}
        repeating = [axis for axis in (X, Y) if self._sizes[axis] > 1 and axis not in bound]
        conditions = [equal(self._places[axis], 0) for axis in repeating]
        conditions += [position.mask.holds] if position.mask else []
        with self.k.when(both(*conditions) if conditions else None):
            buffer[address.index] = value
