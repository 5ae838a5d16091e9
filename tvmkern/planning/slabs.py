"""Working through large arrays a slab at a time.

That bounds the memory of intermediates and of repacked views, keeps them in cache, and lets an
iteration leave a slab as soon as its own lines are done.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from ..language.graph import Value, halo, nodes_of
from ..runtime.layout import View
from ..runtime.plan import ForEachSlab, LaunchPlan
from . import graphs, slab_sizes, views
from .graphs import Views
from .maps import copy
from .planner import Planner

_WIDEST_ITEM = 8
_ALIGNED = 16
_LENGTH_PER_HALO, _FEWEST_BANDS = 8, 4
"""With less of either, halos and copies cost more than the cache saves."""


class _Span(NamedTuple):
    """A slab's share of one axis, and how many more places it reads before and after that."""

    start: int
    length: int
    before: int = 0
    after: int = 0


Cuts = dict[int, list[_Span]]
"""By axis, counted from the end."""
_Slab = tuple[tuple[int, _Span], ...]


def plan(planner: Planner, outputs: Sequence[Value], known: Views, outs: Views) -> list[View]:
    """As `graphs.plan`, in slabs if the intermediates would be too large."""
    largest = max(known.values(), key=lambda view: view.layout.size)
    if largest.layout.size * _WIDEST_ITEM <= slab_sizes.BYTES_PER_THREAD:
        return graphs.plan(planner, outputs, known, outs)
    # Without a loop, the intermediates of a built-in that drops an axis are small.
    keeps_lines = planner.line_axis is not None or any(x.body for x in nodes_of(outputs, known))
    has_gaps = not largest.layout.is_dense  # and so may have to be copied
    if (keeps_lines or has_gaps) and any(x.node.op == "squeeze" for x in outputs):
        return _unsqueezed(planner, outputs, known, outs)
    known = _laid_along(planner, outputs, known)
    kinds = [node.kind for node in nodes_of(outputs, known) if node.kind not in ("view", "table")]
    if len(kinds) + has_gaps < 2 or "count" in kinds:
        return graphs.plan(planner, outputs, known, outs)

    trial = planner.nested()
    whole = graphs.plan(trial, outputs, {x: trial.given(view) for x, view in known.items()}, {})
    own = {view.owner: view for view in whole if trial.is_own(view)}
    uncut = trial.finish([*own.values()])
    # Slabs keep an input in the cache between kernels. A lone one needs them only to save memory.
    is_light = len(kinds) < 2 and sum(uncut.scratch) <= slab_sizes.BYTES_PER_THREAD
    size = largest.layout.size if is_light else slab_sizes.shared(planner, uncut, largest)
    apiece = slab_sizes.side_by_side(planner, outputs, known, uncut, largest)
    workers, size = apiece or (1, size)
    if not (cuts := _cuts(planner, outputs, known, largest, size)):
        return graphs.plan(planner, outputs, known, outs)
    if workers > 1:
        cuts = {axis: _apart(spans) for axis, spans in cuts.items()}

    layouts = [view.layout.compact() for view in whole]
    results = [planner.output(*each) for each in zip(layouts, map(outs.get, outputs), strict=True)]
    for slabs in _alike(cuts, [*known.values()], results):
        _plan_slabs(planner, outputs, known, results, slabs, min(workers, len(slabs)), uncut)
    return results


def _unsqueezed(
    planner: Planner, outputs: Sequence[Value], known: Views, outs: Views
) -> list[View]:
    """Slabs are cut along the same axes of every operand, so a value keeps its axis for now."""
    kept = {x: x.node.inputs[0] for x in outputs if x.node.op == "squeeze"}
    targets = {
        kept.get(x, x): (x in kept and views.source_of(x.node, out)) or out
        for x, out in outs.items()
    }
    found = plan(planner, [kept.get(x, x) for x in outputs], known, targets)
    pairs = zip(outputs, found, strict=True)
    return [views.plan(planner, x.node, [view]) if x in kept else view for x, view in pairs]


def _laid_along(planner: Planner, outputs: Sequence[Value], known: Views) -> Views:
    """For the same reason, a line that serves all is given their rank first."""
    shared = [node for node in nodes_of(outputs, known) if node.op == "shared"]
    laid = {x.outputs[0]: views.plan(planner, x, [known[x.inputs[0]]]) for x in shared}
    return {x: known[x] for x in known if not any(x in node.inputs for node in shared)} | laid


def _apart(spans: list[_Span]) -> list[_Span]:
    """Without the last one's step back, where two threads would write to the same place.

    A short rest joins its neighbour, since a few lines alone take a route that rounds otherwise.
    """
    *others, last = spans
    end = last.start + last.length
    start = others[-1].start + others[-1].length if others else 0
    if others and 2 * (end - start) < last.length:
        start = others.pop().start
    return [*others, last._replace(start=start, length=end - start)]


