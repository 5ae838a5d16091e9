"""Show the devices, the modules that each would load, and why any backend is missing."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from .. import __version__
from .._errors import BundleError, DeviceError
from ..language import dtypes
from ..language.kernel import Kernel
from ..planning.maps import conversion
from ..runtime import devices, loading
from ..runtime.backend import Backend
from ..selection import select
from ..store.cache import cached_kernels
from ..store.files import cache_folder

_NOTES = {
    "metal": "Metal has not been run on Apple hardware; "
    "to run the suite on a Mac: ./scripts/test --device metal"
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="list every module, as JSON")


def _built_in(backend: Backend) -> list[Kernel]:
    """Finding these takes seconds."""
    return [k for k in select([], [], backend.targets[0]) if k.dtypes <= {*backend.dtypes}]


def _stored(backend: Backend) -> list[Kernel]:
    """Those that the cache or the bundle names. A copy stands for the rest, so that a bundle that
    is of no use says why."""
    found = [conversion("uint8", "uint8")]
    found += [kernel for target in backend.targets for kernel in cached_kernels(target)]
    with suppress(BundleError):
        if bundle := loading.current_bundle():
            found += [
                k for target in bundle.fitting(backend.targets) for k in bundle.kernels(target)
            ]
    return list(dict.fromkeys(found))


def _device(backend: Backend, kernels: Sequence[Kernel]) -> dict[str, Any]:
    files: dict[str, str | None] = {}
    problems: dict[str, None] = {}
    for kernel in kernels:
        try:
            found = loading.prebuilt(kernel, backend)
        except BundleError as error:
            found = problems[str(error)] = None
        files[str(kernel)] = str(found[1]) if found else None
    return {
        "device": str(backend),
        "kind": backend.kind,
        "index": backend.index,
        "name": backend.name,
        "arch": backend.targets[0].arch,
        "dtypes": backend.dtypes,
        "modules": files,
        "problems": list(problems),
    }


def _passed_over(backend: Backend) -> str | None:
    """Why "auto" does not take a GPU, or does not for some dtypes."""
    if backend.is_software:
        return "it is a software driver, and slower than the CPU"
    if problem := loading.obstacle(backend):
        return problem
    lacking = [dtype for dtype in dtypes.ALL if loading.obstacle(backend, dtype)]
    if not lacking:
        return None
    return f"for {', '.join(lacking)} only; {loading.obstacle(backend, lacking[-1])}"


def _choice() -> dict[str, Any]:
    try:
        chosen = str(devices.resolve("auto"))
    except DeviceError as error:  # TVMKERN_DEVICE names one that is missing
        chosen = f"none ({error})"
    reasons = {str(gpu): _passed_over(gpu) for gpu in devices.usable() if gpu.kind != "cpu"}
    return {"auto": chosen, "passed_over": {gpu: why for gpu, why in reasons.items() if why}}


def _report(kernels_of: Callable[[Backend], list[Kernel]]) -> dict[str, Any]:
    missing = {}
    for kind in devices.KINDS:
        try:
            devices.backends(kind)
        except DeviceError as error:
            missing[kind] = str(error)
    try:
        cache = str(cache_folder())
    except ImportError:  # an installation that only runs bundles
        cache = None
    return {
        "version": __version__,
        "cache": cache,
        "bundle": os.environ.get("TVMKERN_BUNDLE") or None,
        "devices": [_device(backend, kernels_of(backend)) for backend in devices.usable()],
        **_choice(),
        "missing": missing,
        "notes": _NOTES,
    }


def _modules(device: dict[str, Any]) -> Iterator[str]:
    folders = Counter(path and os.path.dirname(path) for path in device["modules"].values())
    del folders[None]
    for folder, count in folders.items():
        yield f"  {count} module{'s' * (count > 1)} from {folder}"
    others = "any others" if folders else "modules"
    if problem := loading.compiler_obstacle(devices.resolve(device["device"])):
        yield f"  {others} cannot be compiled here: {problem}"
    else:
        yield f"  {others} compile on first use, in a few seconds; tvmkern build does it in advance"


def execute(options: argparse.Namespace) -> None:
    report = _report(_built_in if options.json else _stored)
    if options.json:
        print(json.dumps(report, indent=2))
        return
    print(f"tvmkern {report['version']}")
    print(*(f"{name}: {report[name] or 'none'}" for name in ("cache", "bundle")), "", sep="\n")
    for device in report["devices"]:
        print(f"{device['device']}: {device['name']} ({device['arch']})")
        print(f"  dtypes: {' '.join(device['dtypes'])}")
        print(*_modules(device), sep="\n")
        for problem in device["problems"]:
            print(f"  {problem}")
    print("", f'"auto" is {report["auto"]}', sep="\n")
    for name, reason in report["passed_over"].items():
        print(f"  it passes over {name}: {reason}")
    advice = [*report["missing"].items(), *report["notes"].items()]
    if lines := [text for kind, text in advice if kind != "metal" or sys.platform == "darwin"]:
        print("", *lines, sep="\n")
