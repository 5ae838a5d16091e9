"""Show the devices, the modules that each would load, and why any backend is missing."""

from __future__ import annotations

import argparse
import json
import os
from collections import Counter
from typing import Any

from .. import __version__
from .._errors import BundleError, DeviceError
from ..runtime import catalogue, devices, modules
from ..runtime.backend import Backend
from ..runtime.files import cache_folder

_NOTES = {
    "metal": "Metal has not been run on Apple hardware; "
    "to run the suite on a Mac: ./scripts/test --device metal"
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="list every module, as JSON")


def _device(backend: Backend) -> dict[str, Any]:
    kernels = [kernel for kernel in catalogue.kernels() if {*kernel[1:]} <= {*backend.dtypes}]
    files: dict[str, str | None] = {}
    problems: dict[str, None] = {}
    for kernel in kernels:
        try:
            found = modules.prebuilt(kernel, backend)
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
    print("", *report["missing"].values(), *report["notes"].values(), sep="\n")
