"""Tuning logs: JSON Lines, one measured choice of parameters a line. Later lines win."""

from __future__ import annotations

import json
import re
import warnings
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import filterfalse
from pathlib import Path
from typing import Any

from .. import tuning_logs
from ..language import dtypes
from ..language.kernel import Kernel
from ..language.primitives import PRIMITIVES
from ..schedules import parameters
from .files import cache_folder, private_folder, replacing
from .targets import Target

FORMAT = 1
SHIPPED = Path(tuning_logs.__file__).parent
USER_FOLDER = "tuning_logs"

Record = dict[str, Any]


def file_name(device_name: str, target: Target) -> str:
    device = re.sub(r"[^a-z0-9]+", "-", device_name.lower()).strip("-")
    return f"{target.hardware.folder}-{device}.jsonl"


def misfit(record: Any) -> str | None:
    """Why a record cannot be used with today's schedules."""
    try:
        if record["format"] > FORMAT:
            return f"its format {record['format']} is newer than this release's"
        kernel, target = Kernel(*record["kernel"].split(".")), Target.parse(record["target"])
        if not (kernel.is_fused or kernel.op in PRIMITIVES) or not kernel.dtypes <= {*dtypes.ALL}:
            return f"there is no kernel {kernel}"
        # A fused kernel's name does not tell its family.
        families = ("elementwise", "line", "histogram") if kernel.is_fused else (kernel.family,)
        spaces = ChainMap(*({**parameters.space(target.kind, each)} for each in families))
        declared = spaces.get(record["regime"])
        if declared is None:
            return f"{kernel} has no regime {record['regime']!r}"
        for name, value in record["parameters"].items():
            if type(value) is not int or value not in declared.get(name, ()):
                return f"{kernel} has no choice {name}={value!r}"
        return None if isinstance(record["device"], str) else "it names no device"
    except (KeyError, TypeError, ValueError, AttributeError):
        return "it is not a tuning record"


def _parse(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def read(path: Path) -> Iterator[Record]:
    """The records that fit. The others are passed over with one warning, and left in the file."""
    problems = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        record = _parse(line)
        if problem := misfit(record):
            problems.append(f"line {number}: {problem}")
        else:
            yield record
    if problems:
        warnings.warn(
            f"{path}: passing over {len(problems)} record(s); {problems[0]}", stacklevel=2
        )


@cache
def _index(folder: Path, target: Target) -> dict[str, list[Record]]:
    by_kernel = defaultdict(list)
    # Shipped files are named for their target; a user may have named one anything.
    pattern = f"{target.folder}-*.jsonl" if folder == SHIPPED else "*.jsonl"
    try:
        paths = sorted(folder.glob(pattern))
    except OSError:
        paths = []
    for path in paths:
        try:
            records = list(read(path))
        except OSError as error:
            warnings.warn(f"{path}: passing over this tuning log; {error.strerror}", stacklevel=2)
            continue
        for record in records:
            if record["target"] == str(target):
                by_kernel[record["kernel"]].append(record)
    return by_kernel


def tuned(
    kernel: Kernel, target: Target, device_name: str | None
) -> tuple[dict[str, dict[str, int]], dict[str, str]]:
    """A kernel's parameters by regime, and which log each regime's came from.

    The user's logs come before the shipped ones; in each, the device before its architecture.
    """
    chosen, origins = {}, {}
    for origin, folder in (("shipped", SHIPPED), ("user", cache_folder() / USER_FOLDER)):
        records = _index(folder, target.hardware).get(str(kernel), [])
        for record in sorted(records, key=lambda record: record["device"] == device_name):
            chosen[record["regime"]] = record["parameters"]
            origins[record["regime"]] = f"{origin} log for {record['device']}"
    return chosen, origins


def record(path: Path, records: Sequence[Record]) -> None:
    """Add records to a log, in place of those for the same device, kernel and regime.

    Every other line stays, whether it fits today's schedules or not.
    """

    def subject(record: Record) -> list[str]:
        return [record[field] for field in ("device", "target", "kernel", "regime")]

    def is_replaced(line: bytes) -> bool:
        old = _parse(line)
        return not misfit(old) and subject(old) in map(subject, records)

    kept = filterfalse(is_replaced, path.read_bytes().splitlines() if path.exists() else [])
    lines = [*kept, *(json.dumps(each).encode() for each in records)]
    with replacing(path) as file:
        file.writelines(line + b"\n" for line in lines)
    _index.cache_clear()


def user_log(device_name: str, target: Target) -> Path:
    return private_folder(USER_FOLDER) / file_name(device_name, target)
