"""Build modules ahead of time, into the cache or a relocatable bundle."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from .._errors import DeviceError
from ..runtime import bundle, devices, modules, selection
from ..runtime.builder import build_all, lacking
from ..runtime.cache import Spec
from ..runtime.cpu.hardware import thread_count
from ..runtime.files import cache_folder
from ..runtime.targets import Target


def configure(parser: argparse.ArgumentParser) -> None:
    for flag, metavar, default in (
        ("--target", "KIND[:ARCH]", "the detected hardware"),
        ("--op", "OP", "every operation"),
        ("--dtype", "T", "every dtype"),
    ):
        text = f"may be repeated; by default, {default}"
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=text)
    parser.add_argument("--out", type=Path, metavar="DIR", help="write, or add to, a bundle")
    parser.add_argument(
        "-j", "--jobs", type=int, metavar="N", help="compiler processes; by default, one a core"
    )


def _targets(name: str) -> list[Target]:
    if name not in ("cpu", "cuda"):
        return [Target.parse(name)]
    try:
        return [each.targets[0] for each in devices.backends(name)]
    except DeviceError as error:
        raise DeviceError(f"{error}, or name an architecture, as in cuda:sm_90") from None


def _detected_targets() -> list[Target]:
    """Of the hardware here. A GPU that cannot be compiled for is passed over, with a word."""
    targets = []
    for backend in devices.usable():
        if backend.is_software:
            continue
        if backend.kind != "cpu" and (problem := modules.toolchain_obstacle(backend)):
            print(f"tvmkern build: passing over {backend}: {problem}", file=sys.stderr)
        else:
            targets.append(backend.targets[0])
    return targets


def _check_drivers(targets: Collection[Target]) -> None:
    """Refuse to fill the cache with modules that the card here could not load."""
    if any(target.kind == "cuda" for target in targets):
        for backend in devices.usable():
            is_meant = backend.kind == "cuda" and backend.targets[0] in targets
            if is_meant and (problem := modules.toolchain_obstacle(backend)):
                raise DeviceError(f"{backend}: {problem}")


def _device_names(target: Target) -> list[str | None]:
    """The devices here that can run it. Each looks for the module that its own logs describe."""
    with suppress(DeviceError):
        here = [each.name for each in devices.backends(target.kind) if target in each.targets]
        return list(dict.fromkeys(here)) or [None]
    return [None]


def execute(options: argparse.Namespace) -> None:
    if options.jobs is not None and options.jobs < 1:
        raise ValueError(f"-j must be at least 1, not {options.jobs}")
    named = [target for name in options.target for target in _targets(name)]
    targets = dict.fromkeys(named or _detected_targets())
    if not options.out:  # a bundle may be meant for another machine
        _check_drivers(targets)
    wanted = (
        Spec.best(kernel, target, name)
        for target in targets
        for name in _device_names(target)[: 1 if options.out else None]  # a bundle has room for one
        for kernel in selection.select(options.op, options.dtype, target)
    )
    specs = missing = list({spec.path: spec for spec in wanted}.values())
    if options.out:
        existing = bundle.Bundle(options.out, may_be_new=True)
        missing = lacking(specs, existing.held)
    built = build_all(missing, options.jobs or thread_count())
    if options.out and missing:
        bundle.add(options.out, missing)
    print(
        f"{', '.join(map(str, targets))}: {built} built, {len(specs) - built} up to date, "
        f"in {options.out or cache_folder()}"
    )
