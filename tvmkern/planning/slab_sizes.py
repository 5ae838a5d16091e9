"""How large a slab may be, given the plan for the whole array and that plan's largest input."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence

from ..language.graph import Value, halo
from ..runtime.layout import View
from ..runtime.plan import LaunchPlan
from .graphs import Views
from .memory import spare_bytes
from .planner import Planner

BYTES_PER_THREAD = 1 << 20
"""Of each array in a CPU's slab: in the last cache, yet enough to pay for waking the thread."""
_SLOW_KINDS, _MORE_FOR_SLOW_LINES = ("iterate", "recur", "rank"), 3 << 28
"""A workgroup spends long on such a line, so a GPU idles at the end of each slab."""
_MORE_FOR_A_FIT, _MANY_THREADS = 5 << 23, 16
"""On a CPU, it leaves about so many threads room for slabs of their own."""
_FEWEST_LINES, _LEAST_OWN = 32, 1 << 16
"""A thread's own slab needs so many lines to fill its vectors, and elements to outlast Python."""


def shared(planner: Planner, whole: LaunchPlan, largest: View) -> int:
    """How many of the largest input's elements a slab may have, if all threads share it."""
    size, is_cpu = largest.layout.size, planner.backend.kind == "cpu"
    if not sum(whole.scratch):
        return size
    spare = spare_bytes(largest.layout.nbytes)
    if not is_cpu and _has(whole, *_SLOW_KINDS):
        spare += min(planner.backend.capacity // 16, _MORE_FOR_SLOW_LINES)
    share = spare / _needed_bytes(whole, largest)
    if is_cpu:
        threads = (os.cpu_count() or 1) if _rounds_by_slab(whole) else planner.backend.units
        share = min(share, threads * BYTES_PER_THREAD / _widest(whole, largest))
    return max(int(size * share), 1)


def _widest(whole: LaunchPlan, largest: View) -> int:
    return max(*whole.scratch, largest.layout.nbytes)


def _needed_bytes(whole: LaunchPlan, largest: View) -> int:
    """By all the slabs together. Each may be copied in and out as well, so that it is dense."""
    return sum(whole.scratch) + 2 * _widest(whole, largest)


def is_fit(whole: LaunchPlan) -> bool:
    """Whether one of its kernels iterates."""
    return _has(whole, "iterate")


def _has(whole: LaunchPlan, *kinds: str) -> bool:
    return any(row.kind in kinds for run, _ in whole.modules() for row in run.kernel.graph.rows)


def _rounds_by_slab(whole: LaunchPlan) -> bool:
    """A template's rounding may depend on the slabs, so then a thread setting must not cut them."""
    kernels = [run.kernel for run, _ in whole.modules() if run.kernel.family != "line"]
    return any(each.adds for kernel in kernels for each in kernel.graph.primitives)


def side_by_side(
    planner: Planner, outputs: Sequence[Value], known: Views, whole: LaunchPlan, largest: View
) -> tuple[int, int] | None:
    """For a fit on a CPU, how many threads take slabs of their own, and of how many elements.

    The threads are then woken once. Waking sixteen for each slab's check and conversions would take
    as long as the fit itself.
    """
    is_suited = planner.backend.kind == "cpu" and whole.scratch and is_fit(whole)
    if not is_suited or planner.is_alone or _rounds_by_slab(whole):
        return None
    lengths = enumerate(largest.shape, -len(largest.shape))
    line = math.prod(n for axis, n in lengths if halo(outputs, axis, known) != 0)
    size, units = largest.layout.size, planner.backend.units
    own = max(_FEWEST_LINES * line, _LEAST_OWN)
    planned = (run.launches for run, _ in whole.modules() if run.launches)  # a survey has none
    apiece = (x.scratch_bytes // each.workers for x in planned for each in x.launches)
    within_kernels = max(apiece, default=0)
    needed = _needed_bytes(whole, largest) * own // size + within_kernels
    affordable = (spare_bytes(largest.layout.nbytes) + _MORE_FOR_A_FIT) // needed
    workers = min(units, size // own, affordable)
    return (workers, own) if workers > max(min(units, _MANY_THREADS) * 2 // 3, 1) else None
