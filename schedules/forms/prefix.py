"""A scan's expression: a prefix within each run, plus the state of the runs before it."""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te

from ..builder.instantiate import instantiate
from ..builder.kernel import KernelBuilder
from ..builder.values import Expr
from .fold import Fold, State
from .stages import Stage, bodies, element_type, tagged


class Scan(Fold):
    def __init__(self, outputs: Sequence[te.Tensor]) -> None:
        super().__init__(outputs)
        self.prefix = Stage(*tagged(outputs, "prefix"))
        self.term_type, self.result = self.prefix.dtypes[0], element_type(outputs[0])

    def term(self, k: KernelBuilder, value: Expr) -> Expr:
        return self.prefix.source(k, {self.x: value})[0]

    def state_of(self, k: KernelBuilder, run_total: Expr) -> State:
        """A run's state from its last inclusive prefix, which is the run stage's result too."""
        sources = [source for total in self.totals for source in total.sources]
        return instantiate(k, sources, {self.passes[0][0].tensors[0]: run_total})

    def output(self, k: KernelBuilder, before: State, prefix: Expr) -> Expr:
        loads = {**self.loads(before), self.prefix.tensors[0]: prefix}
        return instantiate(k, bodies(self.outputs), loads)[0]
