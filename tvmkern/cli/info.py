"""Show the devices, the modules that each would load, and why any backend is missing."""

from __future__ import annotations

import argparse
import json
import os
from collections import Counter
from typing import Any

from .. import __version__
from .._errors import BundleError, DeviceError
from ..language import dtypes
from ..runtime import devices, loading
from ..runtime.backend import Backend
from ..selection import select
from ..store.files import cache_folder

_NOTES = {
    "metal": "Metal has not been run on Apple hardware; "
    "to run the suite on a Mac: ./scripts/test --device metal"
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="list every module, as JSON")


def _device(backend: Backend) -> dict[str, Any]:
    kernels = [k for k in select([], [], backend.targets[0]) if k.dtypes <= {*backend.dtypes}]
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


def _report() -> dict[str, Any]:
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
        "devices": [_device(backend) for backend in devices.usable()],
        **_choice(),
        "missing": missing,
        "notes": _NOTES,
    }


def execute(options: argparse.Namespace) -> None:
    report = _report()
    if options.json:
        print(json.dumps(report, indent=2))
        return
    print(f"tvmkern {report['version']}")
    print(*(f"{name}: {report[name] or 'none'}" for name in ("cache", "bundle")), "", sep="\n")
    for device in report["devices"]:
        print(f"{device['device']}: {device['name']} ({device['arch']})")
        print(f"  dtypes: {' '.join(device['dtypes'])}")
        folders = Counter(path and os.path.dirname(path) for path in device["modules"].values())
        for folder, count in folders.items():
            print(
                f"  {count} modules from {folder}" if folder else f"  {count} modules not built yet"
            )
        for problem in device["problems"]:
            print(f"  {problem}")
    print("", f'"auto" is {report["auto"]}', sep="\n")
    for name, reason in report["passed_over"].items():
        print(f"  it passes over {name}: {reason}")
    print("", *report["missing"].values(), *report["notes"].values(), sep="\n")
