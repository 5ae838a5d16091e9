"""The calls on which a kernel's parameters are timed."""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple

from ..language import dtypes
from ..language.kernel import Kernel
from ..operations.operation import OPERATIONS
from ..selection import main_kernels

_BYTES = {"cpu": 1 << 26, "gpu": 1 << 29}


class Workload(NamedTuple):
    shape: tuple[int, ...]
    axis: int
    window: int = 0


def options_for(op: str, dtype: str, workload: Workload) -> dict[str, Any]:
    """Those of a plain call, as far as the operation takes them."""
    offered = {
        "axis": workload.axis,
        "window": workload.window or 31,
        "minlength": 256,
        "bins": 256,
        "range": (0, 1 if dtype in dtypes.FLOATS else 256),
    }
    parameters = inspect.signature(OPERATIONS[op]).parameters
    return {name: value for name, value in offered.items() if name in parameters}


def kernels_of(op: str, dtype: str) -> list[Kernel]:
    """What a plain call launches, copies and conversions aside."""
    kernels = main_kernels(op, dtype, options_for(op, dtype, Workload((), -1)))
    return [kernel for kernel in kernels if kernel.op != "convert"]


def operation_for(kernel: Kernel) -> str:
    """One whose plain call launches the kernel, and as little else as may be."""
    launched = {op: [*map(str, kernels_of(op, kernel.dtype))] for op in OPERATIONS}
    return min(
        (op for op in launched if str(kernel) in launched[op]), key=lambda x: len(launched[x])
    )


def defaults(kernel: Kernel, kind: str) -> list[Workload]:
    """One or more for each regime that large arrays meet, too large for any cache."""
    size = _BYTES["cpu" if kind == "cpu" else "gpu"] // dtypes.ITEMSIZE[kernel.dtype]
    side = 1 << size.bit_length() // 2
    whole, pixels = Workload((size,), 0), Workload((size // 3, 3), 0)
    rows, columns = (Workload((size // side, side), axis) for axis in (1, 0))
    spectra, short = (Workload((size // n, n), 1) for n in (1020, 4))
    image = Workload((size // side // 3, side, 3), 1)
    if kernel.family == "window":
        by_window = [rows._replace(window=window) for window in (5, 21, 31, 301, 3001)]
        others = [image._replace(window=31), *(columns._replace(window=w) for w in (31, 101))]
        # One row of odd length, and columns of odd count, are never aligned.
        others += [Workload((size - 1,), 0, 31), Workload((size // side, side - 1), 0, 31)]
        return [*by_window, *others, spectra._replace(window=101), short._replace(window=3)]
    return {
        "reduction": [whole, rows, spectra, short, columns, pixels],
        "scan": [whole, rows, spectra, short, columns, image],
        "histogram": [whole, rows, pixels],
        "elementwise": [spectra if kernel.is_fused else whole],
        "line": [spectra, Workload((1020, size // 1020), 0)],
    }[kernel.family]
