"""Seeing what a call would run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from typing import Any

from .. import dispatch, interop
from ..language import dtypes
from ..runtime import devices, loading
from ..runtime.devices import Device
from ..runtime.layout import Layout
from ..runtime.plan import RunModule
from ..store.module import Module
from .operation import definition_of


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


def _bytes(layout: Layout) -> int:
    moving = (size for size, step in zip(layout.shape, layout.strides, strict=True) if step)
    return prod(moving) * dtypes.ITEMSIZE[layout.dtype]


def _flops(run: RunModule) -> int:
    return run.kernel.flops * max(layout.size for layout in run.layouts)


def _detail(run: RunModule) -> str:
    header, regime = run.launches.module.header, run.launches.regime
    parameters = " ".join(f"{name}={value}" for name, value in header["settings"][regime].items())
    fused = " ".join(dict.fromkeys(each.name for each in run.kernel.graph.primitives))
    name = f"{run.kernel} ({fused})" if run.kernel.text else run.kernel
    return f"{name} [{regime}] {parameters} ({header['tuned'].get(regime, 'defaults')})"


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Plan:
    """The `Plan` of `function(*args, **kwargs)`, which is not run. A missing module is compiled.

    Sizes that depend on the data, such as the length of a `bincount`, are planned as for zeros.

    >>> tk.explain(tk.opening, np.ones((10, 500), np.float32), 31).passes
    1
    """
    if (definition := definition_of(function)) is None:
        raise TypeError(
            f"explain takes one of tvmkern's operations, such as tk.sum, not {function!r}"
        )
    if any(map(interop.is_container, map(type, definition.bind(args, kwargs)[0].values()))):
        raise TypeError("explain takes the array inside a DataArray, or one chunk of a Dask array")
    backend, plan = dispatch.dry_run(definition, args, kwargs)
    device, runs = devices.describe(backend), list(plan.modules())
    if not runs:
        return Plan(device, "", 0, 0, 0, 0, 0, False, (), None)
    main = max((run for run, _ in reversed(runs)), key=_flops)
    module, path = loading.find(main.kernel, backend)
    launch = max(main.launches.launches, key=lambda each: module.entries[each.entry]["vector"])
    entry = module.entries[launch.entry]
    return Plan(
        device=device,
        module=str(path),
        passes=sum(times * len(run.launches.launches) for run, times in runs),
        workgroup_size=entry["threads"] * max(launch.workers, plan.workers),
        vector_width=entry["vector"],
        flops=sum(times * _flops(run) for run, times in runs),
        bytes_moved=sum(times * sum(map(_bytes, run.layouts)) for run, times in runs),
        tuned=main.launches.regime in module.header["tuned"],
        _details=tuple(dict.fromkeys(_detail(run) for run, _ in runs)),
        _compiled=module,
    )
