"""Reading a tensor expression: its stages by tag, and each reduction's algebra.

Each form states, at the top of its file, the stages that its tags stand for.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Any, Protocol

import numpy as np
from tvm import te, tirx

from ..builder.instantiate import Loads, instantiate
from ..builder.kernel import KernelBuilder
from ..builder.nodes import loop_variables, same
from ..builder.values import Expr, splat
from .comparisons import are_alike, evaluate, samples


def element_type(tensor: te.Tensor) -> str:
    return str(tensor.dtype.dtype)


def upstream(tensors: Sequence[te.Tensor]) -> Iterator[te.Tensor]:
    """The first output of every stage that the tensors depend on, producers first."""
    seen = set()

    def visit(tensor: te.Tensor) -> Iterator[te.Tensor]:
        if tensor.op not in seen:
            seen.add(tensor.op)
            for source in tensor.op.input_tensors:
                yield from visit(source)
            yield tensor.op.output(0)

    for tensor in tensors:
        yield from visit(tensor)


def tagged(tensors: Sequence[te.Tensor], tag: str) -> list[te.Tensor]:
    return [tensor for tensor in upstream(tensors) if tensor.op.tag == tag]


def inputs(tensors: Sequence[te.Tensor]) -> dict[str, te.Tensor]:
    return {t.op.name: t for t in upstream(tensors) if isinstance(t.op, te.PlaceholderOp)}


def results(outputs: Sequence[te.Tensor]) -> list[te.Tensor]:
    """The outputs that are stored. The rest are checks, which raise the flag where true."""
    return [tensor for tensor in outputs if tensor.op.tag != "check"]


def bodies(tensors: Sequence[te.Tensor]) -> list[Expr]:
    return [tensor.op.body[tensor.value_index] for tensor in tensors]


class Combiner(Protocol):
    """All that it takes to merge the values of a stage of one component."""

    @property
    def dtypes(self) -> Sequence[str]: ...

    @property
    def is_sum(self) -> bool: ...

    def identity(self, k: KernelBuilder, lanes: int = 1) -> list[Expr]: ...

    def join(self, k: KernelBuilder, first: Expr, second: Expr, /) -> Expr: ...


class ReduceStage:
    """One reduction of an expression. Its state is a list with a value for each component."""

    def __init__(self, tensor: te.Tensor) -> None:
        self.op = tensor.op
        self.tensors = [self.op.output(i) for i in range(self.op.num_outputs)]
        self.tensor = self.tensors[0]
        self.dtypes = [element_type(tensor) for tensor in self.tensors]
        reduce = self.op.body[0]
        self.sources, self.combiner = list(reduce.source), reduce.combiner
        self.index, self.extent = reduce.axis[0].var, reduce.axis[0].dom.extent
        self.variables = loop_variables([tensor])

    @property
    def is_sum(self) -> bool:
        return self._is_plainly(tirx.Add)

    @property
    def is_min(self) -> bool:
        return self._is_plainly(tirx.Min)

    @property
    def is_max(self) -> bool:
        return self._is_plainly(tirx.Max)

    def _is_plainly(self, kind: Any) -> bool:
        """Whether the whole combiner is that one node, on its two operands."""
        plain = kind(self.combiner.lhs[0], self.combiner.rhs[0])
        return same(self.combiner.result, [plain])

    @cached_property
    def is_idempotent(self) -> bool:
        """Whether the combiner only chooses one operand, so a value may as well be seen twice."""
        return len(self.tensors) == 1 and self.choose([0], [1]) != [None]

    @cached_property
    def _extremes(self) -> list[bool]:
        """[True] for the maximum of floats, and [False] for their minimum, if NaN spoils it."""
        pairs = [*product(samples(self.dtypes[0]), repeat=2)]
        return [
            largest
            for largest, pick in ((False, np.minimum), (True, np.maximum))
            if "float" in self.dtypes[0] and self.is_idempotent
            if all(are_alike(self.choose([a], [b])[0], float(pick(a, b))) for a, b in pairs)
        ]

    @property
    def is_sparse(self) -> bool:
        """Whether most values are said to be the identity, and the first component shows it."""
        rest = list(self.combiner.identity_element)[1:]
        return "sparse" in self.op.attrs and same(self.sources[1:], rest)

    @property
    def is_lawless(self) -> bool:
        """Whether the combiner plainly lacks what TVM asks of one: an identity, and to commute."""
        if self.is_sum:
            return bool(getattr(self.combiner.identity_element[0], "value", None) != 0)
        return self.is_idempotent and not all(
            are_alike(*self.choose([a], [b]), *self.choose([b], [a]))
            for a, b in product(samples(self.dtypes[0]), repeat=2)
        )

    def choose(self, a: Sequence[float], b: Sequence[float]) -> list[Any]:
        """`combine` on numbers. A component that does more than compare and choose is None."""
        leaves = [*self.combiner.lhs, *self.combiner.rhs]
        return [evaluate(result, leaves, [*a, *b]) for result in self.combiner.result]

    def identity(self, k: KernelBuilder, lanes: int = 1) -> list[Expr]:
        return [splat(x, lanes) for x in instantiate(k, self.combiner.identity_element)]

    def combine(self, k: KernelBuilder, a: Sequence[Expr], b: Sequence[Expr]) -> list[Expr]:
        for largest in self._extremes:
            if (found := k.dialect.extreme(a[0], b[0], largest=largest)) is not None:
                return [k.let(found)]
        operands = zip([*self.combiner.lhs, *self.combiner.rhs], [*a, *b], strict=True)
        return instantiate(k, self.combiner.result, variables=operands)

    def join(self, k: KernelBuilder, first: Expr, *rest: Expr) -> Expr:
        """`combine`, left to right, for a stage of one component."""
        for value in rest:
            (first,) = self.combine(k, [first], [value])
        return first


def sources(k: KernelBuilder, stages: Sequence[ReduceStage], loads: Loads) -> list[Expr]:
    """Emit the values that the stages reduce."""
    expressions = [source for stage in stages for source in stage.sources]
    return instantiate(k, expressions, loads, stages=[stage.tensor for stage in stages])
