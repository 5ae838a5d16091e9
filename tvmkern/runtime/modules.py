"""Finding the best module for a kernel and a device: in the bundle, in the cache, or compiled."""

from __future__ import annotations

import atexit
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import KernelNotBuiltError
from .backend import Backend
from .bundle import Bundle
from .cache import Spec
from .catalogue import Kernel
from .module import Module
from .targets import Target

if TYPE_CHECKING:
    from .builder import Builder

Found = tuple[Module, Path]

_bundles = cache(Bundle)
_builders: list[Builder] = []


def _bundle() -> Bundle | None:
    folder = os.environ.get("TVMKERN_BUNDLE")
    return _bundles(Path(folder).expanduser()) if folder else None


def _may_compile() -> bool:
    return os.environ.get("TVMKERN_NO_COMPILE", "0") in ("", "0")


def _cached(kernel: Kernel, backend: Backend, targets: Sequence[Target]) -> Found | None:
    try:
        for target in targets:
            spec = Spec.best(kernel, target, backend.name)
            if module := spec.cached():
                return module, spec.path
    except ImportError:  # an installation that only runs bundles has no default cache
        pass
    return None


def prebuilt(kernel: Kernel, backend: Backend) -> Found | None:
    """The module that would be loaded without compiling, and its file.

    Cross-builds leave modules for older hardware in the cache. They serve only as a last resort.
    """
    if bundle := _bundle():
        for target in bundle.fitting(backend.targets):
            if found := bundle.load(kernel, target):
                return found
    return _cached(kernel, backend, backend.targets[:1] if _may_compile() else backend.targets)


@cache
def find(kernel: Kernel, backend: Backend) -> Found:
    for dtype in kernel[1:]:
        if dtype not in backend.dtypes:
            raise TypeError(
                f"{backend} ({backend.name}) has no {dtype}, "
                f"which {kernel.op} of {kernel.dtype} needs"
            )
    if found := prebuilt(kernel, backend):
        return found
    try:
        return _compile(kernel, backend)
    except KernelNotBuiltError:
        if found := _cached(kernel, backend, backend.targets):
            return found
        raise


def _compile(kernel: Kernel, backend: Backend) -> Found:
    target = backend.targets[0]
    if not _may_compile():
        raise _not_built(kernel, target, "TVMKERN_NO_COMPILE is set")
    try:
        spec = Spec.best(kernel, target, backend.name)
    except ImportError as error:
        raise _not_built(kernel, target, f"{error.name} is not installed") from None
    _builder().build(spec)
    if (module := spec.cached()) is None:
        raise KernelNotBuiltError(
            f"{spec.path} was built but cannot be used; check that you own TVMKERN_CACHE, "
            "and restart if tvmkern has been updated"
        )
    return module, spec.path


def _not_built(kernel: Kernel, target: Target, obstacle: str) -> KernelNotBuiltError:
    state = "is not built"
    if bundle := _bundle():
        state = f"is not in the bundle {bundle.folder} (for {', '.join(map(str, bundle.modules))})"
    command = f"tvmkern build --target {target} --op {kernel.op} --dtype {kernel.dtype}"
    return KernelNotBuiltError(f"{kernel} {state} and {obstacle}; run: {command}")


def _builder() -> Builder:
    """Threads that get here together may each list one, but all use the first."""
    if not _builders:
        from .builder import Builder  # spares a warm start the import of subprocess

        builder = Builder()
        atexit.register(builder.close)
        os.register_at_fork(after_in_child=builder.forget)
        _builders.append(builder)
    return _builders[0]
