"""Despike, smooth, remove the baseline, normalise and integrate spectra, as one kernel."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pybaselines import Baseline
from scipy import ndimage, signal

import tvmkern as tk

Array = NDArray[Any]

SPIKE_SCORE, SPIKE_WINDOW = 6.0, 5
SMOOTHING = {"window_length": 11, "polyorder": 3, "mode": "nearest"}
TINY = 1e-30
"""Stands for the norm of a spectrum of zeros."""
CHECKED = 200
"""How many spectra the peers get, since they take them one at a time."""


class Fit(NamedTuple):
    """The baseline: AsLS with the stiffness `lam`, or the opening if there is a `window`."""

    lam: float = 1e6
    window: int | None = None


def despiked(y: Any) -> Any:
    """The local median replaces both ends of each step whose modified z-score is large."""
    steps = np.diff(y, prepend=y[:1])
    deviation = np.abs(steps - np.median(steps))
    is_steep = 0.6745 * deviation > SPIKE_SCORE * np.median(deviation)
    return np.where(is_steep | np.roll(is_steep, -1), tk.moving_median(y, SPIKE_WINDOW), y)


def smoothed(y: Any) -> Any:
    return tk.savgol_filter(despiked(y), **SMOOTHING)


def baseline(y: Any, lam: float, window: int | None) -> Any:
    return tk.asls_baseline(y, lam=lam) if window is None else tk.opening(y, window)


@tk.kernel
def preprocess(y: Any, low: int, high: int, lam: float, window: int | None) -> tuple[Any, Any]:
    """One spectrum's peaks, scaled to a norm of 1, and their area between two channels."""
    y = smoothed(y)
    peaks = y - baseline(y, lam, window)
    peaks = peaks / np.maximum(np.linalg.norm(peaks), TINY)
    return peaks, np.trapezoid(peaks[low:high])


