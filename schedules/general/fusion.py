"""The scheduling steps that every target starts with: they decide which stages share loops."""

from __future__ import annotations

from typing import Any, NamedTuple

from tvm.s_tir import Schedule

from .seal import Sealed
from .stages import Stage

LoopHandle = Any
"""How a `Schedule` refers to a loop."""


class Along(NamedTuple):
    """A loop along a line, which lanes or threads may share."""

    loop: LoopHandle
    is_reduction: bool = False
    is_clipped: bool = False
    """Whether its stage says itself which steps count, so that a split need not."""
    is_rare: bool = False
    """Whether a guard skips it for nearly every line."""


class Nest(NamedTuple):
    """The loops of one kernel."""

    outer: list[LoopHandle]
    inner: LoopHandle
    along: list[Along]


def inlined(sealed: Sealed) -> Schedule:
    s = Schedule(sealed.function)
    for stage in reversed(sealed.stages.all):
        if stage.is_inlined:
            s.compute_inline(stage.name)
    return s


def fuse_maps(sealed: Sealed) -> tuple[Schedule, list[LoopHandle]]:
    """One nest of loops, for an elementwise expression."""
    s = inlined(sealed)
    _attach(s, sealed)
    return s, s.get_loops(sealed.stages.all[-1].name)


def fuse_lines(sealed: Sealed) -> tuple[Schedule, list[Nest]]:
    """Loops over lines, with all the work on a line inside them.

    A stage that others read at many places, such as a window of a window, must be kept whole.
    Then each stage is a kernel of its own.
    """
    s, stages = inlined(sealed), sealed.stages
    for stage in stages.roots:
        place, inner = s.get_loops(stage.name)[stage.rank - 2 : stage.rank]
        s.reorder(inner, place)
    _attach(s, sealed)
    kernels = [[stage] for stage in stages.roots]
    if stages.is_fused and len(kernels) > 1:
        kernels = [stages.roots]
        for stage in stages.roots:
            if not stage.stores:
                s.set_scope(stage.name, 0, "local")
        s.merge(*(s.get_loops(stage.name)[1] for stage in stages.roots))

    nests = []
    for roots in kernels:
        along = [each for root in roots for each in _along(s, sealed, root)]
        *outer, inner = s.get_loops(roots[0].name)[: roots[0].rank - 1]
        nests.append(Nest(outer, inner, along))
    return s, nests


def _along(s: Schedule, sealed: Sealed, root: Stage) -> list[Along]:
    """The loop over a line's places; or else those of a reduction, or of a total's runs."""
    if not root.is_per_line:
        return [Along(s.get_loops(root.name)[root.rank - 1])]
    runs = [each for each in sealed.stages.all if each.host is root and each.is_reduction]
    return [
        Along(s.get_loops(stage.name)[-1], True, stage in sealed.clipped, stage.guard is not None)
        for stage in runs or [root]
        if stage.is_reduction
    ]


def _attach(s: Schedule, sealed: Sealed) -> None:
    """A run is reduced just before its total takes it, and a filter just before it is stored."""
    for stage in reversed(sealed.stages.all):
        if stage.host:
            s.compute_at(stage.name, s.get_loops(stage.host.name)[-1], preserve_unit_loops=True)
            s.set_scope(stage.name, 0, "local")
