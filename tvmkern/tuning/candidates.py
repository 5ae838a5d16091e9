"""Which kernels to tune, and the parameters to try for them."""

from __future__ import annotations

import random
from collections.abc import Sequence
from itertools import product

from ..building import named
from ..language import dtypes
from ..language.kernel import Kernel
from ..operations.operation import OPERATIONS
from ..schedules import parameters
from ..store.cache import Spec
from ..store.targets import Target
from .workloads import FORMS, IMAGE, PLAIN, Origin, Workload, kernels_of, operation_for

DEFAULT_OPS = (
    "opening",
    "moving_min",
    "moving_max",
    "sum",
    "mean",
    "max",
    "min",
    "argmax",
    "stats",
    "cumsum",
    "bincount",
    "histogram",
    "saturating_add",
)
DEFAULT_DTYPES = ("float32", "uint8")


def kernels(
    ops: Sequence[str],
    types: Sequence[str],
    target: Target,
    settings: Sequence[str] = (),
    loads: Sequence[Workload] = (),
) -> dict[Kernel, Origin]:
    """Those that each function launches on each dtype that it takes, and how to time them.

    Besides a plain call's, they are those into which the planner cuts it for the `loads`.
    """
    found: dict[Kernel, Origin] = {}
    for op, dtype in product(ops or DEFAULT_OPS, map(dtypes.name_of, types or DEFAULT_DTYPES)):
        ours = named.operation_name(op)
        if ours and ours not in OPERATIONS:
            names = ", ".join(sorted(OPERATIONS))
            raise ValueError(f"cannot tune {op!r}; use module:function, or one of {names}")
        origin = Origin(ours, dtype) if ours else Origin(op, dtype, tuple(settings))
        for load in (PLAIN, *loads) if ours or not loads else loads:
            for kernel in kernels_of(origin, load, target.kind):
                found.setdefault(kernel, operation_for(kernel, target.kind) or origin)
        for form in (origin._replace(settings=(x,)) for x in FORMS.get(origin.op, ())):
            for kernel in kernels_of(form, PLAIN, target.kind):
                if kernel.family == "histogram":
                    found.setdefault(kernel, form)
        boxes = kernels_of(origin, IMAGE, target.kind) if ours and not loads else []
        if [kernel.family for kernel in boxes] == ["box"]:
            found.setdefault(boxes[0], origin)
    usable = {kernel: found[kernel] for kernel in found if kernel.dtypes <= {*target.dtypes}}
    if not usable:
        raise ValueError(f"{target} has no kernel for those operations and dtypes")
    return usable


def candidates(kernel: Kernel, target: Target, count: int) -> list[Spec]:
    """The defaults, then up to `count` others.

    A module holds every regime, so each candidate tries something new in all of them at once:
    first one parameter at a time, nearest choices first, then mixtures.
    """
    space = parameters.space(target.kind, kernel.family)
    trials = {
        regime: _trials(declared, count, f"{kernel} {regime}") for regime, declared in space.items()
    }
    tuned = [
        {regime: tried[i] for regime, tried in trials.items() if i < len(tried)}
        for i in range(count)
    ]
    return [Spec(kernel, target, each, {}) for each in ({}, *filter(None, tuned))]


def _trials(declared: parameters.Choices, count: int, seed: str) -> list[dict[str, int]]:
    singles = sorted(
        (rank, name, value)
        for name, values in declared.items()
        for rank, value in enumerate(values)
        if rank
    )
    found = [{name: value} for _, name, value in singles[: max(2 * count // 3, 1)]]
    draw = random.Random(seed)
    for _ in range(20 * count):
        mixture = {
            name: draw.choices(values, [1 / rank for rank in range(1, len(values) + 1)])[0]
            for name, values in declared.items()
        }
        changed = {name: value for name, value in mixture.items() if value != declared[name][0]}
        if changed and changed not in found:
            found.append(changed)
    return found[:count]
