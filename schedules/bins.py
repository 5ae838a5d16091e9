"""A histogram's expression: the bin of each element."""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te

from .formula import symbol
from .instantiate import instantiate
from .kernel import Kernel
from .stages import bodies, element_type, inputs, tagged
from .values import Expr

BINS = symbol("bins")


class Binning:
    def __init__(self, outputs: Sequence[te.Tensor]) -> None:
        self.x, self._stage = inputs(outputs)["x"], tagged(outputs, "bin")
        self.dtype = element_type(self.x)

    def bin(self, k: Kernel, value: Expr) -> Expr:
        """-1 for an element that is not counted."""
        return instantiate(k, bodies(self._stage), {self.x: value})[0]
