"""Data as people have it: odd sizes, views, host memory, several threads, and the first call."""

from __future__ import annotations

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

import tvmkern as tk

from . import whole_job
from .cases import odd
from .whole_job import Case

_WINDOW, _BOX = 25, 15
_CHANNELS = ((800, 3001), (400, 800))
_VIEWS: dict[str, Callable[[Any], Any]] = {
    "cropped": lambda x: x[:, 200:-200],
    "every other row": lambda x: x[::2],
    "every other column": lambda x: x[:, ::2],
}
_HOST_VIEWS: dict[str, Callable[[Any], Any]] = {
    "reversed": lambda x: x[::-1, ::-1],
    "big-endian": lambda x: x.astype(">f4"),
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "sliding windows of 101": lambda x: sliding_window_view(x.ravel()[: x.size // 101], 101),
}


def measure(
    device: tk.Device, nbytes: int, scale: float, only: str, with_peers: bool
) -> Iterator[dict[str, Any]]:
    def cases(size: int, library: Any) -> Iterator[Case]:
        data = _Data(size)
        yield from _of_odd_sizes(data, library)
        yield from _of_views(data, library, on_host=device.kind == "cpu")

    yield from whole_job.race_all(device, int(nbytes * scale), only, with_peers, cases)


class _Data:
    """Noise in shapes that a seed chooses, so that none is a power of two."""

    def __init__(self, size: int) -> None:
        random = np.random.default_rng(0)
        self.size, self.lengths = size, [odd(int(random.integers(*ends))) for ends in _CHANNELS]
        self.frame = tuple(odd(n) for n in random.integers(1000, 2500, 2).tolist())
        self._noise = cache(partial(random.random, dtype=np.float32))

    def of(self, *line: int, dtype: str = "float32", top: int = 4096) -> Callable[[], Any]:
        """As many of that shape as fit. Integers lie below `top`."""

        def make() -> Any:
            x = self._noise(self.size)
            x = np.resize(x, self.size * 4 // np.dtype(dtype).itemsize)
            x = x if dtype == "float32" else (x * top).astype(dtype)
            count = odd(max(x.size // math.prod(line), 1))
            return np.resize(x, (count, *line))

        return make


def _exact(op: str, x: Any, axis: Any) -> Any:
    return getattr(np, op)(x.astype(np.float64) if op in ("sum", "std", "cumsum") else x, axis)


def _along(
    label: str, data: Callable[[], Any], op: str, axis: Any, library: Any, view: Any = None
) -> Case:
    """A reduction or scan. The `view` is taken of the data wherever that lies."""
    see, where = view or (lambda x: x), {None: "all", 0: "columns", -1: "rows"}.get(axis, "middle")
    return Case(
        f"{op} of {where}, {label}",
        data,
        lambda x: getattr(tk, op)(see(x), axis),
        lambda x: _exact(op, see(x), axis),
        library.along(op, axis, see),
        cut=None,
        view=see,
    )


def _opening(label: str, data: Callable[[], Any], size: tuple[int, ...], library: Any) -> Case:
    axes = tuple(axis for axis, n in enumerate(size) if n > 1)
    ours = partial(tk.opening, window=tuple(size[axis] for axis in axes), axis=axes)
    reference = partial(ndimage.grey_opening, size=size, mode="nearest")
    cut = "rows" if size[-2] == 1 else None
    return Case(f"opening, {label}", data, ours, reference, library.opening(size), cut=cut)


def _of_odd_sizes(data: _Data, library: Any) -> Iterator[Case]:
    for n in (*data.lengths, 37):
        spectra, label = data.of(n), f"{n:,} channels"
        yield _opening(f"window {_WINDOW} along rows, {label}", spectra, (1, _WINDOW), library)
        yield from (_along(label, spectra, op, -1, library) for op in ("cumsum", "std", "argmax"))
    spectra, label = data.of(data.lengths[0]), f"{data.lengths[0]:,} channels"
    yield _opening(f"window {_WINDOW} down columns, {label}", spectra, (_WINDOW, 1), library)
    yield _along(label, spectra, "cumsum", 0, library)
    yield _along("cube", data.of(503, 1021), "cumsum", 1, library)
    yield from (_along("wide", data.of(4099), op, 0, library) for op in ("sum", "nanmax"))

    frames = data.of(*data.frame, dtype="uint16")
    yield _opening(f"{_BOX} × {_BOX}, uint16 frames", frames, (1, _BOX, _BOX), library)
    for dtype, bins in (("uint16", 4096), ("uint8", 256)):
        yield Case(
            f"bincount, {bins.bit_length() - 1}-bit frames",
            data.of(*data.frame, dtype=dtype, top=bins),
            partial(tk.bincount, minlength=bins),
            lambda x, bins=bins: np.bincount(x.ravel(), minlength=bins),
            library.bincount(bins),
            cut=None,
        )
    for case in (
        _opening(f"window {_WINDOW}, from and to NumPy", spectra, (1, _WINDOW), library),
        Case("sum, from NumPy", spectra, tk.sum, partial(_exact, "sum", axis=None), cut=None),
    ):
        case.with_transfers, case.peers = True, {}
        yield case


def _of_views(data: _Data, library: Any, *, on_host: bool) -> Iterator[Case]:
    spectra = data.of(data.lengths[0])
    for op, axis in (("sum", -1), ("max", -1), ("sum", 0), ("max", None)):
        for label, view in _VIEWS.items():
            yield _along(label, spectra, op, axis, library, view)
        for label, view in _HOST_VIEWS.items() if on_host else ():
            yield _along(label, lambda view=view: view(spectra()), op, axis, library)
    for op, axis in (("sum", 0), ("max", None)):
        yield _along("three of four channels", data.of(4), op, axis, library, lambda x: x[:, :3])
        yield _along("a band of 19", data.of(101), op, axis, library, lambda x: x[:, 40:59])
    if on_host:
        alternate = tuple(range(0, 22, 2))
        case = _along("", data.of(*[2] * 22), "sum", alternate, library, lambda x: x[0])
        case.name, case.peers = "sum over alternate axes of 22", {"NumPy": case.peers["NumPy"]}
        yield case


_CALLS = {
    "opening": "tk.opening(x, 25)",
    "opening, 15 × 15": "tk.opening(x, (15, 15), (0, 1))",
    "white_tophat": "tk.white_tophat(x, 101)",
    "mor_baseline": "tk.mor_baseline(x, 101)",
    "imor_baseline": "tk.imor_baseline(x[:2001], 101)",
    "asls_baseline": "tk.asls_baseline(x[:4001])",
    "median of rows": "tk.median(x, 1)",
    "a user's standard normal variate": "snv(x)",
}
_FIRST_CALLS = ("white_tophat", "imor_baseline", "asls_baseline")
_PROGRAM = """
import numpy as np, tvmkern as tk
from benchmarks import timing
x = tk.asarray(np.random.default_rng(0).random(({rows}, 1015), np.float32), "{device}")
snv = tk.kernel(lambda y: (y - y.mean()) / y.std())
call, wait = lambda: {call}, x.device.synchronize
first = timing.once(call, wait)
print(first, timing.seconds(call, wait))
"""


def _timed_apart(call: str, rows: int, device: tk.Device, **settings: str) -> list[float]:
    """The first call and the later ones, in a process of their own."""
    program = _PROGRAM.format(call=call, rows=rows, device=device)
    command, folder = [sys.executable, "-c", program], Path(__file__).parents[1]
    printed = subprocess.check_output(command, cwd=folder, env=os.environ | settings, text=True)
    return [*map(float, printed.split())]


def scaling(device: tk.Device, threads: int) -> Iterator[dict[str, Any]]:
    """On a CPU, each call on 1, 2, 4, ... threads. The other suites check these results."""
    counts = sorted({threads, *(1 << i for i in range(threads.bit_length()))})
    for name, call in _CALLS.items() if device.kind == "cpu" else ():
        seconds = {
            count: _timed_apart(call, 32_771, device, TVMKERN_NUM_THREADS=str(count))[1]
            for count in counts
        }
        print(name, seconds, file=sys.stderr)
        yield {"case": name, "right": True, "by_threads": seconds}
    for name in _FIRST_CALLS:
        with tempfile.TemporaryDirectory() as empty:
            first, _ = _timed_apart(_CALLS[name], 101, device, TVMKERN_CACHE=empty)
        print(name, first, file=sys.stderr)
        yield {"case": name, "right": True, "first_seconds": first}
