"""Fitted baselines, order statistics, filters, and the quickstart's whole job, against their peers.

Each case's reference runs on the host. The other peers are in `host_job.py` and `gpu_job.py`.
"""

from __future__ import annotations

import importlib
import math
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import astropy
import numpy as np
import pybaselines
import quickstart
import scipy
from astropy.stats import sigma_clipped_stats
from scipy import ndimage, signal

import tvmkern as tk

from . import baselines, tasks, timing
from .cases import odd, parts
from .programs import LENGTH

Function = Callable[[Any], Any]

_SPECTRA, _BAND, _SNIP_WINDOW = 100_001, (480, 530), 81
_LONG_ROW = 20_011
_PERCENTILES = (1.0, 99.0)
_SUBSETS = {"spectra": 301, "rows": 65, "rows of each frame": 17}
"""How many of each are checked, and given to a peer that loops."""
_PEER_TOLERANCE = 1e-3
_SLOW_SECONDS = 0.5
"""A call that takes longer is timed once."""


@dataclass
class Case:
    name: str
    data: Callable[[], Any]
    ours: Callable[..., Any]
    reference: Function
    """It gets a subset of the data."""
    peers: dict[str, Function] = field(default_factory=dict)
    """They get the device's data: all of it, unless `peer_share` is less."""
    looped: str = ""
    """The reference's name, if it is timed as a peer too."""
    cut: str | None = "rows"
    """What the subset is made of; None if it is the whole."""
    tolerance: float = 1e-5
    """Of the reference's largest magnitude."""
    peer_share: float = 1.0
    with_transfers: bool = False
    view: Function = lambda x: x
    """The part of the data that is read."""


def measure(
    device: tk.Device, nbytes: int, scale: float, only: str, with_peers: bool
) -> Iterator[dict[str, Any]]:
    def cases(size: int, library: Any) -> Iterator[Case]:
        yield from _of_spectra(int(_SPECTRA * scale) | 1)
        yield from _of_arrays(size, library)

    yield from race_all(device, int(nbytes * scale), only, with_peers, cases)


def race_all(
    device: tk.Device,
    nbytes: int,
    only: str,
    with_peers: bool,
    cases: Callable[[int, Any], Iterator[Case]],
) -> Iterator[dict[str, Any]]:
    """`cases` is given how many float32 values to use, and the device's peers."""
    kind = "host" if device.kind == "cpu" else "gpu"
    library = importlib.import_module(f".{kind}_job", __package__).Peers()
    versions = {x.__name__: x.__version__ for x in (np, scipy, pybaselines, astropy)}

    def wait() -> None:
        device.synchronize()
        library.wait()

    size = nbytes // 4
    copy = 8 * size / timing.seconds(library.copier(np.ones(size, np.float32)), wait)
    for case in cases(size, library):
        if not re.search(only, case.name) or (case.with_transfers and kind == "host"):
            continue
        row = _race(case, device, library if with_peers else None, wait)
        row |= {"share": row["moved"] / row["seconds"] / copy, "copy": copy}
        versus = (f"{x / row['seconds']:.2f}x {peer}" for peer, x in row["peers"].items())
        line = f"{case.name:56}{row['seconds'] * 1e3:10.2f} ms {row['extra_bytes'] >> 20:5} MiB"
        print(line, *versus, "" if row["right"] else "WRONG", sep="  ", file=sys.stderr)
        yield row | {"versions": versions | library.versions}