def _cuts(planner: Planner, outputs: Sequence[Value], known: Views, x: View, most: int) -> Cuts:
    """The slowest axes are cut first. One that needs a halo is cut only to fit a CPU's cache."""
    ndim, size = len(x.shape), x.layout.size
    order = [axis - ndim for axis in x.layout.order if x.shape[axis] > 1]
    halos = {axis: halo(outputs, axis, known) for axis in order}
    is_cpu, is_box = planner.backend.kind == "cpu", sum(each != 0 for each in halos.values()) > 1
    if is_box and not is_cpu:  # a GPU is quicker on a whole image
        return {}
    cuts: Cuts = {}
    is_slowest = True
    for axis in order:
        n, margin = x.shape[axis], halos[axis]
        if size <= most:
            break
        length = max(most * n // size, 1)
        runs_through = all(len(y.shape) >= -axis and y.shape[axis] == n for y in outputs)
        if margin == 0 and runs_through:
            cuts[axis] = _even_spans(n, length)
            size = size // n * cuts[axis][0].length
            continue
        if margin and runs_through and is_cpu and is_slowest:
            worthwhile = max(length, _LENGTH_PER_HALO * margin)
            if (is_box or worthwhile == length) and _FEWEST_BANDS * worthwhile <= n:
                return cuts | {axis: _with_halos(n, worthwhile, margin)}
        is_slowest = False
    return cuts


def _even_spans(total: int, most: int) -> list[_Span]:
    """All are as long, so that they share one plan, and keep their alignment where they can. The
    last steps back to fit."""
    most = most & -_ALIGNED or most
    length = math.ceil(total / math.ceil(total / most))
    length = min(math.ceil(length / _ALIGNED) * _ALIGNED, most, total)
    return [_Span(min(start, total - length), length) for start in range(0, total, length)]


def _with_halos(total: int, length: int, margin: int) -> list[_Span]:
    spans = [(start, min(length, total - start)) for start in range(0, total, length)]
    return [_Span(at, own, min(margin, at), min(margin, total - at - own)) for at, own in spans]


def _part(view: View, slab: _Slab, *, with_halo: bool) -> View:
    """An operand's part of a slab. It may be broadcast along the axes that are cut."""
    for axis, (start, length, before, after) in slab:
        if len(view.shape) >= -axis and view.shape[axis] > 1:
            first, count = (
                (start - before, before + length + after) if with_halo else (start, length)
            )
            view = view.narrow(axis + len(view.shape), first, count)
    return view


def _parts(inputs: Sequence[View], results: Sequence[View], slab: _Slab) -> list[View]:
    read = [_part(view, slab, with_halo=True) for view in inputs]
    return read + [_part(view, slab, with_halo=False) for view in results]


def _alike(
    cuts: Cuts, inputs: Sequence[View], results: Sequence[View]
) -> Iterator[list[tuple[_Slab, list[View]]]]:
    """The slabs with their operands, in sets of one shape and alignment, which one plan serves."""
    by_form = defaultdict(list)
    for spans in product(*cuts.values()):
        slab = tuple(zip(cuts, spans, strict=True))
        parts = _parts(inputs, results, slab)
        form = (*(span[1:] for span in spans), *(view.address & 15 for view in parts))
        by_form[form].append((slab, parts))
    return iter(by_form.values())


def _plan_slabs(
    planner: Planner,
    outputs: Sequence[Value],
    known: Views,
    results: Sequence[View],
    slabs: Sequence[tuple[_Slab, list[View]]],
    workers: int,
    whole: LaunchPlan,
) -> None:
    (slab, parts), inner = slabs[0], planner.nested()
    inner.is_alone |= workers > 1
    inner.stays_fused |= slab_sizes.is_fit(whole)
    given = [inner.given(view, is_input=i < len(known)) for i, view in enumerate(parts)]
    inputs, targets = given[: len(known)], given[len(known) :]
    # An input with gaps is copied once, and not by every kernel that reads it.
    sources = {x: _dense(inner, view) for x, view in zip(known, inputs, strict=True)}
    if any(span.before or span.after for _, span in slab):
        own = tuple((axis, _Span(span.before, span.length)) for axis, span in slab)
        for found, target in zip(graphs.plan(inner, outputs, sources, {}), targets, strict=True):
            graphs.deliver(inner, _part(found, own, with_halo=False), target)
    else:
        graphs.plan_into(inner, outputs, sources, targets)
    body = inner.finish()
    scratch = planner.scratch_for(body, workers)
    steps = [view.layout.nbytes // workers for view in scratch]
    offsets = [
        [moved.address - first.address for moved, first in zip(each, parts, strict=True)]
        + [0] * len(scratch)
        for _, each in slabs
    ]
    planner.add(ForEachSlab(body, offsets, workers, [0] * len(parts) + steps), [*parts, *scratch])


def _dense(planner: Planner, view: View) -> View:
    return view if view.layout.is_dense else copy(planner, view)
