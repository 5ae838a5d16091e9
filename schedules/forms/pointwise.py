"""An elementwise expression, over operands with any strides."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

from tvm import ir, te

from ..builder.formula import Formula, symbol
from ..builder.instantiate import instantiate
from ..builder.kernel import Cell, KernelBuilder
from ..builder.nodes import call_name, loop_variables, operands, same
from ..builder.values import Expr, const, nonzero
from .stages import bodies, element_type, inputs, upstream

RANK = 4
EXTENTS = [symbol(f"extent{axis}") for axis in range(RANK)]
ROWS, COLUMNS = EXTENTS[0] * EXTENTS[1] * EXTENTS[2], EXTENTS[3]


def stride(operand: str, axis: int = RANK - 1) -> Formula:
    """In elements."""
    return symbol(f"{operand}.stride{axis}")


def every(conditions: Iterable[Formula]) -> Formula:
    return reduce(Formula.__and__, conditions)


def is_elementwise(outputs: Sequence[te.Tensor]) -> bool:
    """Whether the one output, `out`, depends on corresponding elements and not on their place."""
    if [(tensor.op.name, tensor.op.tag == "check") for tensor in outputs] != [("out", False)]:
        return False
    stages = list(upstream(outputs))
    shape = list(outputs[0].shape)
    sizes = {size for size in shape if isinstance(size, ir.Var)}

    def fits(tensor: te.Tensor) -> bool:
        own = list(tensor.shape)
        return len(own) == len(shape) and all(
            same(a, 1) or same(a, b) for a, b in zip(own, shape, strict=True)
        )

    def is_in_place(load: Expr, reader: te.Tensor) -> bool:
        """Each index is the reader's own, or else 0 along an axis that broadcasts."""
        source, *indices = operands(load)
        return all(
            same([index, extent], [axis.var, axis.dom.extent]) or same([index, extent], [0, 1])
            for index, extent, axis in zip(indices, source.shape, reader.op.axis, strict=True)
        )

    def reads_in_place(tensor: te.Tensor) -> bool:
        places, pending, seen = sizes | {*loop_variables([tensor])}, list(tensor.op.body), set()
        while pending:
            node = pending.pop()
            if call_name(node) == "tensor_load":
                if not is_in_place(node, tensor):
                    return False
            elif node in places:
                return False
            elif node.__chandle__() not in seen:
                seen.add(node.__chandle__())
                pending += operands(node)
        return True

    maps = [each for each in stages if isinstance(each.op, te.ComputeOp)]
    return all(map(fits, stages)) and all(
        not each.op.reduce_axis and reads_in_place(each) for each in maps
    )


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

    def varies(self, k: KernelBuilder, name: str) -> Expr:
        """Whether an input changes along a row. One word tells for all: Vulkan has few to spare."""
        bits = {each: 1 << i for i, each in enumerate(self.inputs)}
        word = sum((stride(each) > 0) * bit for each, bit in bits.items())
        return nonzero(k.small(word) & bits[name])

    def element(self, k: KernelBuilder, starts: dict[str, Expr], moves: dict[str, Expr]) -> None:
        """Compute and store one element, which lies `moves` into its row in each operand."""
        at = {name: start + moves[name] for name, start in starts.items()}
        values = [k.buffer(name, self.dtypes[name])[at[name]] for name in self.inputs]
        k.buffer("out", self.dtypes["out"])[at["out"]] = self.apply(k, values)
