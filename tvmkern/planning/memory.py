"""Memory as the planner sees it, and giving intermediates as little of it as they need."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..language.dtypes import ITEMSIZE
from ..runtime.layout import Layout, View
from ..runtime.plan import Action, LaunchPlan, Step
from ..store.module import Pointer


@dataclass(eq=False)
class Allocation:
    """The owner of a planner's view. Its address is made up, unless the caller gave it."""

    address: int
    layout: Layout
    real: View | None = None
    """Where it lies in this call, once that is known."""
    data: np.ndarray[Any, Any] | None = None
    """A constant's values."""

    def is_filled_by(self, view: View) -> bool:
        return view.address == self.address and view.layout.nbytes == self.layout.nbytes


class Pending(NamedTuple):
    """A step whose operands have no memory yet."""

    action: Action
    operands: Sequence[View]
    in_place: bool = False
    """Whether its output, the last operand, may lie exactly over an input."""


def spare_bytes(input_bytes: int) -> int:
    """The memory that a call may take besides its operands."""
    return input_bytes // 20 + (15 << 20)


def assemble(steps: Sequence[Pending], given: Sequence[View]) -> LaunchPlan:
    """The plan of those steps. All memory but the `given` views' becomes scratch or constants."""
    places = {view.owner: Pointer(slot, 0) for slot, view in enumerate(given)}
    used = dict.fromkeys(view.owner for step in steps for view in step.operands)
    constants = [memory for memory in used if memory.data is not None]
    is_intermediate = {memory for memory in used if memory not in places and memory.data is None}
    hosts = _hosts(steps, is_intermediate, given)

    def pointer_in_host(view: View) -> tuple[Allocation, int]:
        memory, offset = view.owner, view.address - view.owner.address
        while memory in hosts:
            memory, further = hosts[memory]
            offset += further
        return memory, offset

    operands = [[pointer_in_host(view) for view in step.operands] for step in steps]
    uses = [[memory for memory, _ in each if memory in is_intermediate] for each in operands]
    blocks, sizes = _shared_blocks(uses)
    places |= {memory: Pointer(len(given) + block, 0) for memory, block in blocks.items()}
    first_constant = len(given) + len(sizes)
    places |= {memory: Pointer(first_constant + i, 0) for i, memory in enumerate(constants)}
    placed = (
        Step(step.action, tuple(Pointer(places[memory].slot, offset) for memory, offset in each))
        for step, each in zip(steps, operands, strict=True)
    )
    return LaunchPlan(
        len(given), tuple(placed), tuple(sizes), tuple(each.data for each in constants)
    )


def _hosts(
    steps: Sequence[Pending], is_intermediate: set[Allocation], given: Sequence[View]
) -> dict[Allocation, tuple[Allocation, int]]:
    """Intermediates that can live where the map that last reads them writes, and at what offset."""
    first_use: dict[Allocation, int] = {}
    last_use: dict[Allocation, int] = {}
    for index, step in enumerate(steps):
        for view in step.operands:
            first_use.setdefault(view.owner, index)
            last_use[view.owner] = index
    hosts = {}
    for index, (_, (*inputs, out), in_place) in enumerate(steps):
        if not in_place or first_use[out.owner] < index:
            continue
        if any(out.overlaps(other) for other in given if other.owner is not out.owner):
            continue  # it lies over an input, which earlier steps must leave intact
        for view in inputs:
            memory = view.owner
            is_last_read = memory in is_intermediate and last_use[memory] == index
            if is_last_read and all(_fills(x, out) for x in inputs if x.owner is memory):
                hosts[memory] = (out.owner, out.address - out.owner.address)
                break
    return hosts


def _fills(view: View, out: View) -> bool:
    """Whether a view is all of its memory, and would lie exactly on `out` if moved there."""
    is_alike = view.layout[:2] == out.layout[:2] and ITEMSIZE[view.dtype] == ITEMSIZE[out.dtype]
    return view.owner.is_filled_by(view) and is_alike and (out.address - view.address) % 16 == 0


def _shared_blocks(uses: Sequence[Sequence[Allocation]]) -> tuple[dict[Allocation, int], list[int]]:
    """Each intermediate's block, and the blocks' sizes. One is reused once its holder is dead."""
    last_use = {memory: index for index, each in enumerate(uses) for memory in each}
    blocks: dict[Allocation, int] = {}
    sizes: list[int] = []
    idle: list[int] = []
    for index, each in enumerate(uses):
        for memory in each:
            if memory in blocks:
                continue
            needed = memory.layout.nbytes
            if fitting := [block for block in idle if needed / 2 <= sizes[block] <= 2 * needed]:
                blocks[memory] = block = min(fitting, key=lambda block: abs(sizes[block] - needed))
                sizes[block] = max(sizes[block], needed)
                idle.remove(block)
            else:
                blocks[memory] = len(sizes)
                sizes.append(needed)
        idle += [blocks[memory] for memory in dict.fromkeys(each) if last_use[memory] == index]
    return blocks, sizes
