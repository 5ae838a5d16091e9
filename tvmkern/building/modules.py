"""Choosing targets, and bringing their modules in the cache or a bundle up to date."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._errors import DeviceError
from ..language.kernel import Kernel
from ..runtime import devices, loading
from ..runtime.cpu.hardware import thread_count
from ..store import bundle
from ..store.builder import build_all, lacking
from ..store.cache import Spec
from ..store.targets import Target


def named_targets(names: Iterable[Any]) -> list[Target]:
    return [target for name in names for target in _named(name)]


def _named(name: Any) -> list[Target]:
    if not isinstance(name, str):
        raise TypeError(f"a target is a name such as 'cpu' or 'cuda:sm_90', not {name!r:.60}")
    if name not in ("cpu", "cuda"):
        return [Target.parse(name)]
    try:
        return [each.targets[0] for each in devices.backends(name)]
    except DeviceError as error:
        raise DeviceError(f"{error}, or name an architecture, as in cuda:sm_90") from None


def detected_targets(
    tell: Callable[[str], None], device: devices.Device | str | None = None
) -> list[Target]:
    """Of the hardware here, and of `device` even if that is a software driver.

    A GPU that cannot be compiled for is passed over, with a word.
    """
    targets = [] if device is None else [devices.resolve(device).targets[0]]
    for backend in devices.usable():
        if backend.is_software:
            continue
        if backend.kind != "cpu" and (problem := loading.toolchain_obstacle(backend)):
            tell(f"passing over {backend}: {problem}")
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


def build(
    kernels: Mapping[Target, Sequence[Kernel]], folder: Path | None, jobs: int | None = None
) -> tuple[int, int]:
    """Into the cache, and any bundle. Tells how many modules were compiled, and out of how many."""
    existing = folder and bundle.Bundle(folder, may_be_new=True)
    if not folder:  # a bundle may be meant for another machine
        _check_drivers(kernels)
    wanted = (
        Spec.best(kernel, target, name)
        for target in kernels
        for name in _device_names(target)[: 1 if folder else None]  # a bundle has room for one
        for kernel in kernels[target]
    )
    specs = list({spec.path: spec for spec in wanted}.values())
    missing = lacking(specs, existing.held) if existing else specs
    built = build_all(missing, jobs or thread_count())
    if folder and missing:
        bundle.add(folder, missing)
    loading.look_again()
    return built, len(specs)
