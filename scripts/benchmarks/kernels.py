"""Users' kernels against each peer, along the last and the first axis, with the results checked."""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tvmkern as tk

from . import baselines, programs, timing
from .programs import HIGH, KERNELS, LENGTH, LOW, TAKE_SHIFT, WINDOW

_CHECKED = 64
"""How many spectra, from all over the batch, are compared with the plain function."""


def measure(
    device: tk.Device, nbytes: int, only: str, with_peers: bool
) -> Iterator[dict[str, Any]]:
    peers = importlib.import_module(
        f".{'host' if device.kind == 'cpu' else 'gpu'}_programs", __package__
    )
    count = nbytes // 4 // LENGTH | 1
    flat = np.random.default_rng(0).random(count * LENGTH, np.float32)
    shift = np.linspace(100, 3200, LENGTH, dtype=np.float32)
    place = np.asarray if device.kind == "cpu" else partial(tk.asarray, device=device)
    resident, library = place(flat), peers.Peers(flat, shift)

    def wait() -> None:
        device.synchronize()
        library.wait()

    copy = 2 * flat.nbytes / timing.seconds(library.copy, wait)
    for axis, shape in ((1, (count, LENGTH)), (0, (LENGTH, count))):
        chosen = np.linspace(0, count - 1, _CHECKED).astype(int)
        lines = np.moveaxis(flat.reshape(shape), axis, 1)[chosen].astype(np.float64)
        for name in filter(re.compile(only).search, (*KERNELS, "white_tophat")):
            ours = programs.ours(name, resident.reshape(shape), place(shift), axis)
            is_right = partial(_is_right, _plainly(name, lines, shift), chosen, axis)
            result = tk.asarray(ours(), "cpu").numpy()
            calls = library.calls(name, shape, axis) if with_peers else {}
            calls = {
                x: call for x, call in calls.items() if is_right(partial(library.take, call()))
            }
            seconds, *theirs = timing.in_turns([ours, *calls.values()], wait)
            read = flat.nbytes * ((HIGH - LOW) / LENGTH if name == "band" else 1)
            row = {
                "case": name,
                "axis": "last" if axis else "first",
                "right": is_right(result.take),
                "bytes": flat.nbytes,
                "seconds": seconds,
                "share": (read + result.nbytes) / seconds / copy,
                "copy": copy,
                "peers": dict(zip(calls, theirs, strict=True)),
                "versions": library.versions,
            }
            versus = "  ".join(f"{x / seconds:.2f}x {peer}" for peer, x in row["peers"].items())
            wrong = "" if row["right"] else "WRONG"
            print(f"{name:20}{row['axis']:6}{row['share']:5.0%}  {versus}", wrong, file=sys.stderr)
            yield row
    if not only:
        yield from baselines.measure(device)


def _plainly(name: str, lines: Any, shift: Any) -> Any:
    """In float64, without tvmkern's kernels."""
    if name in ("peak", "white_tophat"):
        from scipy.ndimage import white_tophat

        peaks = white_tophat(lines.astype(np.float32), (1, WINDOW), mode="nearest")
        return peaks.argmax(1) if name == "peak" else peaks
    more = [shift.astype(np.float64)] * (name in TAKE_SHIFT)
    return np.array([KERNELS[name].__wrapped__(line, *more) for line in lines])


def _is_right(wanted: Any, chosen: Any, axis: int, take: Any) -> bool:
    found = take(chosen, 1 - axis if wanted.ndim > 1 else 0)
    found = found if axis else found.T
    return bool(np.allclose(found, wanted, 1e-5, 1e-5 * np.abs(wanted).max()))
