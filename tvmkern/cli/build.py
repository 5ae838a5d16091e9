"""Build modules ahead of time, into the cache or a relocatable bundle."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from .. import selection
from .._errors import DeviceError
from ..language.kernel import Kernel
from ..runtime import devices, loading
from ..runtime.cpu.hardware import thread_count
from ..store import bundle
from ..store.builder import build_all, lacking
from ..store.cache import Spec
from ..store.files import cache_folder
from ..store.targets import Target


def configure(parser: argparse.ArgumentParser) -> None:
    for flag, metavar, default in (
        ("--target", "KIND[:ARCH]", "the detected hardware"),
        ("--op", "OP", "every operation"),
        ("--dtype", "T", "every dtype"),
    ):
        text = f"may be repeated; by default, {default}"
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=text)
    destination = parser.add_mutually_exclusive_group().add_argument
    destination("--out", type=Path, metavar="DIR", help="write, or add to, a bundle")
    destination(
        "--update",
        type=Path,
        metavar="DIR",
        help="build what a bundle holds again with this release, and add any --op or --dtype",
    )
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
        if backend.kind != "cpu" and (problem := loading.toolchain_obstacle(backend)):
            print(f"tvmkern build: passing over {backend}: {problem}", file=sys.stderr)
        else:
            targets.append(backend.targets[0])
    return targets


def _check_drivers(targets: Collection[Target]) -> None:
    """Refuse to fill the cache with modules that the card here could not load."""
    if any(target.kind == "cuda" for target in targets):
        for backend in devices.usable():
            is_meant = backend.kind == "cuda" and backend.targets[0] in targets
            if is_meant and (problem := loading.toolchain_obstacle(backend)):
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
    folder = options.out or options.update
    existing = folder and bundle.Bundle(folder, may_be_new=not options.update)
    named = [target for name in options.target for target in _targets(name)]
    targets = dict.fromkeys(named or (existing.modules if options.update else _detected_targets()))
    if not folder:  # a bundle may be meant for another machine
        _check_drivers(targets)

    def kernels(target: Target) -> list[Kernel]:
        listed = existing.kernels(target) if options.update else []
        held = selection.successors([existing.with_graph(k, target) for k in listed], target)
        is_asked = options.op or options.dtype or not options.update
        return held + (selection.select(options.op, options.dtype, target) if is_asked else [])

    wanted = (
        Spec.best(kernel, target, name)
        for target in targets
        for name in _device_names(target)[: 1 if folder else None]  # a bundle has room for one
        for kernel in kernels(target)
    )
    specs = list({spec.path: spec for spec in wanted}.values())
    missing = lacking(specs, existing.held) if existing else specs
    built = build_all(missing, options.jobs or thread_count())
    if folder and missing:
        bundle.add(folder, missing)
    print(
        f"{', '.join(map(str, targets))}: {built} built, {len(specs) - built} up to date, "
        f"in {folder or cache_folder()}"
    )
