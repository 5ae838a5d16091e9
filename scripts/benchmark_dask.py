"""Baseline-correct an on-disk array four times as large as the Dask workers' total memory limit."""

from __future__ import annotations

import argparse
import math
import os
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from dask.utils import format_bytes, parse_bytes
from distributed import Client, LocalCluster
from pybaselines import Baseline

import tvmkern as tk

CHANNELS, SPECTRA_PER_CHUNK, WINDOW = 1024, 4096, 101
TIMES_THE_LIMIT, SAMPLES = 4, 32
# Nothing may spill to disk, so the run completes only if the chunks stream through the workers.
NO_SPILLING = {"distributed.worker.memory.target": False, "distributed.worker.memory.spill": False}


def spectra(nbytes: int) -> da.Array:
    """A narrow peak on a broad hump, with noise."""
    count = math.ceil(nbytes / (4 * CHANNELS * SPECTRA_PER_CHUNK)) * SPECTRA_PER_CHUNK
    place = np.linspace(0, 1, CHANNELS, dtype=np.float32)
    shape = 300 / (1 + ((place - 0.4) / 0.4) ** 2) + 80 / (1 + ((place - 0.7) / 0.004) ** 2)
    random = da.random.default_rng(0)
    return shape + 4 * random.random((count, CHANNELS), np.float32, chunks=(SPECTRA_PER_CHUNK, -1))


def peak_memory() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def worst_error(raw: Path, corrected: Path) -> float:
    """Against pybaselines, as a share of the spectrum's range."""
    before, after = da.from_npy_stack(raw), da.from_npy_stack(corrected)
    rows = np.linspace(0, len(before) - 1, SAMPLES, dtype=int)
    pairs = dask.compute(*((before[row], after[row]) for row in rows), scheduler="sync")
    return max(
        float(np.abs(x - Baseline().mor(x, half_window=WINDOW // 2)[0] - found).max() / np.ptp(x))
        for x, found in pairs
    )


@contextmanager
def workers(options: argparse.Namespace) -> Iterator[Client]:
    with (
        dask.config.set(NO_SPILLING),
        LocalCluster(
            n_workers=options.workers,
            threads_per_worker=1,
            memory_limit=options.memory,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def run(options: argparse.Namespace, folder: Path) -> None:
    raw, corrected, limit = folder / "raw", folder / "corrected", options.workers * options.memory
    with workers(options):  # their own, so that generating and compiling count towards no figure
        da.to_npy_stack(raw, spectra(TIMES_THE_LIMIT * limit))
        x = da.from_npy_stack(raw, mmap_mode=None)
        tk.mor_baseline(x.blocks[0], WINDOW, device=options.device)[0].compute()
    print(f"array         {x.shape} {x.dtype}, {format_bytes(x.nbytes)} in {x.npartitions} files")
    print(f"memory limit  {format_bytes(limit)} in all, 1/{x.nbytes / limit:.1f} of the array")

    with workers(options) as client:
        processes, start = client.run(os.getpid), time.perf_counter()
        da.to_npy_stack(corrected, x - tk.mor_baseline(x, WINDOW, device=options.device))
        seconds = time.perf_counter() - start
        if client.run(os.getpid) != processes:
            sys.exit("benchmark_dask: a worker was restarted during the run")
        peaks = client.run(peak_memory).values()
    rate = f"{len(x) / seconds:,.0f} spectra a second"
    print(f"time          {seconds:.1f} s to read, correct and write; {rate}")
    print(f"worker peaks  {', '.join(map(format_bytes, peaks))}")

    error = worst_error(raw, corrected)
    print(f"largest error {error:.1e} of the range, in {SAMPLES} spectra, against pybaselines' mor")
    if not error <= 1e-5:
        sys.exit("benchmark_dask: the result differs from pybaselines'")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmark_dask", description=__doc__)
    parser.add_argument("--workers", type=int, default=2, help="processes of one thread each")
    parser.add_argument("--memory", type=parse_bytes, default="512MiB", help="each worker's limit")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--folder", type=Path, help="where to keep the input and output meanwhile")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        run(options, Path(folder))


if __name__ == "__main__":
    main()
