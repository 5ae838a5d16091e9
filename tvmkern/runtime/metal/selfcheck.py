"""Known answers that a Mac must give before it is offered as a device."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy import inf, nan

from ..._errors import BundleError, DeviceError, KernelNotBuiltError
from ...language.kernel import Kernel
from .. import loading
from ..backend import Backend
from ..context import Context, layout_of

SUM = Kernel("sum", "float32", "float32")
ARGMAX = Kernel("argmax", "float32", "int64")
MOVING_MAX = Kernel("moving_max", "float32", "float32")
BINCOUNT = Kernel("bincount", "uint8", "int64")
KERNELS = (SUM, ARGMAX, MOVING_MAX, BINCOUNT)


class _Question(NamedTuple):
    topic: str
    kernel: Kernel
    values: Any
    answer: list[float]
    symbols: dict[str, int]


def _questions() -> Iterator[_Question]:
    # Far apart, so that each is a different thread's. A plain sum loses the ones in most orders.
    cancelling = np.zeros(1 << 14)
    cancelling[::1028] = [2**30, 1, 1, -(2**30)] * 4
    yield _Question("a compensated sum", SUM, cancelling, [8], {})
    yield _Question("a sum with infinity", SUM, [1] * 99 + [inf], [inf], {})
    yield _Question("a sum of both infinities", SUM, [-inf] + [1] * 98 + [inf], [nan], {})
    yield _Question("the first NaN", ARGMAX, [1, inf, 3, nan, inf, nan], [3], {})
    yield _Question("the first infinity", ARGMAX, [-inf, 3e38, inf, 1, inf], [2], {})
    yield _Question(
        "a window over NaN",
        MOVING_MAX,
        [0, 1, nan, nan, nan, 1, 0],
        [1, 1, 1, nan, 1, 1, 1],
        {"radius": 1, "omit": 1},
    )
    yield _Question("atomic counts", BINCOUNT, [0, 2, 2] * 1000, [1000, 0, 2000], {"bins": 3})


def run(backend: Backend) -> None:
    """Raises a `DeviceError` that names the first wrong answer."""
    context = Context(backend)
    for topic, kernel, values, answer, symbols in _questions():
        x, wanted = np.array(values, kernel.dtype), np.array(answer, kernel.result)
        problem = {"batch": 1, "outer": 1, "n": x.size, "inner": 1, "units": backend.units}
        problem |= {"x.stride1": 1, "x.skew": 0, "out.skew": 0, **symbols}
        try:
            source, out = context.upload(x), context.empty(layout_of(wanted))
            launches = loading.find(kernel, backend)[0].plan(problem)
            assert launches is not None
            backend.bind(launches, False)([source.address, out.address], context.stream)
            found = context.read(out)
        except (BundleError, DeviceError, KernelNotBuiltError) as error:
            raise DeviceError(f"its self-check cannot run: {error}") from None
        if not np.array_equal(found, wanted, equal_nan=True):
            raise DeviceError(
                f"its self-check failed: {topic} gave {found.tolist()}, not {wanted.tolist()}; "
                "use the CPU, and please report this with the output of `tvmkern info`"
            )
