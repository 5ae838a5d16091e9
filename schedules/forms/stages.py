"""Reading a tensor expression: its stages by tag, and each reduction's algebra.

The tags that `ops/` gives its stages are listed in docs/architecture.md.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tvm import te

from ..builder.instantiate import Loads, instantiate
from ..builder.kernel import KernelBuilder
from ..builder.values import Expr, splat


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


class Stage:
    """One reduction of an expression. Its state is a list with a value for each component."""

    def __init__(self, tensor: te.Tensor) -> None:
        self.op = tensor.op
        self.tensors = [self.op.output(i) for i in range(self.op.num_outputs)]
        self.dtypes = [element_type(tensor) for tensor in self.tensors]
        self._reduce = self.op.body[0]
        self.sources = list(self._reduce.source)
        self.combiner = self._reduce.combiner

    def is_(self, trait: str) -> bool:
        """Whether the expression declares a trait of this stage's combiner."""
        return trait in self.op.attrs

    def identity(self, k: KernelBuilder, lanes: int = 1) -> list[Expr]:
        return [splat(x, lanes) for x in instantiate(k, self.combiner.identity_element)]

    def source(self, k: KernelBuilder, loads: Loads) -> list[Expr]:
        return instantiate(k, self.sources, loads)

    def combine(self, k: KernelBuilder, a: Sequence[Expr], b: Sequence[Expr]) -> list[Expr]:
        operands = zip([*self.combiner.lhs, *self.combiner.rhs], [*a, *b], strict=True)
        return instantiate(k, self.combiner.result, variables=operands)

    def join(self, k: KernelBuilder, first: Expr, *rest: Expr) -> Expr:
        """`combine`, left to right, for a stage of one component."""
        for value in rest:
            (first,) = self.combine(k, [first], [value])
        return first
