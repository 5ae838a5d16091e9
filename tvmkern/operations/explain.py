"""Seeing what a call would run."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..dispatch import Rehearse, RehearsedError
from ..language import dtypes
from ..runtime import devices, loading
from ..runtime.devices import Device
from ..runtime.dry_run import DryRun
from ..runtime.layout import View
from ..runtime.site import Site, Step
from ..store.module import Module
from .operation import OPERATIONS


@dataclass(frozen=True)
class Plan:
    """What a call runs. Where it uses several modules, the fields on one describe the heaviest.

    >>> plan = tk.explain(tk.sum, np.ones((100, 1000), np.float32), axis=1)
    >>> plan.device.kind, plan.passes, plan.bytes_moved
    ('cpu', 1, 400400)
    """

    device: Device
    module: str
    """The module's file; empty if the call launches nothing."""
    passes: int
    """Kernel launches, in all."""
    workgroup_size: int
    """Threads in a GPU workgroup, or CPU threads that share the work."""
    vector_width: int
    """Elements in one load."""
    flops: int
    """Nominal operations on elements."""
    bytes_moved: int
    """With each module reading its inputs once and writing its outputs once."""
    tuned: bool
    """Whether a tuning log chose the parameters."""
    _details: tuple[str, ...] = field(repr=False)
    _compiled: Module | None = field(repr=False)

    def source(self) -> str:
        """The module as LLVM IR, CUDA C++, GLSL or Metal."""
        return self._compiled.source() if self._compiled else ""

    def __str__(self) -> str:
        names = (
            "module",
            "passes",
            "workgroup_size",
            "vector_width",
            "flops",
            "bytes_moved",
            "tuned",
        )
        fields = [
            ("device", f"{self.device} ({self.device.name})"),
            *((n, getattr(self, n)) for n in names),
        ]
        rows = [*fields, *(("runs", detail) for detail in self._details)]
        return "\n".join(f"{name:<15}{value}" for name, value in rows)


def _bytes(view: View) -> int:
    moving = (size for size, step in zip(*view.layout[:2], strict=True) if step)
    return int(np.prod([*moving], dtype=np.int64)) * dtypes.ITEMSIZE[view.dtype]


def _flops(step: Step) -> int:
    return step.kernel.flops * max(view.layout.size for view in step.operands)


def _detail(step: Step) -> str:
    header, regime = step.launches.module.header, step.launches.regime
    parameters = " ".join(f"{name}={value}" for name, value in header["settings"][regime].items())
    return f"{step.kernel} [{regime}] {parameters} ({header['tuned'].get(regime, 'defaults')})"


def rehearse(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Site:
    """The site of a call that was planned and not run; `steps` lists its modules' launches."""
    if function not in OPERATIONS.values():
        raise TypeError(
            f"explain takes one of tvmkern's operations, such as tk.sum, not {function!r}"
        )
    arguments = inspect.signature(function).bind(*args, **kwargs).arguments
    name = "x" if "x" in arguments else "b" if type(arguments["a"]) is int else "a"
    if type(arguments[name]).__module__.startswith(("dask", "xarray")):
        raise TypeError("explain takes the array inside a DataArray, or one chunk of a Dask array")
    try:
        function(**{**arguments, name: Rehearse(arguments[name], DryRun)})
    except RehearsedError as done:
        return done.args[0]  # type: ignore[no-any-return]
    raise AssertionError("every operation dispatches")


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Plan:
    """The `Plan` of `function(*args, **kwargs)`, which is not run. A missing module is compiled.

    Sizes that depend on the data, such as the length of a `bincount`, are planned as for zeros.

    >>> tk.explain(tk.opening, np.ones((10, 500), np.float32), 31).passes
    1
    """
    site = rehearse(function, *args, **kwargs)
    device, steps = devices.describe(site.backend), site.steps
    if not steps:
        return Plan(device, "", 0, 0, 0, 0, 0, False, (), None)
    main = max(reversed(steps), key=_flops)
    module, path = loading.find(main.kernel, site.backend)
    launch = max(main.launches.launches, key=lambda each: module.entries[each.entry]["vector"])
    entry = module.entries[launch.entry]
    return Plan(
        device=device,
        module=str(path),
        passes=sum(len(step.launches.launches) for step in steps),
        workgroup_size=entry["threads"] * launch.workers,
        vector_width=entry["vector"],
        flops=sum(map(_flops, steps)),
        bytes_moved=sum(_bytes(view) for step in steps for view in step.operands),
        tuned=main.launches.regime in module.header["tuned"],
        _details=tuple(dict.fromkeys(map(_detail, steps))),
        _compiled=module,
    )
