"""The result files of scripts/benchmark.py as docs/benchmarks/*.md and a chart."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from . import chart
from .cases import FAMILIES

_FOLDER = Path(__file__).parents[2] / "docs" / "benchmarks"
Run = dict[str, Any]


def write(runs: Sequence[Run]) -> None:
    _FOLDER.mkdir(exist_ok=True)
    if timed := [run for run in runs if "kernels" in run]:
        (_FOLDER / "kernels.md").write_text("\n\n".join(_kernels(timed)) + "\n")
    if timed := [run for run in runs if "whole-job" in run]:
        (_FOLDER / "whole-job.md").write_text("\n\n".join(_whole_job(timed)) + "\n")
    if any("layouts" in run for run in runs):
        (_FOLDER / "layouts.md").write_text("\n\n".join(_layouts(runs)) + "\n")
    runs = [run for run in runs if "large" in run]
    cuda = next((run for run in runs if run["device"] == "cuda"), None)
    for run in runs:
        page = (
            _against_cuda(run, cuda)
            if run["device"] != "cpu" and cuda and run is not cuda
            else _against_peers(run)
        )
        name = f"cpu-{run['threads']}" if run["device"] == "cpu" else run["device"]
        (_FOLDER / f"{name}.md").write_text("\n\n".join([*_heading(run), *page]) + "\n")
    chart.draw(_FOLDER)


def _title(run: Run) -> str:
    threads = f"{run['threads']} thread{'s' * (run['threads'] > 1)}"
    return f"{run['name']}, {threads if run['device'] == 'cpu' else run['device']}"


def _heading(run: Run) -> list[str]:
    versions = ", ".join(f"{name} {version}" for name, version in run["peers"].items())
    return [
        f"# {_title(run)}",
        f"Measured by `{run['command']}` on {run['arch']}, with {versions}. "
        "[The method](../performance.md#method) explains the columns.",
    ]


def _time(seconds: float) -> str:
    scale, unit = next(((s, u) for s, u in ((1, "s"), (1e-3, "ms")) if seconds >= s), (1e-6, "µs"))
    value = seconds / scale
    return f"{value:.{(value < 10) + (value < 100)}f} {unit}"


def _bytes(count: int) -> str:
    scale, unit = next(
        ((s, u) for s, u in ((30, "GiB"), (20, "MiB"), (10, "KiB")) if count >> s), (0, "B")
    )
    return f"{float(f'{count / (1 << scale):.3g}'):g} {unit}"  # 1,020 KiB has no exponent


def _shape(row: Run) -> str:
    return " × ".join(f"{length:,}" for length in row["shape"][:4]) + " …" * (len(row["shape"]) > 4)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _speed_up(row: Run) -> float:
    return float(row["peer_seconds"] / row["seconds"])


def _race(row: Run) -> list[str]:
    ratio = f"{_speed_up(row):,.{2 if _speed_up(row) < 100 else 0}f}×"
    name = row["case"] + ("" if row["right"] else " (WRONG RESULT)")
    return [
        name,
        _time(row["seconds"]),
        f"{_time(row['peer_seconds'])} {row['peer']}",
        f"**{ratio}**" if _speed_up(row) < 0.95 else ratio,
    ]


def _against_peers(run: Run) -> list[str]:
    header, page = ["case", "tvmkern", "fastest peer", "speed-up"], []
    for size in (size for size in ("large", "cache", "tiny") if size in run):
        rows = [row for row in run[size] if row["peer"]]
        ratios = [_speed_up(row) for row in rows]
        page += [
            f"## {_bytes(rows[0]['bytes'])}",
            f"Geometric mean {statistics.geometric_mean(ratios):.2f}×. "
            f"{sum(r < 0.95 for r in ratios)} of {len(rows)} rows, in bold, "
            f"are below 0.95×. A copy moves {rows[0]['copy'] / 1e9:,.1f} GB/s.",
            _table(
                [*header, "of copy", "shape"],
                ([*_race(row), f"{row['share']:.0%}", _shape(row)] for row in rows),
            ),
        ]
    if tasks := run.get("tasks"):
        tenfold = {row["case"]: row for row in tasks if "tenfold" in row}
        extra = {row["case"]: row for row in tasks if "extra_bytes" in row}
        sizes = [_bytes(next(iter(rows.values()))["bytes"]) for rows in (extra, tenfold)]
        jobs = [_race(row) for row in tasks if "peer" in row]
        page += ["## Whole jobs", _table(header, jobs)] if jobs else []
        page += [
            "## Memory and scaling",
            _table(
                [
                    "float32 call",
                    f"extra memory on {sizes[0]}",
                    "transposed",
                    f"time for 10 × {sizes[1]}",
                ],
                (
                    [
                        name,
                        *(
                            _bytes(extra[name + detail]["extra_bytes"])
                            for detail in ("", ", transposed")
                        ),
                        f"{row['tenfold']:.1f}×",
                    ]
                    for name, row in tenfold.items()
                ),
            ),
        ]
    return page


def _against_cuda(run: Run, cuda: Run) -> list[str]:
    theirs = {row["case"]: row["seconds"] for row in cuda["large"]}
    rows = [(row, theirs[row["case"]] / row["seconds"]) for row in run["large"]]
    by_family = {
        family: [speed for row, speed in rows if row["family"] == family] for family in FAMILIES
    }
    return [
        f"## {_bytes(run['large'][0]['bytes'])}, as a share of tvmkern's speed on CUDA",
        _table(
            ["family", "geometric mean", "slowest row"],
            (
                [name, f"{statistics.geometric_mean(s):.0%}", f"{min(s):.0%}"]
                for name, s in by_family.items()
            ),
        ),
        _table(
            ["case", "time", "of CUDA", "of copy"],
            (
                [
                    row["case"] + ("" if row["right"] else " (WRONG RESULT)"),
                    _time(row["seconds"]),
                    f"{speed:.0%}",
                    f"{row['share']:.0%}",
                ]
                for row, speed in rows
            ),
        ),
    ]


def _kernels(runs: Sequence[Run]) -> list[str]:
    """A run without peers is set against that on CUDA."""
    page = [
        "# Users' kernels, and the baselines",
        "The functions in `scripts/benchmarks/programs.py`, and `white_tophat`, on float32 spectra "
        "of 1,015 channels. A peer's column is its time over tvmkern's; below 0.95× it is bold. "
        "The means leave `white_tophat` out. [The method](../performance.md#method) has the rest.",
    ]
    cuda = next((run["kernels"] for run in runs if run["device"] == "cuda"), [])
    for run in runs:
        rows, first = [x for x in run["kernels"] if "axis" in x], run["kernels"][0]
        jobs = [_race(x) for x in run["kernels"] if "axis" not in x]
        if not first["peers"]:
            theirs = {(row["case"], row["axis"]): row["seconds"] for row in cuda if "axis" in row}
            rows = [x | {"peers": {"tvmkern on CUDA": theirs[x["case"], x["axis"]]}} for x in rows]
        versions = "".join(f", {x} {v}" for x, v in first["versions"].items() if first["peers"])
        page += [
            f"## {_title(run)}",
            f"`{run['command']}` on {run['arch']}{versions}: {_bytes(first['bytes'])}. "
            f"A copy moves {first['copy'] / 1e9:,.1f} GB/s.",
            *(_along(axis, [x for x in rows if x["axis"] == axis]) for axis in ("last", "first")),
            _table(["built-in", "tvmkern", "peer", "speed-up"], jobs),
        ]
    return page


def _along(axis: str, rows: Sequence[Run]) -> str:
    peers = [*dict.fromkeys(peer for row in rows for peer in row["peers"])]

    def cell(ratios: Sequence[float]) -> str:
        ratio = statistics.geometric_mean(ratios) if ratios else None
        return "" if not ratio else f"**{ratio:.2f}×**" if ratio < 0.95 else f"{ratio:.2f}×"

    def cells(own: Sequence[Run]) -> list[str]:
        return [cell([x["peers"][p] / x["seconds"] for x in own if p in x["peers"]]) for p in peers]

    def line(row: Run) -> list[str]:
        name = row["case"] + ("" if row["right"] else " (WRONG RESULT)")
        return [name, _time(row["seconds"]), f"{row['share']:.0%}", *cells([row])]

    means = ["geometric mean", "", "", *cells([x for x in rows if x["case"] != "white_tophat"])]
    return _table([f"along the {axis} axis", "time", "of copy", *peers], [*map(line, rows), means])


def _whole_job(runs: Sequence[Run]) -> list[str]:
    page = [
        "# Fitted baselines, medians, filters and the whole job",
        "The whole job is the kernel of `scripts/quickstart.py`: despike, smooth, AsLS baseline, "
        "normalise and integrate. It and the baselines take measured Raman spectra, tiled with "
        "noise; the other rows take noise with outliers. All is float32 unless a row says "
        "otherwise, and on a GPU resident unless it says with transfers.",
        "- Results are checked on lines from all over the input against pybaselines, NumPy, "
        "astropy or SciPy: to 1e-5 of their largest magnitude, or 1e-3 for the whole job and for "
        "peers.\n"
        "- Peers on the host have one thread. One with a subset in brackets was timed on that, and "
        "scaled up. For windows, a peer may leave out the ends of each line.\n"
        "- A call that takes over 0.5 s is timed once, after a warming call. "
        "[The method](../performance.md#method) has the rest.\n"
        "- Working memory is the peak beyond input and output: of the arrays that a call allocates "
        "on the CPU, and of the pool on a GPU. It is bold above 5% of the input plus 64 MiB, or "
        "plus 1 GiB on a GPU.",
    ]
    return page + _races(runs, "whole-job")


def _layouts(runs: Sequence[Run]) -> list[str]:
    page = [
        "# Odd sizes, views, threads and the first call",
        "The data is random float32, unless a row says otherwise, in shapes that a seed chooses. "
        "The columns and the checks are [those of the whole job](whole-job.md). A view counts only "
        "its own bytes, however often it repeats them.",
        *_races([run for run in runs if "layouts" in run], "layouts"),
    ]
    for run in (run for run in runs if "scaling" in run):
        threaded = {row["case"]: row["by_threads"] for row in run["scaling"] if "by_threads" in row}
        firsts = [
            [x["case"], _time(x["first_seconds"])] for x in run["scaling"] if "first_seconds" in x
        ]
        page += [f"## Threads and the first call: {run['name']}", f"`{run['command']}`"]
        if threaded:
            _, *counts = next(iter(threaded.values()))
            rows = (
                [name, _time(times["1"]), *(f"{times['1'] / times[n]:.2f}×" for n in counts)]
                for name, times in threaded.items()
            )
            page.append(_table(["call", "1 thread", *(f"{n} threads" for n in counts)], rows))
        page.append(_table(["call", "first, from an empty cache"], firsts))
    return page


def _races(runs: Sequence[Run], suite: str) -> list[str]:
    header, page = ["case", "shape", "tvmkern", "fastest peer", "speed-up", "over other peers"], []
    for run in runs:
        rows, allowance = run[suite], 1 << (26 if run["device"] == "cpu" else 30)
        versions = ", ".join(f"{name} {x}" for name, x in rows[0]["versions"].items())
        page += [
            f"## {_title(run)}",
            f"`{run['command']}` on {run['arch']}, {versions}. "
            f"A copy moves {rows[0]['copy'] / 1e9:,.1f} GB/s.",
            _table([*header, "of copy", "working memory"], (_job(x, allowance) for x in rows)),
        ]
    return page


def _job(row: Run, allowance: int) -> list[str]:
    def race(peer: str) -> list[str]:
        """The peer with its time, and the speed-up."""
        return _race(row | {"peer": label(peer), "peer_seconds": row["peers"][peer]})[2:]

    def label(peer: str) -> str:
        return f"{peer} ({row['subsets'][peer]})" if peer in row["subsets"] else peer

    peers = sorted(row["peers"], key=row["peers"].get)
    name = row["case"] + ("" if row["right"] else " (WRONG RESULT)")
    memory = _bytes(row["extra_bytes"])
    return [
        name,
        _shape(row),
        _time(row["seconds"]),
        *(race(peers[0]) if peers else ["", ""]),
        ", ".join(f"{race(peer)[1]} {label(peer)}" for peer in peers[1:]),
        f"{row['share']:.{int(row['share'] < 0.1)}%}",
        f"**{memory}**" if row["extra_bytes"] > row["bytes"] / 20 + allowance else memory,
    ]
