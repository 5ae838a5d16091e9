"""A folder of compiled candidates, for measuring on a machine that has no compiler."""

from __future__ import annotations

import json
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..language.kernel import Kernel
from ..store.cache import Spec
from ..store.files import replacing
from ..store.targets import Target
from .search import Candidate
from .workloads import Origin

FORMAT = 1
_INDEX = "candidates.json"


def write(
    folder: Path, target: Target, specs: Sequence[Spec], origins: Mapping[Kernel, Origin]
) -> None:
    """Copy cached candidates into `folder`. Each kernel's defaults come first."""
    folder.mkdir(parents=True, exist_ok=True)
    listed = defaultdict(list)
    for spec in specs:
        shutil.copyfile(spec.path, folder / spec.file_name)
        listed[str(spec.kernel)].append({"file": spec.file_name, "tuned": spec.tuned})
    graphs = {str(spec.kernel): spec.kernel.text for spec in specs if spec.kernel.is_fused}
    index = {"format": FORMAT, "target": str(target), "kernels": listed, "graphs": graphs}
    index["origins"] = {str(kernel): origin for kernel, origin in origins.items()}
    with replacing(folder / _INDEX) as file:
        file.write(json.dumps(index).encode())


def read(folder: Path) -> tuple[Target, dict[Kernel, list[Candidate]], dict[Kernel, Origin]]:
    """An earlier release's has no origins."""
    try:
        index = json.loads((folder / _INDEX).read_bytes())
        if index["format"] > FORMAT:
            raise OSError(
                f"{folder} has format {index['format']}, which is newer than this release's"
            )
        kernels = {
            name: Kernel(*name.split("."))._replace(text=index.get("graphs", {}).get(name, ""))
            for name in index["kernels"]
        }
        candidates = {
            kernels[name]: [Candidate(folder / Path(x["file"]).name, x["tuned"]) for x in listed]
            for name, listed in index["kernels"].items()
        }
        origins = {
            kernels[name]: Origin(op, dtype, tuple(settings))
            for name, (op, dtype, settings) in index.get("origins", {}).items()
        }
        return Target.parse(index["target"]), candidates, origins
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ValueError(f"{folder / _INDEX} is damaged; prepare the candidates again") from None
