"""A reduction's two levels, as steps that the CPU and GPU templates arrange.

An expression reduces short *runs* of elements with cheap combiners, and merges the runs' results
into a wide *state* with exact or compensated ones. Every combiner is commutative, so a schedule
may choose which elements form a run and in which order states merge.

The form: the stages of `levels.py`, and outputs (outer, 1, inner) that are functions of the totals
and of n.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from tvm import te, tirx

from ..builder.formula import BATCH, INNER, OUTER, Formula, N, Size, ceil_div, least, most, round_up
from ..builder.instantiate import any_lane, fold_lanes, instantiate
from ..builder.kernel import Cell, Cells, KernelBuilder
from ..builder.strides import STRIDED
from ..builder.values import (
    Expr,
    cast,
    const,
    dtype_of,
    itemsize,
    ramp,
    repeated,
    select,
    smaller,
    splat,
    tiled,
)
from .levels import Levels
from .stages import ReduceStage, bodies, element_type, sources

State = list[Expr]
Visit = Callable[[Expr, Expr | int, Expr | None], None]
"""Takes an element, its offset in the run, and a mask of the lanes that count (or None)."""

DEPTH = 64
"""The most elements that one accumulator adds in sequence, which bounds a run's rounding error."""


@dataclass(frozen=True)
class Run:
    """Some elements of a slice: `walk` emits a visit to each, in rising order of position."""

    walk: Callable[[Visit], None]
    length: Expr
    position: Callable[[Expr], Expr]
    lanes: int = 1
    sharing: int = 1
    """How many neighbouring lanes share a run. A vector may hold several runs of one length."""
    merge: Callable[[Sequence[ReduceStage], State], State] = lambda _, values: values
    """Where threads share the run: from what the stages found in one, what they found in all."""
    anywhere: Callable[[Expr], Expr] = any_lane
    """Whether a condition holds for any of those that must take a branch together."""

    @property
    def runs(self) -> int:
        return self.lanes // self.sharing


