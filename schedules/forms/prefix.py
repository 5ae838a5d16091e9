"""A scan's expression: a prefix within each run, plus the state of the runs before it.

The form: one `run` stage and the `total`s of the runs before each (`levels.py`), and

    prefix[o, j, c]  the run stage's reduction, over k < j % size + 1 - exclusive of j's run
    out[o, j, c]     a function of the prefix and of the totals at j // size
"""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te, tirx

from ..builder.instantiate import instantiate
from ..builder.kernel import KernelBuilder
from ..builder.nodes import same, substituted
from ..builder.strides import DENSE
from ..builder.values import Expr, itemsize
from .fold import Fold, State
from .matching import axes, require
from .stages import ReduceStage, bodies, element_type, sources, tagged


class Scan(Fold):
    has_results = False
    strides = DENSE

    def __init__(self, outputs: Sequence[te.Tensor]) -> None:
        super().__init__(outputs)
        self.term_type, self.result = self.prefix.dtypes[0], element_type(outputs[0])

    def _check_outputs(self) -> None:
        match, size = self._levels.match, self._levels.size
        require([tensor.op.name for tensor in self.outputs] == ["out"], "the one output is out")
        self.prefix = self._matching_prefix()
        o, j, c = match.map(self.outputs[0], match.x.shape)
        places = dict.fromkeys(self._components, (o, j // size, c))
        places[self.prefix.tensor] = (o, j // size * size + j % size, c)
        match.reads(bodies(self.outputs), places)

    def _matching_prefix(self) -> ReduceStage:
        """Templates compute no run stage in a tile: they take the last prefix for it."""
        levels, match, prefixes = self._levels, self._levels.match, tagged(self.outputs, "prefix")
        counts = [len(each) for each in (prefixes, *levels.passes, *levels.reruns, levels.lengths)]
        require(
            counts == [1, 1, 0, 0, 0, 0] and levels.guard is None, "a prefix, and one plain run"
        )
        prefix, run = match.reduction(prefixes[0], match.x.shape), self.passes[0][0]
        o, j, c = axes(prefix.tensor)
        is_up_to = isinstance(prefix.extent, tirx.Sub) and same(
            prefix.extent.a, j % levels.size + 1
        )
        require(is_up_to, "a prefix ends at its own element")
        match.scalar(prefix.extent.b, "exclusive", "int64")
        require("exclusive" not in match.scalars, "no term depends on `exclusive`")
        match.scalars["exclusive"] = "bool"  # as the templates read it
        term = substituted(run.sources[0], run.variables, (o, j // levels.size, c, prefix.index))
        is_alike = same(prefix.sources, [term]) and same(prefix.combiner, run.combiner)
        require(is_alike, "the prefix and the run are the same reduction")
        # The CPU's runs are so many vectors, which of narrower terms would hold too many.
        require(itemsize(prefix.dtypes[0]) >= 4, "terms have at least 32 bits")
        return prefix

    def term(self, k: KernelBuilder, value: Expr) -> Expr:
        return sources(k, [self.prefix], {self.x: value})[0]

    def state_of(self, k: KernelBuilder, run_total: Expr) -> State:
        """A run's state from its last inclusive prefix, which is the run stage's result too."""
        return sources(k, self.totals, {self.passes[0][0].tensor: run_total})

    def output(self, k: KernelBuilder, before: State, prefix: Expr) -> Expr:
        loads = {**self.loads(before), self.prefix.tensor: prefix}
        return instantiate(k, bodies(self.outputs), loads, stages=self.outputs)[0]
