"""Remove the baseline from a batch of spectra and find each one's peak, on the best device."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import ndimage

import tvmkern as tk

Array = NDArray[Any]


def generate(count: int = 4096, length: int = 2048) -> Array:
    """Four narrow peaks each, on a broad hump, with noise."""
    random, place = np.random.default_rng(0), np.linspace(0, 1, length, dtype=np.float32)

    def bump(heights: tuple[float, float], width: float) -> Array:
        height = random.uniform(*heights, (count, 1)).astype(np.float32)
        centre = random.uniform(0.1, 0.9, (count, 1)).astype(np.float32)
        return height / (1 + ((place - centre) / width) ** 2)

    noise = random.standard_normal((count, length), np.float32)
    return bump((200, 400), 0.4) + sum(bump((30, 120), 0.003) for _ in range(4)) + noise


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
    if data.shape[-1] < 10 < max(data.shape):
        raise ValueError(
            f"{path} has shape {data.shape}, but the spectra must lie along the last axis; "
            "from a table of x and y, save the column of y"
        )
    return data.reshape(-1, data.shape[-1]).astype(np.result_type(data, np.float32))


def with_tvmkern(spectra: tk.Array, window: int) -> tuple[tk.Array, tk.Array]:
    corrected = tk.white_tophat(spectra, window)  # each spectrum minus its opening
    peaks = tk.argmax(corrected, axis=-1)
    spectra.device.synchronize()
    return corrected, peaks


def with_scipy(spectra: Array, window: int) -> tuple[Array, Array, Array]:
    baselines = ndimage.grey_opening(spectra, size=(1, window), mode="nearest")
    corrected = spectra - baselines
    return baselines, corrected, corrected.argmax(axis=-1)


def milliseconds(work: Callable[[], object]) -> float:
    """The best of three runs."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def plot(path: Path, spectra: Array, baselines: Array, corrected: Array, peaks: Array) -> None:
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    before, after = figure.subplots(2, sharex=True)
    for number, row in enumerate(np.unique(np.linspace(0, len(spectra) - 1, 3, dtype=int))):
        colour = f"C{number}"
        before.plot(spectra[row], colour, linewidth=0.8, label=f"spectrum {row}")
        before.plot(baselines[row], "k--", linewidth=0.8)
        after.plot(corrected[row], colour, linewidth=0.8)
        after.plot(peaks[row], corrected[row, peaks[row]], f"{colour}o", fillstyle="none")
    before.set(title="Before, with each baseline dashed", ylabel="intensity")
    after.set(title="After, with each peak circled", xlabel="channel", ylabel="intensity")
    before.legend()
    figure.savefig(path, dpi=110)


def first_run(spectra: Array, window: int, where: str) -> tuple[tk.Array, tuple[tk.Array, ...]]:
    """The spectra on the device; and their baselines, the corrected spectra and the peaks."""
    resident = tk.asarray(spectra, where)
    device, best = resident.device, tk.devices()[0]
    print(f"Running on {device}: {device.name} ({device.arch})", flush=True)
    if where == "auto" and device != best:
        print(f"`tvmkern info` says why {best} was passed over.")
    return resident, (tk.opening(resident, window), *with_tvmkern(resident, window))


def run(options: argparse.Namespace) -> None:
    spectra = load(options.spectra) if options.spectra else generate()
    count, length = spectra.shape
    window = (length // 10 if options.window is None else options.window) | 1
    print(f"{count} spectra of {length} {spectra.dtype} channels, window {window}")
    try:
        resident, results = first_run(spectra, window, options.device)
    except (tk.DeviceError, tk.KernelNotBuiltError, MemoryError) as error:
        if options.device != "auto":
            raise
        print(f"That failed, so the CPU takes over: {error}")
        resident, results = first_run(spectra, window, "cpu")
    found = [each.numpy() for each in results]
    expected = with_scipy(spectra, window)
    for name, ours, theirs in zip(("openings", "spectra", "peaks"), found, expected, strict=True):
        if not np.array_equal(ours, theirs):
            sys.exit(f"quickstart: the {name} differ from SciPy's")
    print("Openings, corrected spectra and peaks equal SciPy's exactly.")

    our_time = milliseconds(lambda: with_tvmkern(resident, window))
    their_time = milliseconds(lambda: with_scipy(spectra, window))
    print(f"tvmkern {our_time:10.3f} ms, with the data on the device")
    print(f"SciPy   {their_time:10.3f} ms, {their_time / our_time:.3g} times as long")
    plot(options.plot, spectra, *found)
    print(f"Saved {options.plot}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="quickstart", description=__doc__)
    parser.add_argument(
        "spectra",
        nargs="?",
        type=Path,
        metavar="SPECTRA.npy",
        help="of any rank, with the spectrum last; by default, generated",
    )
    parser.add_argument("--window", type=int, help="by default, a tenth of a spectrum")
    parser.add_argument("--device", default="auto", help="by default, the best")
    parser.add_argument("--plot", type=Path, default="quickstart.png", metavar="OUT.png")
    try:
        run(parser.parse_args())
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        sys.exit(f"quickstart: {error}")


if __name__ == "__main__":
    main()