def with_peers(
    spectra: Array, low: int, high: int, lam: float, window: int | None
) -> tuple[Array, Array]:
    """The same job in NumPy and SciPy, with a loop only where pybaselines needs one."""
    steps = np.diff(spectra, prepend=spectra[:, :1])
    deviation = np.abs(steps - np.median(steps, 1, keepdims=True))
    is_steep = 0.6745 * deviation > SPIKE_SCORE * np.median(deviation, 1, keepdims=True)
    spikes = np.nonzero(is_steep | np.roll(is_steep, -1, 1))
    padded = np.pad(spectra, [(0, 0), (SPIKE_WINDOW // 2,) * 2], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, SPIKE_WINDOW, 1)
    y = spectra.copy()
    y[spikes] = np.nanmedian(windows[spikes], 1)
    y = signal.savgol_filter(y, **SMOOTHING)
    if window is None:
        asls = Baseline().asls
        peaks = y - np.array([asls(row, lam=lam)[0] for row in y])
    else:
        peaks = y - ndimage.grey_opening(y, (1, window | 1), mode="nearest")
    peaks /= np.maximum(np.linalg.norm(peaks, axis=1, keepdims=True), TINY)
    return peaks, np.trapezoid(peaks[:, low:high])


def generate(count: int = 4096, length: int = 1024) -> Array:
    """Four peaks of varying height on a broad hump, with noise and two cosmic rays each."""
    random, place = np.random.default_rng(0), np.linspace(0, 1, length, dtype=np.float32)

    def bump(heights: tuple[float, float], centre: Any, width: float) -> Array:
        height = random.uniform(*heights, (count, 1))
        return (height / (1 + ((place - centre) / width) ** 2)).astype(np.float32)

    spectra = bump((200, 400), random.uniform(0.1, 0.9, (count, 1)), 0.6)
    spectra += sum(bump((20, 120), centre, 0.006) for centre in (0.2, 0.45, 0.52, 0.8))
    spectra += 2 * random.standard_normal((count, length), np.float32)
    spectra[np.arange(count), random.integers(length, size=(2, count))] += 150
    return spectra


def load(path: Path) -> Array:
    """As rows of floats."""
    try:
        with path.open("rb") as file:
            data = np.lib.format.read_array(file)
    except ValueError as error:
        raise ValueError(
            f"{path} is not a whole .npy file of numbers ({error}); to convert a text file, use "
            f"np.save('spectra.npy', np.loadtxt({str(path)!r})), with its delimiter= and skiprows="
        ) from None
    if data.dtype.kind not in "iuf" or not data.ndim or not data.size:
        raise ValueError(f"{path} holds {data.dtype} of shape {data.shape}, not spectra")
    if data.shape[-1] < 3 or data.shape[-1] < 10 < max(data.shape):
        raise ValueError(
            f"{path} has shape {data.shape}, but the spectra must lie along the last axis; "
            "from a table of x and y, save the column of y"
        )
    is_wide = np.result_type(data, np.float32) != np.float32
    spectra = data.reshape(-1, data.shape[-1]).astype(np.float64 if is_wide else np.float32)
    is_whole = np.isfinite(spectra).all(axis=1)
    if not is_whole.any():
        raise ValueError(f"every spectrum in {path} holds NaN or infinity")
    if not is_whole.all():
        print(f"Leaving out {np.count_nonzero(~is_whole)} spectra that hold NaN or infinity.")
    return spectra[is_whole]


def strongest_band(sample: Array, fit: Fit) -> tuple[int, int]:
    """The channels around the highest peak of the mean spectrum."""
    length = sample.shape[1]
    centre = int(with_peers(sample, 0, length, *fit)[0].mean(axis=0).argmax())
    reach = max(length // 80, 1)
    return max(centre - reach, 0), min(centre + reach + 1, length)


def best_for(fit: Fit, dtype: np.dtype[Any]) -> tk.Device:
    """The best device that has the dtypes of this job. AsLS solves in float64."""
    device, best = (
        tk.asarray(np.zeros(1, dtype if fit.window else np.float64)).device,
        tk.devices()[0],
    )
    if device != best and "float64" not in best.dtypes:
        print(f"{best} has no float64; `--device {best}` runs there, with a simpler baseline.")
    elif device != best:
        print(f"`tvmkern info` says why {best} was passed over.")
    return device


def milliseconds(work: Callable[[], object]) -> float:
    """The best of three runs."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def check(found: tuple[Array, ...], wanted: tuple[Array, ...], sample: Array, fit: Fit) -> None:
    """To 1e-4 of each spectrum's magnitude, which its normalisation scales like the peaks."""
    y = np.array([smoothed(row) for row in sample])
    norms = np.linalg.norm(y - baseline(y, *fit), axis=1)
    allowed = 1e-4 * np.abs(sample).max(axis=1)
    peaks, areas = (np.abs(ours - theirs) for ours, theirs in zip(found, wanted, strict=True))
    errors = np.maximum(peaks.max(axis=1), areas / sample.shape[1]) * norms
    if not (errors <= allowed).all():
        sys.exit("quickstart: the results differ from those of NumPy, SciPy and pybaselines")
    print(f"On {len(sample)} of them, the results agree with NumPy, SciPy and pybaselines.")


def plot(
    path: Path, spectra: Array, fit: Fit, band: tuple[int, int], peaks: Array, areas: Array
) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 6.5), layout="constrained")
    before, after = figure.subplots(2, sharex=True)
    for number, row in enumerate(np.unique(np.linspace(0, len(spectra) - 1, 3, dtype=int))):
        style = {"color": f"C{number}", "linewidth": 0.8}
        before.plot(spectra[row], label=f"spectrum {row}", **style)
        before.plot(baseline(smoothed(spectra[row]), *fit), "k--", linewidth=0.8)
        after.plot(peaks[row], label=f"area {areas[row]:.3g}", **style)
    after.axvspan(band[0], band[1] - 1, color="grey", alpha=0.2)
    before.set(title="Before, with each baseline dashed", ylabel="intensity")
    after.set(title="After, with the band shaded", xlabel="channel", ylabel="normalised intensity")
    before.legend()
    after.legend()
    figure.savefig(path, dpi=110)


def run_on(device: tk.Device, spectra: Array, fit: Fit, picture: Path) -> None:
    print(f"Running on {device}: {device.name} ({device.arch})", flush=True)
    count, length = spectra.shape
    if "float64" not in device.dtypes:
        print("It has no float64, which AsLS needs, so this is all float32, with an opening.")
        spectra, fit = spectra.astype(np.float32), Fit(window=fit.window or length // 10 | 1)
    print("Baseline:", f"opening, window {fit.window}" if fit.window else f"AsLS, lam {fit.lam:g}")
    chosen = np.unique(np.linspace(0, count - 1, CHECKED, dtype=int))
    sample = spectra[chosen]
    band = strongest_band(sample, fit)
    ours = partial(preprocess, spectra, *band, *fit, device=device)
    theirs = partial(with_peers, sample, *band, *fit)

    peaks, areas = ours()
    print(f"Channels {band[0]} to {band[1] - 1}: areas from {areas.min():.3g} to {areas.max():.3g}")
    check((peaks[chosen], areas[chosen]), theirs(), sample, fit)
    our_time, their_time = milliseconds(ours), milliseconds(theirs) * count / len(sample)
    print(f"tvmkern {our_time:10.2f} ms, from and to NumPy")
    print(f"peers   {their_time:10.2f} ms at their rate, {their_time / our_time:.3g} times as long")
    plot(picture, spectra, fit, band, peaks, areas)
    print(f"Saved {picture}")


def run(options: argparse.Namespace) -> None:
    if not 0 < options.lam < np.inf or (options.window is not None and options.window < 1):
        raise ValueError("--lam and --window must be finite and above 0")
    spectra = load(options.spectra) if options.spectra else generate()
    fit, is_open = Fit(options.lam, options.window), options.device == "auto"
    print(f"{len(spectra)} spectra of {spectra.shape[1]} {spectra.dtype} channels")
    try:
        named = None if is_open else tk.asarray(np.zeros(1, np.float32), options.device).device
        run_on(named or best_for(fit, spectra.dtype), spectra, fit, options.plot)
    except (tk.DeviceError, tk.KernelNotBuiltError, MemoryError) as error:
        if not is_open:
            raise
        print(f"That failed, so the CPU takes over: {error}")
        run_on(tk.asarray([0], "cpu").device, spectra, fit, options.plot)


def main() -> None:
    parser = argparse.ArgumentParser(prog="quickstart", description=__doc__)
    parser.add_argument(
        "spectra",
        nargs="?",
        type=Path,
        metavar="SPECTRA.npy",
        help="of any rank, with the spectrum last; by default, generated",
    )
    parser.add_argument("--lam", type=float, default=1e6, help="AsLS's stiffness; by default 1e6")
    parser.add_argument("--window", type=int, help="take an opening this wide in place of AsLS")
    parser.add_argument("--device", default="auto", help="by default, the best")
    parser.add_argument("--plot", type=Path, default="quickstart.png", metavar="OUT.png")
    try:
        run(parser.parse_args())
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        sys.exit(f"quickstart: {error}")


if __name__ == "__main__":
    main()
