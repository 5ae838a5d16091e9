"""Whole jobs and overheads: 2-D openings, memory, scaling, small calls and start-up."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

import tvmkern as tk
from tvmkern.runtime import devices

from . import timing
from .baselines import SUBSET, Row, loop, versus


def measure(arena: Any, device: tk.Device) -> Iterator[Row]:
    on_cpu = device.kind == "cpu"
    jobs = [
        _memory,
        _scaling,
        *((_openings, _images, _small_calls, _start_up) * on_cpu),
    ]
    for job in jobs:
        for row in job(arena, device):
            print(*row.values(), sep="  ", file=sys.stderr)
            yield row


def _race(name: str, ours: timing.Call, peer: str, theirs: timing.Call, right: bool) -> Row:
    seconds, peer_seconds = timing.in_turns([ours, theirs])
    return versus(name, seconds, peer, peer_seconds, right)


def _openings(arena: Any, device: tk.Device) -> Iterator[Row]:
    x = arena.random(4096 * 4096, "float32").reshape(4096, 4096)
    for window in (31, 301):
        name, found = f"opening, 4096 × 4096 float32, window {window}", tk.opening(x, window)
        seconds = timing.seconds(partial(tk.opening, x, window))
        scipy = partial(ndimage.grey_opening, x, (1, window))
        yield versus(name, seconds, "SciPy", timing.seconds(scipy), np.array_equal(found, scipy()))
        wanted, each = loop("tophat", x[:SUBSET], window)
        yield versus(
            name, seconds, "pybaselines", each * len(x), np.array_equal(found[:SUBSET], wanted)
        )


def _images(arena: Any, device: tk.Device) -> Iterator[Row]:
    import cv2

    x = arena.random(8192 * 8192, "uint8").reshape(8192, 8192)
    for side in (15, 101):
        ours = partial(tk.opening, x, (side, side), (0, 1))
        theirs = partial(cv2.morphologyEx, x, cv2.MORPH_OPEN, np.ones((side, side), np.uint8))
        name, right = (
            f"opening, 8192 × 8192 uint8, {side} × {side}",
            np.array_equal(ours(), theirs()),
        )
        yield _race(name, ours, "OpenCV", theirs, right)


def _small_calls(arena: Any, device: tk.Device) -> Iterator[Row]:
    x = arena.random(100, "float32")
    for op in ("sum", "max", "argmax", "var", "cumsum"):
        ours, theirs = (partial(getattr(library, op), x) for library in (tk, np))
        right = np.allclose(ours(), theirs(), 1e-5)
        yield _race(f"{op} of 100 elements", ours, "NumPy", theirs, right)


def _start_up(arena: Any, device: tk.Device) -> Iterator[Row]:
    def process(code: str) -> float:
        run = partial(
            subprocess.run, [sys.executable, "-c", f"import numpy as np; {code}"], check=True
        )
        return statistics.median(timing.once(run, arena.wait) for _ in range(5))

    ours = process("import tvmkern as tk; assert tk.sum(np.ones(9, 'float32')) == 9")
    yield versus("start, import and first result", ours, "importing NumPy", process("pass"), True)


_CALLS: dict[str, Callable[[Any], Any]] = {
    "sum": tk.sum,
    "stats, axis 0": partial(tk.stats, axis=0),
    "argmax": tk.argmax,
    "cumsum": tk.cumsum,
    "histogram": partial(tk.histogram, bins=256, range=(0, 1)),
    "opening, window 301": partial(tk.opening, window=301),
    "mor_baseline, window 101": partial(tk.mor_baseline, window=101),
}


def _square(arena: Any, rows: int) -> Any:
    return arena.ours(arena.random(rows * 8192, "float32").reshape(rows, 8192))


def _memory(arena: Any, device: tk.Device) -> Iterator[Row]:
    """The peak beyond input and output. On a GPU, that is all that an emptied pool then takes."""
    x = _square(arena, 8192)
    for name, call in _CALLS.items():
        for detail, view in (("", x), (", transposed", x.T)):
            result = call(view)
            output = result.size * result.dtype.itemsize if hasattr(result, "size") else 0
            del result
            extra = (host_peak if device.kind == "cpu" else partial(device_peak, device))(
                partial(call, view)
            ) - output
            yield {
                "case": name + detail,
                "right": True,
                "extra_bytes": max(extra, 0),
                "bytes": x.size * 4,
            }


def host_peak(call: Callable[[], Any]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def device_peak(device: tk.Device, call: Callable[[], Any]) -> int:
    backend: Any = devices.resolve(device)
    pool = backend._pool if device.kind == "cuda" else backend.opened.pool
    device.synchronize()
    pool.release()
    call()
    return sum(size * len(blocks) for (size, _), blocks in pool.idle.items())


def _scaling(arena: Any, device: tk.Device) -> Iterator[Row]:
    rows = 2048 if device.kind == "cpu" else 8192
    small, large = _square(arena, rows), _square(arena, 10 * rows)
    for name, call in _CALLS.items():
        once, tenfold = timing.in_turns([partial(call, x) for x in (small, large)], arena.wait)
        yield {"case": name, "right": True, "tenfold": tenfold / once, "bytes": small.size * 4}
