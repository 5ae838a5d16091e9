"""The chart of speed-ups. It is drawn from the published tables, so machines are measured apart."""

from __future__ import annotations

import re
from pathlib import Path

from matplotlib.figure import Figure

from .cases import FAMILIES, Case

_ROW = re.compile(r"^\| (\w+) ([^|]*)\|[^|]*\|[^|]*\| \**([\d.,]+)×", re.M)


def draw(folder: Path) -> None:
    pages = [folder / "cuda.md", *sorted(folder.glob("cpu-*.md"))]
    figure = Figure(figsize=(4 * len(pages), 3.2), layout="constrained")
    for axes, page in zip(figure.subplots(1, len(pages), sharey=True), pages, strict=True):
        heading, largest, *_ = page.read_text("utf-8").split("\n## ")
        for i, (op, rest, text) in enumerate(_ROW.findall(largest)):
            family, ratio = Case(op, "", "", "window" in rest).family, float(text.replace(",", ""))
            height = FAMILIES.index(family) + (i % 7 - 3) * 0.08
            axes.scatter(ratio, height, s=12, c="tab:blue" if ratio >= 0.95 else "tab:red")
        axes.axvline(1, color="grey", linewidth=1)
        axes.set(xscale="log", xlabel="speed-up over the fastest peer")
        axes.set(yticks=range(len(FAMILIES)), yticklabels=FAMILIES)
        axes.xaxis.set_major_formatter("{x:g}×")
        title, size = (text.partition("\n")[0].lstrip("# ") for text in (heading, largest))
        axes.set_title(f"{title}, {size}", fontsize=10)
    figure.savefig(folder / "speed-up.png", dpi=110)
