"""A graph's rows, each with its tensor expression and the form that has checked it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tvm import te

from ...language.kernel import KernelGraph, Reference, Row
from ..builder.nodes import same
from ..builder.values import Expr
from ..forms.fold import Fold
from ..forms.matching import axes, require
from ..forms.prefix import Scan
from ..forms.ranks import Selection
from ..forms.stages import upstream
from ..forms.windows import Windows
from ..general.stages import loads

Expressed = Mapping[int, tuple[Sequence[te.Tensor], Sequence[Any]]]
"""By row: placeholders for its operands, and its expression of those."""

_FORMS: dict[str, Callable[[Sequence[te.Tensor]], Any]] = {
    "reduce": Fold,
    "scan": Scan,
    "window": Windows,
}


@dataclass(eq=False)
class Stage:
    at: int
    row: Row
    kind: str
    """The row's, but "map" for all that is computed a place at a time from any other places."""
    check: int = 0
    """What the flag becomes if its check fails; 0 if there is none."""
    outputs: Sequence[Any] = ()
    form: Any = None
    operands: Mapping[te.Tensor, Reference] = field(default_factory=dict)

    @property
    def result(self) -> Reference:
        return self.at, 0

    def reads(self, tensor: te.Tensor) -> list[tuple[Reference, bool]]:
        """What one of a map's outputs loads, and whether at its own place."""
        found = []
        for each in upstream([tensor]):
            for load in [] if each in self.operands else loads(each.op):
                source, _, place, _ = load.args
                if source in self.operands:
                    found.append((self.operands[source], same(place, axes(each)[1])))
        return found

    @property
    def has_taps(self) -> bool:
        """Whether a map adds up many places for each of its own."""
        return self.row.kind == "taps"

    @property
    def is_shift(self) -> bool:
        """Whether it is a slice of neighbouring elements."""
        return self.row.op == "slice" and self.row.detail == "1"


def stages(graph: KernelGraph, expressed: Expressed) -> list[Stage]:
    found = []
    for at, row in enumerate(graph.rows):
        check = graph.checked.index(at) + 1 if at in graph.checked else 0
        placeholders, outputs = expressed.get(at, ((), ()))
        stage = Stage(at, row, row.kind, check, outputs)
        if row.kind in _FORMS:
            stage.form = _FORMS[row.kind](outputs)
        elif row.kind == "rank":
            stage.form = Selection(placeholders, outputs)
        elif row.kind in ("map", "view", "gather", "taps"):
            stage.kind, stage.operands = "map", dict(zip(placeholders, row.inputs, strict=True))
            _check_map(stage)
        found.append(stage)
    return found


def _check_map(stage: Stage) -> None:
    for tensor in upstream(stage.outputs):
        if tensor not in stage.operands:
            outer, place, inner = axes(tensor)
            for load in loads(tensor.op):
                source, *indices = load.args
                require(same(indices[::2], [outer, inner]), "a stage reads its own line")
                is_in_step = source in stage.operands or same(indices[1], place)
                require(is_in_step, "a stage reads its parts at its own place")
            for axis in tensor.op.reduce_axis:
                _check_taps(tensor.op.body[0], axis)


def _check_taps(reduce: Expr, axis: Expr) -> None:
    is_plain = len(reduce.axis) == len(reduce.source) == 1 and same(reduce.condition, 1)
    require(is_plain and same(axis.dom.min, 0) and not reduce.init, "a filter takes all its taps")
