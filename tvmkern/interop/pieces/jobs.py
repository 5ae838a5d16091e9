"""One call on host arrays, and its results from those of its pieces."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ..._errors import warn
from ...language import arguments, dtypes
from ...language.definition import ArrayType, Definition, alone
from ...language.graph import LOOPS, UNKNOWN, Node, Value, halo, nodes_of
from ...planning.calls import culprit_of, moved_culprit
from ...planning.planner import NoRouteError, check_out
from ...runtime import devices
from ...runtime.layout import Layout
from ..subgraphs import Subgraph
from ..tasks import Block, Call
from . import merging, overlap
from .assembly import Allocate, Assembly, in_memory, source
from .grids import Grid, Piece, origin_of, read_by, without_halo

_SHORTEST_RUN = 1 << 11
"""In bytes. If independent pieces were made of shorter stretches, merging is the quicker way."""

Progress = Callable[[Iterable[Piece], int], Iterable[Piece]]
"""It is given the pieces, and how many there are."""


class Job:
    def __init__(
        self, definition: Definition, operands: Mapping[str, Any], options: Mapping[str, Any]
    ) -> None:
        options = dict(options)
        self._out, device, _ = (options.pop(name, None) for name in ("out", "device", "dim"))
        arrays = {name: np.asarray(x) for name, x in operands.items()}
        ndim = max(x.ndim for x in arrays.values())
        for name in definition.lines.keys() & arrays.keys():
            if arrays[name].ndim == 1 < ndim:  # pieces meet by their axes
                along = arguments.one_axis(options.get("axis", -1), ndim)
                arrays[name] = np.expand_dims(arrays[name], [*{*range(ndim)} - {along}])
        types = {name: ArrayType(x.shape, dtypes.name_of(x.dtype)) for name, x in arrays.items()}
        self.trace = trace = definition.trace(types, options)
        asked = [] if definition.is_kernel or options.get("dtype") is None else [options["dtype"]]
        named = (*(x.dtype for x in trace.inputs), *map(dtypes.name_of, asked))
        function = definition.name_for_building(arrays)
        self._call = Call(
            function or definition.name, named, device and str(device), bool(function)
        )
        self._is_kernel = definition.is_kernel
        self._backend = devices.resolve(device or "cpu")
        self._inputs = dict(zip(trace.inputs, arrays.values(), strict=True))
        self._sources = [source(y) for y in trace.outputs]
        self._largest = max(arrays.values(), key=lambda x: x.size)
        self.nbytes = sum(_nbytes(x) for x in (*trace.inputs, *trace.outputs))
        self._grid, self._merges = Grid({}, 0), False

    def cut(self, most_bytes: int, *, merges: bool) -> Job | None:
        """None if it cannot be cut. With `merges`, reductions and counts may span pieces."""
        x, axes = self._largest, range(-self._largest.ndim, 0)
        order = sorted(axes, key=lambda axis: -abs(x.strides[axis]))
        most = max(most_bytes // x.itemsize, 1)
        self._grid = Grid.of(x.shape, order, {axis: self._halo(axis) for axis in axes}, most)
        is_poor = self._grid.run * x.itemsize < _SHORTEST_RUN or self._grid.size * most * 4 < x.size
        if merges and is_poor and self._mergeable():
            self._grid = Grid.of(x.shape, order, dict.fromkeys(axes, 0), most)
            self._merges = True
        return self if self._grid.size > 1 or self._swaps_as_it_reads() else None

    def cut_to_overlap(self, most_bytes: int) -> Job | None:
        """None unless a GPU gains by it: there is much to download, and each piece is one stretch
        of memory. A loop has a thread or a team for each line, so it needs them all at once."""
        has_loops = any(x.op in LOOPS for x in nodes_of(self._sources, self._inputs))
        if has_loops or 4 * sum(map(_nbytes, self._sources)) < self._largest.nbytes:
            return None
        job = self.cut(most_bytes, merges=False)
        return job if self._grid.run * self._grid.size >= self._largest.size else None

    def _halo(self, axis: int) -> int | None:
        n, ndim = self._largest.shape[axis], self._largest.ndim
        if not all(len(y.shape) == ndim and y.shape[axis] == n for y in self._sources):
            return None
        if self._is_kernel:
            return None if self.trace.axis in (axis, None) else 0
        return halo(self._sources, axis, self._inputs)

    def _mergeable(self) -> list[Node]:
        """The nodes that read the inputs, if the results of all those can be merged."""
        given, nodes = self._inputs.keys(), nodes_of(self._sources, self._inputs)
        readers = [node for node in nodes if given & {*node.inputs}]
        can_merge = all(merging.is_mergeable(node) and given >= {*node.inputs} for node in readers)
        has_unknown_out = self._out is not None and UNKNOWN in self._sources[0].shape
        return readers if can_merge and not (given & {*self._sources} or has_unknown_out) else []

    def _swaps_as_it_reads(self) -> bool:
        """Whether it only reduces a byte-swapped array on a CPU, which needs no pieces."""
        x = self._largest
        is_swapped = self._backend.kind == "cpu" and x.flags.aligned and not x.dtype.isnative
        if not is_swapped or len(self._inputs) > 1:
            return False
        return {node.kind for node in self._mergeable()} == {"reduce"}

    def result(
        self, progress: Progress = lambda pieces, _: pieces, allocate: Allocate = in_memory
    ) -> Any:
        """What the call returns."""
        out, outputs = self._out, self.trace.outputs
        if out is not None:
            self._check_out(out)
        for message in self.trace.warnings:
            warn(message)
        # After an error, an input that `out` overlaps must be intact.
        is_direct = out is not None and not any(
            np.may_share_memory(out, x) for x in self._inputs.values()
        )
        results = Assembly(outputs, allocate, [out] if is_direct else [])
        self._fill(results, lambda: progress(self._grid.pieces(), self._grid.size))
        targets = results.targets
        if out is None:
            values = (x[()] if type(x) is np.ndarray and not x.ndim else x for x in targets)
            return self.trace.assemble(*values)
        if not is_direct:
            out[...] = targets[0]
        return out

    def _fill(self, results: Assembly, pieces: merging.Pieces) -> None:
        x, nodes, known = self._largest, self._mergeable(), merging.Results()
        if self._swaps_as_it_reads():
            with suppress(NoRouteError):
                for node in nodes:
                    known |= merging.reduced_while_swapping(self._call, node, x)
                return results.put({}, self._finished(known))
        if not self._merges:
            return self._compute(results, pieces())
        for node in nodes:
            known |= merging.merged(
                self._call, node, [self._inputs[x] for x in node.inputs], pieces
            )
        return results.put({}, self._finished(known))

    def _check_out(self, out: Any) -> None:
        if self.trace.assemble is not alone:
            raise TypeError(f"out is for a single result, but {self._call.name} gives a tuple")
        is_broadcast = any(n > 1 and not at for n, at in zip(out.shape, out.strides, strict=True))
        if is_broadcast or not out.flags.writeable:
            raise ValueError("out is read-only, or a broadcast array")
        (y,) = self.trace.outputs
        check_out(Layout.dense(out.shape, dtypes.name_of(out.dtype)), y.shape, y.dtype)

    def _compute(self, results: Assembly, pieces: Iterable[Piece]) -> None:
        """Independent pieces. After a NaN that is refused, it looks only for an earlier one."""
        ndim, kernel = self._largest.ndim, self.trace if self._is_kernel else None
        subgraph = Subgraph.of(self._sources, self._inputs, self._grid.spans, kernel)
        call = self._call._replace(downloads=False)
        refusals: dict[tuple[int, ...], ValueError] = {}

        def compute(piece: Piece) -> None:
            origin = origin_of(piece, ndim)
            if refusals and origin > min(refusals.copy()):
                return
            # A kernel's array of one axis is a line, whichever axis the lines lie along.
            blocks = (
                x if kernel and x.ndim < ndim else read_by(piece, x) for x in self._inputs.values()
            )
            try:
                found = subgraph.run(call, *blocks)
            except ValueError as error:
                if (culprit := culprit_of(error)) is None or len(culprit[0]) < ndim:
                    raise
                index = tuple(map(int, np.add(culprit[0], origin)))
                refusals[index] = moved_culprit(error, index)
            if not refusals:
                results.put(piece, [without_halo(piece, each) for each in found])

        if self._backend.kind == "cpu":
            for piece in pieces:
                compute(piece)
        else:
            overlap.for_each(self._backend, pieces, compute)
        if refusals:
            raise refusals[min(refusals)]

    def _finished(self, known: dict[Value, Block]) -> list[Block]:
        """The outputs' sources, from the results of the nodes that read the inputs."""
        if rest := [y for y in self._sources if y not in known]:
            found = Subgraph.of(rest, known, ()).run(self._call, *known.values())
            known |= zip(rest, found, strict=True)
        return [known[y] for y in self._sources]


def _nbytes(x: Value) -> int:
    return math.prod(n for n in x.shape if n != UNKNOWN) * dtypes.ITEMSIZE[x.dtype]
