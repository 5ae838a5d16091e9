"""Build modules ahead of time, into the cache or a relocatable bundle."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from .. import selection
from ..building import modules, named
from ..language.kernel import Kernel
from ..selection import Needs
from ..store.bundle import Bundle
from ..store.files import cache_folder
from ..store.targets import Target
from . import npy


def configure(parser: argparse.ArgumentParser) -> None:
    for flag, metavar, text in (
        ("--target", "KIND[:ARCH]", "by default, the detected hardware"),
        ("--op", "OP", "an operation or module:function; by default, every operation"),
        ("--dtype", "T", "by default, every dtype"),
        ("--set", "NAME=VALUE", "an argument of a module:function; a literal or a .npy file"),
    ):
        text = f"may be repeated; {text}"
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=text)
    parser.add_argument(
        "--length",
        type=int,
        default=named.LINE_LENGTH,
        metavar="N",
        help="of the lines that a module:function is traced on; by default %(default)s",
    )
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


def _tell(message: str) -> None:
    print(f"tvmkern build: {message}", file=sys.stderr)


def _needs_of_users(names: Sequence[str], options: argparse.Namespace) -> list[list[Needs]]:
    """For each kernel, on each dtype that it takes."""
    types, settings = (
        selection.checked_dtypes(options.dtype),
        named.settings_of(options.set, npy.load),
    )
    found: dict[str, list[Needs]] = {name: [] for name in names}
    for call in named.made_up_calls(names, types, settings, options.length):
        found[call.name].append(selection.needs_of(call.example((2, options.length))))
    return [*found.values()]


def _served(needs: Sequence[Needs], target: Target) -> list[Kernel]:
    """On the dtypes that the target has. It must have one."""
    fitting = [each for each in needs if not each.lacking(target)]
    return [kernel for each in fitting or needs for kernel in each.on(target)]


def execute(options: argparse.Namespace) -> None:
    for flag, value in (("-j", options.jobs), ("--length", options.length)):
        if value is not None and value < 1:
            raise ValueError(f"{flag} must be at least 1, not {value}")
    folder = options.out or options.update
    existing = folder and Bundle(folder, may_be_new=not options.update)
    targets = modules.named_targets(options.target) or (
        [*existing.modules] if options.update else modules.detected_targets(_tell)
    )
    ours = {name: named.operation_name(name) for name in options.op}
    ops = [op for op in ours.values() if op]
    users = _needs_of_users([name for name, op in ours.items() if not op], options)
    wants_ours = ops or (not users and (options.dtype or not options.update))

    def kernels(target: Target) -> list[Kernel]:
        listed = existing.kernels(target) if options.update else []
        found = selection.successors([existing.with_graph(k, target) for k in listed], target)
        found += selection.select(ops, options.dtype, target) if wants_ours else []
        return found + [kernel for needs in users for kernel in _served(needs, target)]

    wanted = {target: kernels(target) for target in targets}
    built, count = modules.build(wanted, folder, options.jobs)
    print(
        f"{', '.join(map(str, wanted))}: {built} built, {count - built} up to date, "
        f"in {folder or cache_folder()}"
    )
