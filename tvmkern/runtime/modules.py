"""Finding the best module for a kernel and a device: in the bundle, in the cache, or by compiling."""

from __future__ import annotations

import atexit
import os
from functools import cache
from pathlib import Path

from .._errors import KernelNotBuiltError
from .backend import Backend
from .bundle import Bundle
from .cache import Spec
from .catalogue import Kernel
from .module import Module

_bundles = cache(Bundle)


def prebuilt(kernel: Kernel, backend: Backend) -> tuple[Module, Path] | None:
    """The module that would be loaded without compiling, and its file."""
    if folder := os.environ.get("TVMKERN_BUNDLE"):
        bundle = _bundles(Path(folder).expanduser())
        for target in bundle.fitting(backend.targets):
            if found := bundle.load(kernel, target):
                return found
    try:
        for target in backend.targets:
            spec = Spec.best(kernel, target, backend.name)
            if module := spec.cached():
                return module, spec.path
    except ImportError:  # an installation that only runs bundles has no default cache
        pass
    return None


@cache
def find(kernel: Kernel, backend: Backend) -> tuple[Module, Path]:
    for dtype in kernel[1:]:
        if dtype not in backend.dtypes:
            raise TypeError(
                f"{backend} ({backend.name}) has no {dtype}, which {kernel.op} of {kernel.dtype} needs"
            )
    if found := prebuilt(kernel, backend):
        return found
    target = backend.targets[0]
    command = f"tvmkern build --target {target} --op {kernel.op} --dtype {kernel.dtype}"
    if os.environ.get("TVMKERN_NO_COMPILE", "0") not in ("", "0"):
        raise KernelNotBuiltError(
            f"{kernel} is not built and TVMKERN_NO_COMPILE is set; run: {command}"
        )
    try:
        spec = Spec.best(kernel, target, backend.name)
    except ImportError as error:
        raise KernelNotBuiltError(
            f"{kernel} is not built and {error.name} is not installed; run: {command}"
        ) from None
    _builder().build(spec)
    if (module := spec.cached()) is None:
        raise KernelNotBuiltError(f"{spec.path} was built but cannot be read; check TVMKERN_CACHE")
    return module, spec.path


@cache
def _builder():  # type: ignore[no-untyped-def]
    from .builder import Builder  # spares a warm start the import of subprocess

    builder = Builder()
    atexit.register(builder.close)
    os.register_at_fork(after_in_child=builder.forget)
    return builder
