"""Finding the best module for a kernel and a device: in the bundle, in the cache, or compiled."""

from __future__ import annotations

import atexit
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from .. import system
from .._errors import BundleError, KernelNotBuiltError
from ..language.kernel import Kernel
from ..store.advice import Miss
from ..store.bundle import Bundle
from ..store.cache import Spec, cached_kernels
from ..store.module import Module
from ..store.targets import Target
from .backend import Backend

if TYPE_CHECKING:
    from ..store.builder import Builder

Found = tuple[Module, Path]

_PATIENCE_SECONDS = 1.0
_NO_COMPILE = "TVMKERN_NO_COMPILE is set"

_bundles = cache(Bundle)
_builders: list[Builder] = []
_wait_began = _wait_ended = -_PATIENCE_SECONDS


def current_bundle() -> Bundle | None:
    folder = os.environ.get("TVMKERN_BUNDLE")
    return _bundles(Path(folder).expanduser()) if folder else None


def look_again() -> None:
    """Forget which modules were missing, since some have been built."""
    _bundles.cache_clear()
    _device_obstacle.cache_clear()


def _may_compile() -> bool:
    return os.environ.get("TVMKERN_NO_COMPILE", "0") in ("", "0")


def _in_bundle(kernel: Kernel, backend: Backend) -> Iterator[Found]:
    if bundle := current_bundle():
        yield from filter(None, (bundle.load(kernel, t) for t in bundle.fitting(backend.targets)))


def _in_cache(kernel: Kernel, backend: Backend, targets: Sequence[Target]) -> Iterator[Found]:
    try:
        for target in targets:
            spec = Spec.best(kernel, target, backend.name)
            if module := spec.cached():
                yield module, spec.path
    except ImportError:  # an installation that only runs bundles has no default cache
        pass


def _obstacle(module: Module, backend: Backend) -> str | None:
    return backend.obstacle(Target.parse(module.header["target"]), module.toolchain)


def _first_usable(modules: Iterator[Found], backend: Backend) -> Found | None:
    return next((found for found in modules if not _obstacle(found[0], backend)), None)


def prebuilt(kernel: Kernel, backend: Backend) -> Found | None:
    """The module that would be loaded without compiling, and its file.

    Cross-builds leave modules for older hardware in the cache. They serve only as a last resort.
    """
    targets = backend.targets[:1] if _may_compile() else backend.targets
    return _first_usable(_in_bundle(kernel, backend), backend) or _first_usable(
        _in_cache(kernel, backend, targets), backend
    )


@cache
def find(kernel: Kernel, backend: Backend) -> Found:
    for dtype in sorted(kernel.dtypes):
        if dtype not in backend.dtypes:
            raise TypeError(
                f"{backend} ({backend.name}) has no {dtype}, "
                f"which {kernel.graph.primitives[-1].name} of {kernel.dtype} needs"
            )
    if found := prebuilt(kernel, backend):
        return found
    try:
        return compiled(kernel, backend)
    except KernelNotBuiltError:
        if found := _first_usable(_in_cache(kernel, backend, backend.targets), backend):
            return found
        raise


def compiled(kernel: Kernel, backend: Backend) -> Found:
    """The module as this release builds it, whatever the bundle holds."""
    if not _may_compile():
        raise _miss(kernel, backend, _NO_COMPILE).error()
    try:
        spec = Spec.best(kernel, backend.targets[0], backend.name)
    except ImportError as error:
        raise _miss(kernel, backend, f"{error.name} is not installed").error() from None
    try:
        _build(spec)
    except KernelNotBuiltError as error:
        if current_bundle():
            raise _miss(kernel, backend, f"compiling failed ({error})").error() from None
        raise
    if (module := spec.cached()) is None:
        raise KernelNotBuiltError(
            f"{spec.path} was built but cannot be used; check that you own TVMKERN_CACHE, "
            "and restart if tvmkern has been updated"
        )
    if problem := _obstacle(module, backend):
        raise KernelNotBuiltError(f"cannot build for {backend}: {problem}")
    return module, spec.path


def _miss(kernel: Kernel, backend: Backend, reason: str) -> Miss:
    bundle, target = current_bundle(), backend.targets[0]
    if bundle is None:
        return Miss(kernel, target, None, f"is not built and {reason}")
    state = f"is not in the bundle {bundle.folder} (for {', '.join(map(str, bundle.modules))})"
    for module, _ in _in_bundle(kernel, backend):
        if problem := _obstacle(module, backend):
            state = f"in the bundle {bundle.folder} is of no use ({problem})"
            return Miss(kernel, target, bundle.folder, f"{state} and {reason}")
    (target, *_) = bundle.fitting(backend.targets) or [target]
    return Miss(kernel, target, bundle.folder, f"{state} and {reason}", bundle.kernels(target))


def _build(spec: Spec) -> None:
    """Say so on a terminal once the wait passes a second. Builds that follow on are one wait."""
    global _wait_began, _wait_ended
    from ..store.builder import Notice

    if (now := time.monotonic()) - _wait_ended > _PATIENCE_SECONDS:
        _wait_began = now
    text = f"tvmkern: compiling {spec.kernel} for {spec.target}; later runs find it in the cache"
    notice = Notice(text, max(_wait_began + _PATIENCE_SECONDS - now, 0))
    _builder().build(spec, notice if sys.stderr and sys.stderr.isatty() else None)
    _wait_ended = time.monotonic()


def compiler_obstacle(backend: Backend) -> str | None:
    """Why modules cannot be compiled for a device here, and the cure."""
    return toolchain_obstacle(backend) if _may_compile() else _NO_COMPILE


@cache
def toolchain_obstacle(backend: Backend) -> str | None:
    """The same for `tvmkern build`, which compiles whatever the settings say."""
    try:
        return backend.obstacle(backend.targets[0], _builder().toolchain(backend.targets[0]))
    except KernelNotBuiltError as error:
        return str(error)


def obstacle(backend: Backend, dtype: str | None = None) -> str | None:
    """Why a device can run nothing, or nothing on `dtype`: no compiler, and no module built."""
    return _device_obstacle(backend, dtype, os.environ.get("TVMKERN_BUNDLE"), _may_compile())


@cache
def _device_obstacle(backend: Backend, dtype: str | None, *_settings: object) -> str | None:
    if dtype not in (None, *backend.dtypes):
        return f"it has no {dtype}"

    def telling(kernels: Iterable[Kernel]) -> list[Kernel]:
        """A copy is built with everything else, so it tells nothing of what can be computed."""
        return [k for k in kernels if k.op != "convert" and dtype in (None, k.dtype)]

    bundle = current_bundle()
    try:
        listed = (
            (k for t in bundle.fitting(backend.targets) for k in bundle.kernels(t))
            if bundle
            else ()
        )
        if any(_first_usable(_in_bundle(k, backend), backend) for k in telling(listed)):
            return None
    except BundleError as error:
        return str(error)
    problem = compiler_obstacle(backend)
    if problem is None:
        return None
    cached = (kernel for target in backend.targets for kernel in cached_kernels(target))
    if not _may_compile() and any(prebuilt(k, backend) for k in telling(cached)):
        return None
    return f"no module is built for it, and {problem}" if problem is _NO_COMPILE else problem


def _builder() -> Builder:
    """Threads that get here together may each list one, but all use the first."""
    if not _builders:
        from ..store.builder import Builder  # spares a warm start the import of subprocess

        builder = Builder()
        atexit.register(builder.close)
        system.after_fork(builder.forget)
        _builders.append(builder)
    return _builders[0]