def _of_spectra(count: int) -> Iterator[Case]:
    if (scan := baselines.measured()) is None:
        return
    data = cache(partial(baselines.tiled, scan[:, :LENGTH], count))

    def fit(method: str, ours: Function, **options: Any) -> Case:
        def loop(spectra: Any) -> Any:
            function = getattr(pybaselines.Baseline(), method)
            return np.array([function(y, **options)[0] for y in spectra.astype(np.float64)])

        name = f"{method}_baseline" + f", window {_SNIP_WINDOW}" * (method == "snip")
        return Case(name, data, ours, loop, looped="pybaselines", cut="spectra")

    for method in ("asls", "arpls", "airpls", "modpoly"):
        yield fit(method, getattr(tk, f"{method}_baseline"))
    snip = partial(tk.snip_baseline, window=_SNIP_WINDOW)
    yield fit("snip", snip, max_half_window=_SNIP_WINDOW // 2)

    options = {"low": _BAND[0], "high": _BAND[1], **quickstart.Fit()._asdict()}
    for with_transfers in (False, True):
        yield Case(
            "the whole job" + ", with transfers" * with_transfers,
            data,
            partial(quickstart.preprocess, **options),
            partial(quickstart.with_peers, **options),
            looped="NumPy, SciPy and pybaselines",
            cut="spectra",
            tolerance=1e-3,
            with_transfers=with_transfers,
        )


def _of_arrays(size: int, library: Any) -> Iterator[Case]:
    @cache
    def noise() -> Any:
        """A camera's counts, of which one in a hundred is an outlier."""
        random = np.random.default_rng(0)
        values = random.standard_normal(size, np.float32) * 100 + 1000
        values[random.integers(size, size=size // 100)] += 3000
        return values

    def shaped(*shape: int) -> Callable[[], Any]:
        return lambda: noise()[: math.prod(shape)].reshape(shape)

    def frames(count: int) -> Callable[[], Any]:
        side = odd(math.isqrt(size // count))
        return shaped(count, side, side)

    rows, in_frames = shaped(odd(size // LENGTH), LENGTH), "rows of each frame"
    ours, numpys = (partial(x.median, axis=1) for x in (tk, np))
    yield Case("median along rows", rows, ours, numpys, library.median(1))
    for count in (40, 64):
        ours, numpys = (partial(x.median, axis=0) for x in (tk, np))
        name = f"median of {count} frames"
        yield Case(name, frames(count), ours, numpys, library.median(0), cut=in_frames)

    ours, numpys = (partial(x.percentile, q=_PERCENTILES) for x in (tk, np))
    for dtype in ("uint16", "float32"):
        peers = library.percentiles(_PERCENTILES)
        data = partial(lambda dtype: rows().astype(dtype, copy=False), dtype)
        yield Case(f"two percentiles of all, {dtype}", data, ours, numpys, peers, cut=None)

    for window in (5, 31, 301):
        yield Case(
            f"moving_median, window {window}",
            rows,
            partial(tk.moving_median, window=window),
            partial(_moving_median, window=window),
            library.moving_median(window),
            peer_share=library.moving_median_share(window),
        )

    ours, astropys = (partial(f, axis=0) for f in (tk.sigma_clipped_stats, sigma_clipped_stats))
    name = "sigma_clipped_stats of 40 frames"
    yield Case(name, frames(40), ours, astropys, looped="astropy", cut=in_frames)

    for taps in (11, 51):
        weights = signal.savgol_coeffs(taps, 3)
        name, peers = f"correlate1d, {taps} taps", library.correlate(weights)
        ours, scipys = (partial(x.correlate1d, weights=weights) for x in (tk, ndimage))
        yield Case(name, rows, ours, scipys, peers)
        long_rows = shaped(odd(size // _LONG_ROW), _LONG_ROW)
        yield Case(f"{name}, long rows", long_rows, ours, scipys, peers)
        ours, scipys = (partial(f, axis=0) for f in (ours, scipys))
        peers = library.correlate_frames(weights)
        yield Case(f"{name}, first axis", frames(LENGTH), ours, scipys, peers, cut=in_frames)


def _moving_median(x: Any, window: int) -> Any:
    starts = range(-(window // 2), x.shape[1] - window // 2)
    return np.stack([np.median(x[:, max(i, 0) : i + window], 1) for i in starts], 1)


def _race(case: Case, device: tk.Device, library: Any, wait: Callable[[], None]) -> dict[str, Any]:
    x = case.data()
    axis = x.ndim - 2
    lines = x.shape[axis]
    chosen = _chosen(case, lines)
    sample = x.take(chosen, axis) if case.cut else x
    wanted = parts(case.reference(sample))

    if case.with_transfers:
        ours = partial(case.ours, x, device=device)
    else:
        ours = partial(case.ours, x if device.kind == "cpu" else tk.asarray(x, device))
    found = [_on_host(each) for each in parts(ours())]
    right = _agree(found, chosen if case.cut else None, wanted, case.tolerance)
    output = sum(each.nbytes for each in found)
    del found
    peak = tasks.host_peak(ours) if device.kind == "cpu" else tasks.device_peak(device, ours)

    calls, factors, subsets = {}, {}, {}
    if library and case.looped:
        calls[case.looped] = partial(case.reference, sample)
        factors[case.looped], subsets[case.looped] = lines / len(chosen), len(chosen)
    if library and case.peers:
        taken = odd(math.ceil(lines * case.peer_share)) if case.peer_share < 1 else lines
        placed, reached = library.place(x[:taken] if taken < lines else x), chosen < taken
        places = chosen[reached] if case.cut else None
        theirs = _lines(wanted[0], np.flatnonzero(reached)) if case.cut else wanted[0]
        for peer, function in case.peers.items():
            try:
                result = library.on_host(function(placed))
            except Exception as error:  # such as a dtype that the library lacks
                print(f"{peer} is left out: {error!r:.120}", file=sys.stderr)
                continue
            if not _agree([result], places, [_inner(theirs, result)], _PEER_TOLERANCE):
                print(f"{peer} is left out, since its result differs", file=sys.stderr)
                continue
            calls[peer], factors[peer] = partial(function, placed), lines / taken
            if taken < lines:
                subsets[peer] = taken

    seconds, *times = _timed([ours, *calls.values()], wait)
    return {
        "case": case.name,
        "shape": case.view(x).shape,
        "right": right,
        "seconds": seconds,
        "peers": {peer: each * factors[peer] for peer, each in zip(calls, times, strict=True)},
        "subsets": {peer: f"{count:,} {case.cut}" for peer, count in subsets.items()},
        "bytes": x.nbytes,
        "moved": case.view(x).nbytes + output,
        "extra_bytes": max(peak - output - x.nbytes * case.with_transfers, 0),
    }


def _chosen(case: Case, lines: int) -> Any:
    """The first and the last line, and others at random."""
    others = np.random.default_rng(0).permutation(np.arange(1, lines - 1))
    return np.sort([0, lines - 1, *others[: _SUBSETS.get(case.cut or "", 2) - 2]])


def _on_host(x: Any) -> Any:
    return x.numpy() if isinstance(x, tk.Array) else x


def _inner(wanted: Any, found: Any) -> Any:
    """Without the ends of each line, for a peer that gives only the windows that fit."""
    if wanted.ndim < 2:
        return wanted
    margin = (wanted.shape[-1] - found.shape[-1]) // 2
    return wanted[..., margin : wanted.shape[-1] - margin]


def _lines(result: Any, chosen: Any) -> Any:
    """Of a stack of frames, those rows of each."""
    return result[:, chosen] if result.ndim == 3 else result[chosen]


def _agree(found: list[Any], chosen: Any, wanted: list[Any], tolerance: float) -> bool:
    return all(
        _is_close(a if chosen is None else _lines(a, chosen), b, tolerance)
        for a, b in zip(found, wanted, strict=True)
    )


def _is_close(found: Any, wanted: Any, tolerance: float) -> bool:
    return found.shape == wanted.shape and bool(
        np.allclose(found, wanted, 0, tolerance * np.abs(wanted).max())
    )


def _timed(calls: list[timing.Call], wait: Callable[[], None]) -> list[float]:
    """Each has run before."""
    times = [timing.once(call, wait) for call in calls]
    quick = [i for i, each in enumerate(times) if each < _SLOW_SECONDS]
    if quick:
        for i, each in zip(quick, timing.in_turns([calls[i] for i in quick], wait), strict=True):
            times[i] = each
    return times
