"""The calls on which a kernel's parameters are timed."""

from __future__ import annotations

from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..building import named
from ..language import dtypes
from ..language.definition import ArrayType, Trace
from ..language.kernel import Kernel
from ..operations.operation import OPERATIONS, definition_of
from ..survey import first_choice

_BYTES = {"cpu": 1 << 26, "gpu": 1 << 29}
_CACHED_BYTES = 1 << 18
"""A CPU is timed on so few too, since loops that suit memory can be slow in the cache."""
_STEPS = 4
"""Of an operation that iterates, which would otherwise take seconds for each sample."""


class Workload(NamedTuple):
    shape: tuple[int, ...]
    axis: int | tuple[int, ...]
    window: int = 0
    """0 for a kernel's own default, or else an ordinary one."""


PLAIN = Workload((2, 2048), -1)
"""Its lines are not too long to be fused on any device."""
IMAGE = Workload((256, 256), (0, 1), 7)
"""For a window along both axes, which is one box."""
WITH_WEIGHTS, WITH_EDGES = "weights=True", "edges=True"
FORMS = {"bincount": (WITH_WEIGHTS,), "histogram": (WITH_WEIGHTS, WITH_EDGES)}
"""The settings with which an operation launches other kernels than its plain call does."""


class Origin(NamedTuple):
    """The call through which a kernel is timed, in the words of the command line."""

    op: str
    dtype: str
    settings: tuple[str, ...] = ()
    """Each as NAME=VALUE."""

    def trace(self, workload: Workload) -> Trace:
        if self.op not in OPERATIONS:
            settings = named.settings_of(self.settings, partial(np.load, mmap_mode="r"))
            shape, axis, window = workload
            assert isinstance(axis, int)
            return named.MadeUp(self.op, self.dtype, settings).example(shape, axis, window).trace()
        definition = definition_of(OPERATIONS[self.op])
        assert definition is not None
        window = workload.window or named.WINDOW
        fitted = min(window, *np.take(workload.shape, np.atleast_1d(workload.axis)).tolist())
        top = 1 if self.dtype in dtypes.FLOATS else 256
        offered: dict[str, Any] = {
            "axis": workload.axis,
            "window": window,
            "window_length": fitted,
            "polyorder": min(3, fitted - 1),
            "sigma": window / 8,
            "lam": 1e5,
            "q": 0.25,
            "minlength": 256,
            "bins": 256,
            "range": (0, top),
            "max_iter": _STEPS,
        }
        if "weights" in named.required(definition.function):
            offered["weights"] = np.full(window, 1 / window)
        if WITH_EDGES in self.settings:
            edges = np.linspace(0, 1, 257, dtype=np.float32) ** 2 * top
            offered |= {"bins": edges, "range": None}
        options = {
            name: x for name, x in offered.items() if name in definition.signature.parameters
        }
        arrays = dict.fromkeys(definition.operands, ArrayType(workload.shape, self.dtype))
        if WITH_WEIGHTS in self.settings:
            arrays["weights"] = ArrayType(workload.shape, "float32")
        return definition.trace(arrays, options)


@cache
def kernels_of(origin: Origin, workload: Workload, kind: str) -> list[Kernel]:
    """What it launches, copies and conversions aside; nothing if it does not take such arrays."""
    with suppress(*named.REFUSALS):
        return [k for k in first_choice(origin.trace(workload), kind) if k.op != "convert"]
    return []


def operation_for(kernel: Kernel, kind: str) -> Origin | None:
    """One whose plain call launches the kernel, and as little else as may be."""
    origins = (Origin(op, kernel.dtype) for op in OPERATIONS)
    load = IMAGE if kernel.family == "box" else PLAIN
    launched = {each: [*map(str, kernels_of(each, load, kind))] for each in origins}
    fitting = (each for each in launched if str(kernel) in launched[each])
    return min(fitting, key=lambda each: len(launched[each]), default=None)


def defaults(kernel: Kernel, kind: str) -> list[Workload]:
    """One or more for each regime that large arrays meet, most too large for any cache."""
    size = _BYTES["cpu" if kind == "cpu" else "gpu"] // dtypes.ITEMSIZE[kernel.dtype]
    if any(row.op == "iterate" for row in kernel.graph.rows):  # its steps read no memory anyway
        size //= 16
    side = 1 << size.bit_length() // 2
    whole, pixels = Workload((size,), 0), Workload((size // 3, 3), 0)
    rows, columns = (Workload((size // side, side), axis) for axis in (1, 0))
    spectra, bands, short = (Workload((size // n, n), 1) for n in (1015, 37, 4))
    odd_columns = Workload((size // side, side - 1), 0)
    image = Workload((size // side // 3, side, 3), 1)
    few = _CACHED_BYTES // dtypes.ITEMSIZE[kernel.dtype]
    small = ((few,), (few // 509, 509), (few // 3, 3)) if kind == "cpu" else ()
    cached = [Workload(shape, 0) for shape in small]
    if kernel.family == "window":
        by_window = [rows._replace(window=window) for window in (5, 21, 31, 301, 3001)]
        others = [image._replace(window=31), *(columns._replace(window=w) for w in (31, 101))]
        others += [each._replace(window=25) for each in (spectra, bands, odd_columns)]
        others += [each._replace(window=31) for each in cached[:2]]
        return [*by_window, *others, spectra._replace(window=101), short._replace(window=3)]
    if kernel.family == "box":
        return [Workload((size // (1021 * 1531), 1021, 1531), (1, 2), w) for w in (3, 7, 15)]
    if kernel.family == "line":
        # Short lines are interleaved on a CPU, and long ones stream through a GPU's workgroup.
        lines = [Workload((size // n, n), 1) for n in (1015, 32, 4096, 30_000)]
        return lines + [Workload((n, size // n), 0) for n in (1015, 100)]
    if kernel.family == "median":  # its cost grows with the window
        return [Workload((size // 1015 * 5 // w, 1015), 1, w) for w in (5, 31, 301)]
    return {
        "reduction": [whole, rows, spectra, bands, short, columns, odd_columns, pixels, *cached],
        "scan": [whole, rows, spectra, bands, short, columns, odd_columns, image, *cached[:2]],
        "histogram": [whole, rows, pixels],
        "elementwise": [spectra if kernel.is_fused else whole],
    }[kernel.family]
