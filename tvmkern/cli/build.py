"""Build modules ahead of time, into the cache or a relocatable bundle."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..runtime import bundle, devices, selection
from ..runtime.builder import build_all
from ..runtime.cache import Spec
from ..runtime.cpu.hardware import thread_count
from ..runtime.targets import Target


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        action="append",
        default=[],
        metavar="KIND[:ARCH]",
        help="by default, the detected hardware",
    )
    parser.add_argument("--op", action="append", default=[], help="by default, every operation")
    parser.add_argument(
        "--dtype", action="append", default=[], metavar="T", help="by default, every dtype"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="write, or add to, a bundle")
    parser.add_argument(
        "-j", "--jobs", type=int, metavar="N", help="compiler processes; by default one a core"
    )


def _targets(names: list[str]) -> dict[Target, str | None]:
    """Each target, with the name of the device that it is built for, if that is at hand."""
    if not names:
        return {each.targets[0]: each.name for each in devices.usable() if not each.is_software}
    chosen: dict[Target, str | None] = {}
    for name in names:
        if name in ("cpu", "cuda"):
            chosen |= {each.targets[0]: each.name for each in devices.backends(name)}
        else:
            chosen[Target.parse(name)] = None
    return chosen


def execute(options: argparse.Namespace) -> None:
    if options.jobs is not None and options.jobs < 1:
        raise ValueError(f"-j must be at least 1, not {options.jobs}")
    targets = _targets(options.target)
    specs = [
        Spec.best(kernel, target, device_name)
        for target, device_name in targets.items()
        for kernel in selection.select(options.op, options.dtype, target)
    ]
    if options.out:
        bundle.check_destination(options.out)
    built = build_all(specs, options.jobs or thread_count())
    if options.out:
        bundle.write(options.out, specs)
    place = options.out or specs[0].path.parents[2]
    print(
        f"{', '.join(map(str, targets))}: {built} built, {len(specs) - built} up to date, in {place}"
    )
