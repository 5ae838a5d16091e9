"""The result files of scripts/benchmark.py as docs/benchmarks/*.md and a chart."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

_FOLDER = Path(__file__).parents[2] / "docs" / "benchmarks"
_FAMILIES = ("reduction", "scan", "histogram", "window", "arithmetic")
Run = dict[str, Any]


def write(runs: Sequence[Run]) -> None:
    _FOLDER.mkdir(exist_ok=True)
    cuda = next((run for run in runs if run["device"] == "cuda"), None)
    for run in runs:
        page = (
            _against_cuda(run, cuda)
            if run["device"] != "cpu" and cuda and run is not cuda
            else _against_peers(run)
        )
        name = f"cpu-{run['threads']}" if run["device"] == "cpu" else run["device"]
        (_FOLDER / f"{name}.md").write_text("\n\n".join([*_heading(run), *page]) + "\n")
    _chart([run for run in runs if run["large"][0]["peer"]])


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
    return f"{count / (1 << scale):.3g} {unit}"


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
            _table([*header, "of copy"], ([*_race(row), f"{row['share']:.0%}"] for row in rows)),
        ]
    if tasks := run.get("tasks"):
        tenfold = {row["case"]: row for row in tasks if "tenfold" in row}
        extra = {row["case"]: row for row in tasks if "extra_bytes" in row}
        sizes = [_bytes(next(iter(rows.values()))["bytes"]) for rows in (extra, tenfold)]
        page += [
            "## Whole jobs",
            _table(header, (_race(row) for row in tasks if "peer" in row)),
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
        family: [speed for row, speed in rows if row["family"] == family] for family in _FAMILIES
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


def _chart(runs: Sequence[Run]) -> None:
    figure = Figure(figsize=(4 * len(runs), 3.2), layout="constrained")
    for axes, run in zip(
        figure.subplots(1, len(runs), sharey=True, squeeze=False)[0], runs, strict=True
    ):
        for height, family in enumerate(_FAMILIES):
            ratios = [
                _speed_up(row) for row in run["large"] if row["family"] == family and row["peer"]
            ]
            heights = [height + (i % 7 - 3) * 0.08 for i in range(len(ratios))]
            axes.scatter(
                ratios,
                heights,
                s=12,
                c=["tab:blue" if ratio >= 0.95 else "tab:red" for ratio in ratios],
            )
        axes.axvline(1, color="grey", linewidth=1)
        axes.set(
            xscale="log",
            xlabel="speed-up over the fastest peer",
            yticks=range(len(_FAMILIES)),
            yticklabels=_FAMILIES,
        )
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.set_title(f"{_title(run)}, {_bytes(run['large'][0]['bytes'])}", fontsize=10)
    figure.savefig(_FOLDER / "speed-up.png", dpi=110)
