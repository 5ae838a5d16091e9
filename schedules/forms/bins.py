"""A histogram's expression: the bin of each element."""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te

from ..builder.formula import symbol
from ..builder.instantiate import instantiate
from ..builder.kernel import KernelBuilder
from ..builder.values import Expr
from .stages import bodies, element_type, inputs, tagged

BINS = symbol("bins")


class Binning:
    def __init__(self, outputs: Sequence[te.Tensor]) -> None:
        self.x, self._stage = inputs(outputs)["x"], tagged(outputs, "bin")
        self.dtype = element_type(self.x)

    def bin(self, k: KernelBuilder, value: Expr) -> Expr:
        """-1 for an element that is not counted."""
        return instantiate(k, bodies(self._stage), {self.x: value})[0]
