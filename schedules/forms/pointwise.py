"""An elementwise expression, over operands with any strides."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

from tvm import te

from ..builder.formula import Formula, symbol
from ..builder.instantiate import instantiate
from ..builder.kernel import Cell, KernelBuilder
from ..builder.values import Expr, const
from .stages import bodies, element_type, inputs

RANK = 4
EXTENTS = [symbol(f"extent{axis}") for axis in range(RANK)]
ROWS, COLUMNS = EXTENTS[0] * EXTENTS[1] * EXTENTS[2], EXTENTS[3]


def stride(operand: str, axis: int = RANK - 1) -> Formula:
    """In elements."""
    return symbol(f"{operand}.stride{axis}")


def every(conditions: Iterable[Formula]) -> Formula:
    return reduce(Formula.__and__, conditions)


class Pointwise:
    def __init__(self, outputs: Sequence[te.Tensor]) -> None:
        self._outputs, self.inputs = outputs, inputs(outputs)
        self.dtypes = {name: element_type(tensor) for name, tensor in self.inputs.items()}
        self.dtypes["out"] = element_type(outputs[0])
        self.consecutive = every(
            [
                stride("out").equals(1),
                *(stride(x).equals(0) | stride(x).equals(1) for x in self.inputs),
            ]
        )
        """Whether along a row the output is dense, and each input dense or constant."""

    def apply(self, k: KernelBuilder, values: Sequence[Expr]) -> Expr:
        loads = dict(zip(self.inputs.values(), values, strict=True))
        return instantiate(k, bodies(self._outputs), loads)[0]

    def row_starts(self, k: KernelBuilder, row: Expr) -> dict[str, Expr]:
        """Where a row begins in each operand. A flat problem skips the divisions."""
        starts = {name: Cell(k, const(0)) for name in self.dtypes}
        with k.when(row > 0):
            rest, last = k.split(row, k.size(EXTENTS[2]))
            index = (*k.split(rest, k.size(EXTENTS[1])), last)
            for name, start in starts.items():
                start.set(sum(i * k.size(stride(name, axis)) for axis, i in enumerate(index)))
        return {name: start.get() for name, start in starts.items()}

    def element(self, k: KernelBuilder, starts: dict[str, Expr], column: Expr) -> None:
        """Compute and store one element of a row."""
        at = {name: start + column * k.size(stride(name)) for name, start in starts.items()}
        values = [k.buffer(name, self.dtypes[name])[at[name]] for name in self.inputs]
        k.buffer("out", self.dtypes["out"])[at["out"]] = self.apply(k, values)