class Fold:
    has_results = True
    """False for a scan, which uses the states of its parts but stores none."""
    strides = STRIDED

    def __init__(self, outputs: Sequence[te.Tensor]) -> None:
        self.outputs = list(outputs)
        levels = self._levels = Levels(outputs, running=not self.has_results)
        self.x, self.passes, self.totals = levels.match.x, levels.passes, levels.totals
        self.dtype = element_type(self.x)
        self.itemsize = itemsize(self.dtype)
        self.dtypes = [dtype for total in self.totals for dtype in total.dtypes]
        self.state_bytes = sum(max(itemsize(dtype), 4) for dtype in self.dtypes)
        self.finds_first_extreme = levels.finds_first_extreme
        """Whether it has the form of `first_extreme.py`."""
        self.has_guard = levels.guard is not None
        self.is_idempotent = all(
            stage.is_idempotent for stage in chain(*levels.passes, *levels.reruns)
        )
        """Whether a run's last elements may as well be visited again."""
        self._check_outputs()

    def _check_outputs(self) -> None:
        match = self._levels.match
        for tensor in self.outputs:
            o, _, c = match.map(tensor, (match.outer, 1, match.inner))
            match.reads(bodies([tensor]), dict.fromkeys(self._components, (o, 0, c)), [match.n])

    @property
    def _components(self) -> list[te.Tensor]:
        """The tensor behind each value of a state."""
        return [tensor for total in self.totals for tensor in total.tensors]

    def empty(self, k: KernelBuilder, lanes: int = 1) -> State:
        return [value for total in self.totals for value in total.identity(k, lanes)]

    def merge(self, k: KernelBuilder, a: State, b: State) -> State:
        parts = zip(self.totals, self._per_total(a), self._per_total(b), strict=True)
        return [value for total, x, y in parts for value in total.combine(k, x, y)]

    def _per_total(self, state: State) -> Iterator[State]:
        values = iter(state)
        return ([next(values) for _ in total.dtypes] for total in self.totals)

    def reduce(self, k: KernelBuilder, run: Run) -> State:
        """The state of one run."""
        found: dict[te.Tensor, Expr] = {}
        for stages in self.passes:
            found |= self.sweep(k, stages, run, found)
        return self.lift(k, run, found)

    def single(self, k: KernelBuilder, value: Expr, position: Expr) -> State:
        """The state of one element."""
        run = Run(lambda visit: visit(value, 0, None), const(1), lambda _: position)
        return self.reduce(k, run)

    def sweep(
        self,
        k: KernelBuilder,
        stages: Sequence[ReduceStage],
        run: Run,
        found: dict[te.Tensor, Expr],
    ) -> dict[te.Tensor, Expr]:
        """One pass over a run: each stage's result."""
        if not stages:
            return {}
        kinds = [self.accumulator_type(stage, run.lanes) for stage in stages]
        identities = [
            cast(kind, stage.identity(k, run.lanes)[0])
            for stage, kind in zip(stages, kinds, strict=True)
        ]
        cells = [Cell(k, identity) for identity in identities]
        spread = {tensor: k.let(repeated(value, run.sharing)) for tensor, value in found.items()}
        # A search tests the terms for NaN too. Kept from this pass, those tests would spill.
        order = -1 if self.finds_first_extreme and k.dialect.tests_second_for_nan else 1

        def visit(value: Expr, offset: Expr | int, mask: Expr | None) -> None:
            loads = {**spread, **self._facts(run), self.x: value}
            if (tensor := self._levels.offset) is not None:
                first = cast(element_type(tensor), offset)
                loads[tensor] = (
                    tiled(ramp(first, run.sharing), run.runs) if run.sharing > 1 else first
                )
            terms = sources(k, stages, loads)
            for stage, cell, identity, source in zip(stages, cells, identities, terms, strict=True):
                term = splat(cast(cell.dtype, source), run.lanes)
                if mask is not None:
                    term = select(mask, term, identity)
                cell.set(stage.join(k, *(cell.get(), k.let(term))[::order]))

        run.walk(visit)
        done = []
        for stage, cell in zip(stages, cells, strict=True):
            value = k.let(cast(stage.dtypes[0], cell.get()))
            done.append(fold_lanes(k, value, partial(stage.join, k), run.runs))
        return dict(zip((stage.tensor for stage in stages), run.merge(stages, done), strict=True))

    def accumulator_type(self, stage: ReduceStage, lanes: int) -> str:
        """DEPTH booleans or bytes add up in narrow lanes, of which a vector holds more."""
        source = stage.sources[0]
        adds = stage.is_sum and "int" in stage.dtypes[0]
        if lanes > 1 and adds and isinstance(source, tirx.Cast):
            narrow = {
                "bool": f"uint{8 * min(self.itemsize, 4)}",
                "uint8": "uint16",
                "int8": "int16",
            }
            return narrow.get(dtype_of(source.value), stage.dtypes[0])
        return stage.dtypes[0]

    def _facts(self, run: Run) -> dict[te.Tensor, Any]:
        length = cast("int32", run.length)
        facts: dict[te.Tensor, Any] = dict.fromkeys(self._levels.lengths, length)
        if self._levels.position is not None:
            facts[self._levels.position] = run.position
        return facts

    def lift(self, k: KernelBuilder, run: Run, found: dict[te.Tensor, Expr]) -> State:
        """A run's results as a state. Only a run that meets the guard is read again."""
        guard, reruns = self._levels.guard, self._levels.reruns
        if guard is None:
            return self._state(k, run, found)
        unused = {s.tensor: s.identity(k)[0] for stages in reruns for s in stages}
        state = Cells(k, self._state(k, run, found | unused | {guard: const(False, "bool")}))
        (is_met,) = instantiate(k, bodies([guard]), found | self._facts(run), stages=[guard])
        with k.rarely(run.anywhere(is_met)):
            for stages in reruns:
                found = found | self.sweep(k, stages, run, found)
            state.set(self._state(k, run, found | {guard: is_met}))
        return state.get()

    def _state(self, k: KernelBuilder, run: Run, found: dict[te.Tensor, Expr]) -> State:
        values = sources(k, self.totals, found | self._facts(run))
        return [k.let(splat(value, run.runs)) for value in values]

    def loads(self, state: State) -> dict[te.Tensor, Expr]:
        return dict(zip(self._components, state, strict=True))

    def results(self, k: KernelBuilder, state: State, length: Expr) -> list[Expr]:
        """The value of each output, from the complete state of a slice of that length."""
        n = (self.x.shape[1], length)
        return instantiate(k, bodies(self.outputs), self.loads(state), [n], stages=self.outputs)

    def finish(
        self, k: KernelBuilder, state: State, index: Expr, lanes: int = 1, length: int | None = None
    ) -> None:
        """Store the results of the complete state of the slices from `index` on.

        A `length` known when compiling spares each slice the division by it.
        """
        values = self.results(k, state, const(length) if length else k.size(BATCH) * k.size(N))
        for tensor, value in zip(self.outputs, values, strict=True):
            if tensor.op.tag == "check":
                with k.when(any_lane(value)):
                    k.flag()
            else:
                k.buffer(tensor.op.name, element_type(tensor))[index] = splat(value, lanes)


@dataclass(frozen=True)
class Parts:
    """A cut of each slice into parts: `chunk` elements from each of `stack` batch entries."""

    chunk: Size
    stack: Size
    batch: Size
    pieces: Formula
    count: Formula

    @staticmethod
    def of(chunk: Size, stack: Size = 1, batch: Size = 1) -> Parts:
        pieces = most(ceil_div(N, chunk), 1)
        return Parts(chunk, stack, batch, pieces, pieces * most(ceil_div(batch, stack), 1))

    @staticmethod
    def about(length: Size, multiple: Size, most_entries: Size = BATCH) -> Parts:
        """Even parts of at most about `length` elements, each chunk a multiple of `multiple`."""
        even = ceil_div(N, most(ceil_div(N, length), 1))
        chunk = round_up(most(even, 1), multiple)
        return Parts.of(chunk, most(least(length // most(N, 1), BATCH, most_entries), 1), BATCH)

    @property
    def slots(self) -> Formula:
        """How many states the parts have, laid out (outer, part, inner)."""
        return OUTER * self.count * INNER

    def bounds(self, k: KernelBuilder, part: Expr) -> tuple[Expr, Expr, Expr, Expr]:
        """A part's first and past-the-end batch entry, its first position and its length."""
        layer, piece = k.divide(part, self.pieces)
        stack, chunk = k.size(self.stack), k.size(self.chunk)
        first, begin = k.let(cast("int64", layer) * stack), k.let(cast("int64", piece) * chunk)
        last = k.let(smaller(first + stack, k.size(self.batch)))
        return first, last, begin, k.let(smaller(chunk, k.size(N) - begin))
