"""The baselines on measured spectra, against a loop of pybaselines."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pybaselines import Baseline

import tvmkern as tk

from . import timing

Row = dict[str, Any]
_SPECTRA, SUBSET, _WINDOW = 100_000, 200, 101


def versus(name: str, seconds: float, peer: str, peer_seconds: float, right: bool) -> Row:
    return {
        "case": name,
        "right": bool(right),
        "seconds": seconds,
        "peer": peer,
        "peer_seconds": peer_seconds,
    }


def loop(method: str, spectra: Any, window: int) -> tuple[Any, float]:
    """pybaselines' results for some spectra, and its seconds for each."""
    fit = getattr(Baseline(), method)
    fit(spectra[0], half_window=window // 2)
    start = time.perf_counter()
    found = [fit(row, half_window=window // 2)[0] for row in spectra]
    return np.array(found), (time.perf_counter() - start) / len(spectra)


def measured() -> Any:
    """The Raman line scan, or None."""
    if not (folder := os.environ.get("TVMKERN_TEST_DATA")):
        print(
            "no baselines: TVMKERN_TEST_DATA does not name raman_linescan.npy's folder",
            file=sys.stderr,
        )
        return None
    return np.load(Path(folder, "raman_linescan.npy"))


def tiled(scan: Any, count: int) -> Any:
    """That many spectra, each with noise of its own."""
    x = np.random.default_rng(0).standard_normal((count, scan.shape[1]), np.float32)
    x *= 0.01 * scan.std()
    x += np.resize(scan, x.shape)
    return x


def measure(device: tk.Device) -> Iterator[Row]:
    if (scan := measured()) is None:
        return
    x = tiled(scan, _SPECTRA)
    resident = x if device.kind == "cpu" else tk.asarray(x, device)
    for method in ("mor", "imor", "rolling_ball"):
        function = getattr(tk, f"{method}_baseline")
        wanted, each = loop(method, x[:SUBSET].astype(np.float64), _WINDOW)
        found = tk.asarray(function(resident, _WINDOW)[:SUBSET], "cpu").numpy()
        right = np.allclose(found, wanted, 0, 1e-5 * float(np.ptp(x[:SUBSET])))
        calls = {"": partial(function, resident, _WINDOW)}
        if device.kind != "cpu":
            calls[", with transfers"] = partial(function, x, _WINDOW, device=device)
        for detail, call in calls.items():
            name = f"{method}_baseline, {_SPECTRA:,} Raman spectra{detail}"
            seconds = timing.once(call, device.synchronize)
            seconds = seconds if seconds > 5 else timing.seconds(call, device.synchronize)
            yield versus(name, seconds, "pybaselines", each * _SPECTRA, right)
