#!/usr/bin/env python3
"""Measure tvmkern against its fastest peers, through the public functions with default arguments.

Writes JSON; `--report` turns such files into the tables and chart of docs/.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from benchmarks import cases, race

import tvmkern as tk

SIZES = {
    "cpu": {"large": 1 << 26, "cache": 1 << 18, "tiny": 1 << 9},
    "gpu": {"large": 1 << 30, "cache": 1 << 23, "tiny": 1 << 9},
}
OWN_PAGES = ("kernels", "whole-job", "layouts", "scaling")


def _arena(device: tk.Device, threads: int) -> Any:
    if device.kind == "cpu":
        from benchmarks.host import Host

        return Host(threads)
    from benchmarks.gpu import Gpu

    return Gpu(device)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--threads",
        type=int,
        default=len(os.sched_getaffinity(0)),
        help="for tvmkern and its peers",
    )
    parser.add_argument(
        "--size",
        action="append",
        choices=[*SIZES["cpu"], "tasks", *OWN_PAGES],
        help='"tasks" is openings, memory and start-up; "kernels" is those that users write; '
        '"whole-job" is fits, medians, filters and the quickstart; "layouts" is odd sizes, views '
        'and host input; "scaling" is threads and the first call; by default the first four',
    )
    parser.add_argument(
        "--scale",
        type=float,
        default=1.0,
        help='the share of its data that "whole-job" or "layouts" takes',
    )
    parser.add_argument("--dtype", action="append", help="by default float32 and uint8")
    parser.add_argument("--only", default="", metavar="REGEX", help="cases whose names match")
    parser.add_argument(
        "--powers-of-two", action="store_true", help="in place of the first three's odd sizes"
    )
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.json")
    parser.add_argument("--report", nargs="+", type=Path, metavar="FILE.json")
    options = parser.parse_args()
    if options.report:
        from benchmarks import report

        report.write([json.loads(path.read_text()) for path in options.report])
        return 0

    os.environ["TVMKERN_NUM_THREADS"] = str(options.threads)
    device = tk.asarray([0], options.device).device
    wanted = options.size or [*SIZES["cpu"], "tasks"]
    arena = None if set(wanted) <= set(OWN_PAGES) else _arena(device, options.threads)
    chosen = [
        c
        for c in cases.cases(options.dtype or ["float32", "uint8"], all_round=options.powers_of_two)
        if re.search(options.only, c.name)
    ]
    sizes = SIZES["cpu" if device.kind == "cpu" else "gpu"]
    results = {
        "device": device.kind,
        "name": device.name,
        "arch": device.arch,
        "threads": options.threads,
        "peers": arena and arena.versions,
    }
    shown = re.sub(r" (-o|--output) \S+", "", " ".join(sys.argv[1:]))
    results["command"], right = f"scripts/benchmark.py {shown}".strip(), True
    for size in wanted:
        print(f"-- {size}", file=sys.stderr)
        if size == "tasks":
            from benchmarks import tasks

            rows = tasks.measure(arena, device)
        elif size == "kernels":
            from benchmarks import kernels

            rows = kernels.measure(device, sizes["large"], options.only, not options.no_peers)
        elif size == "scaling":
            from benchmarks import layouts

            rows = layouts.scaling(device, options.threads)
        elif size in ("whole-job", "layouts"):
            from benchmarks import layouts, whole_job

            rows = (layouts if size == "layouts" else whole_job).measure(
                device, sizes["large"], options.scale, options.only, not options.no_peers
            )
        else:
            rows = race.race(arena, chosen, sizes[size], not options.no_peers)
        for row in rows:
            results.setdefault(size, []).append(row)
            right &= row["right"]
            if options.output:  # so that an interrupted run keeps its rows
                options.output.write_text(json.dumps(results))
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
