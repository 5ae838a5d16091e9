"""The canonical problems that the general schedule serves, and how their operands lie in memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import mul

from tvm import ir, te

from ..builder.formula import BATCH, INNER, Size, least, most
from ..builder.values import itemsize
from ..forms import pointwise
from ..forms.fold import DEPTH
from ..forms.pointwise import every, stride
from ..forms.stages import element_type
from .indices import formula
from .seal import Sealed
from .stages import RANK, is_one

Express = Callable[[int], Sequence[te.Tensor]]
"""Gives an expression's outputs, with runs of at most that many elements in its reductions."""


@dataclass(frozen=True)
class Problem:
    """The problems that one route serves."""

    regime: str
    when: Size
    sealed: Sealed
    strided: Mapping[str, Sequence[Size]]
    """The strides of the operands that are not dense."""
    known: Mapping[str, int]
    """The sizes that `when` fixes."""
    has_any_strides: bool = True
    """Otherwise a stride along a vector is 0 or 1."""
    swept: Mapping[str, Size] = field(default_factory=dict)
    """For inputs that a CPU may read straight through a long stretch of memory, whether it does."""
    may_be_in_place: bool = False
    """Whether an input may lie exactly under the result."""

    def shape(self, name: str) -> list[Size]:
        extents = [formula(extent, self.known) for extent in self.sealed.shapes[name]]
        return [max(x, 0) if isinstance(x, int) else x for x in extents]

    def size(self, name: str) -> Size:
        return most(reduce(mul, self.shape(name), 1), 0)

    def strides(self, name: str) -> Sequence[Size]:
        """In elements, of an input or a stage."""
        shape = self.shape(name)
        dense = [reduce(mul, shape[axis + 1 :], 1) for axis in range(len(shape))]
        return self.strided.get(name, dense)

    @property
    def shortest_line(self) -> Size:
        """Less than an input's if only a slice of that is read."""
        extents = (shape[1] for shape in self.sealed.shapes.values() if len(shape) == RANK)
        lengths = {x.name: formula(x, {}) for x in extents if isinstance(x, ir.Var)}
        return reduce(least, lengths.values())

    @property
    def traffic(self) -> Size:
        """The bytes of all operands."""
        stages = self.sealed.stages
        operands = [(tensor.op.name, tensor) for tensor in stages.inputs]
        operands += [(stage.name, tensor) for stage in stages.all for tensor in stage.stores]
        return sum(self.size(name) * itemsize(element_type(x)) for name, x in operands)


def maps(outputs: Sequence[te.Tensor]) -> tuple[Problem, Problem]:
    """Four axes with any strides: "dense" along the last one, or else "strided"."""
    sealed = Sealed(outputs, [f"extent{axis}" for axis in range(pointwise.RANK)])
    strides: dict[str, list[Size]] = {
        name: [stride(name, axis) for axis in range(pointwise.RANK)]
        for name in (*(tensor.op.name for tensor in sealed.stages.inputs), "out")
    }
    out, store = strides.pop("out"), sealed.stages.all[-1].name
    consecutive = pointwise.Pointwise(outputs).consecutive
    problem = partial(Problem, may_be_in_place=True)
    return (
        problem("dense", consecutive, sealed, strides | {store: [*out[:-1], 1]}, {}, False),
        problem("strided", 1, sealed, strides | {store: out}, {}),
    )


def rows(express: Express, sharing: int) -> Problem:
    """Lines whose elements are consecutive, each shared by that many lanes or threads."""
    sealed = _sealed(express, sharing)
    strides, conditions = _strides(sealed), [BATCH.equals(1), INNER.equals(1)]
    for name, own in strides.items():
        if not is_one(length := sealed.shapes[name][1]):
            conditions.append(stride(name, 1).equals(1) | (most(formula(length, {}), 0) <= 1))
            own[1] = 1
    return Problem("line rows", every(conditions), sealed, strides, {"inner": 1})


def columns(express: Express, sharing: int) -> Problem:
    """Lines that lie side by side, and all that `rows` leaves."""
    sealed = _sealed(express, sharing)
    return Problem("line columns", BATCH.equals(1), sealed, _strides(sealed), {})


def _sealed(express: Express, sharing: int) -> Sealed:
    """Only in a fused kernel is every run sure to be shared; otherwise one accumulator takes it."""
    sealed = Sealed(express(DEPTH * sharing))
    has_long_sums = any(stage.ops[0].tag == "prefix" for stage in sealed.stages.all)
    return sealed if sealed.stages.is_fused and not has_long_sums else Sealed(express(DEPTH))


def _strides(sealed: Sealed) -> dict[str, list[Size]]:
    """Those of the inputs. Tables are dense."""
    names = [t.op.name for t in sealed.stages.inputs if len(t.shape) == RANK]
    return {name: [stride(name, axis) for axis in range(RANK)] for name in names}
