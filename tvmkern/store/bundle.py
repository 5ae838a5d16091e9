"""Bundles: relocatable folders of modules, listed with their checksums in `manifest.json`."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from .. import system
from .._errors import BundleError
from ..language.kernel import Kernel
from .cache import TVM_VERSION, Spec
from .files import private_folder, replacing
from .module import DamagedModuleError, Module
from .targets import Target

FORMAT = 1
MANIFEST = "manifest.json"

TELLTALES = {
    **dict.fromkeys(("opening", "tophat_baseline", "white_tophat"), "opening"),
    "closing": "closing",
    "histogram": "histogram",
    "mor_baseline": "midline",
    "imor_baseline": "midline_step",
    "rolling_ball_baseline": "multiply_add",
}
"""The operations that need other kernels than in an earlier release, each with one that it had."""
RETIRED = {
    "midline": "mor_baseline",
    "multiply_add": "rolling_ball_baseline",
    **dict.fromkeys(
        ("midline_step", "midline_advance", "still_moving", "sum_of_squares"), "imor_baseline"
    ),
}
"""Kernels that an earlier release had, and took as `--op`, with the operation that they served."""


class Entry(NamedTuple):
    file: str
    sha256: str


class Bundle:
    def __init__(self, folder: Path, *, may_be_new: bool = False) -> None:
        self.folder = folder.resolve()
        self.modules: dict[Target, dict[str, Entry]] = {}
        try:
            self._read(json.loads(self._inside(MANIFEST).read_bytes()))
        except OSError as error:
            if not (may_be_new and isinstance(error, FileNotFoundError)):
                raise self._error(f"has no readable {MANIFEST} ({error.strerror})") from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise self._error(f"has a damaged {MANIFEST}; remove it and build again") from None

    def _read(self, manifest: Any) -> None:
        if manifest["format"] > FORMAT:
            raise self._error(
                f"has format {manifest['format']}, and this release reads up to {FORMAT}; "
                "upgrade tvmkern"
            )
        for name, listed in manifest["modules"].items():
            try:
                entries = self.modules[Target.parse(name)] = {}
            except ValueError:
                raise self._error(f"lists {name!r}, which is not a known target") from None
            for kernel, entry in listed.items():
                if not re.fullmatch(r"\w[\w.]*\.tkm", entry["file"]):
                    raise self._error(f"lists {entry['file']!r}, which is not a module's name")
                entries[kernel] = Entry(entry["file"], entry["sha256"])

    def _error(self, problem: str) -> BundleError:
        return BundleError(f"the bundle {self.folder} {problem}")

    def _inside(self, *names: str) -> Path:
        path = self.folder.joinpath(*names)
        if not path.resolve().is_relative_to(self.folder):
            raise self._error(f"links {'/'.join(names)} to a place outside it; copy the file in")
        return path

    def fitting(self, runnable: Sequence[Target]) -> list[Target]:
        """Its targets that a device can run, best first. It may have none of the device's kind."""
        fitting = [target for target in runnable if target in self.modules]
        best = runnable[0]
        others = [target for target in self.modules if target.kind == best.kind]
        if others and not fitting:
            built = ", ".join(
                f"{each}" if each.systems == best.systems else f"{each} ({_only(each)})"
                for each in others
            )
            options = system.command_line(["--target", str(best), "--out", str(self.folder)])
            raise self._error(
                f"was built for {built}, and this device is {best}; "
                f"add to it with: tvmkern build {options}"
            )
        return fitting

    def kernels(self, target: Target) -> list[Kernel]:
        """By name alone, without their graphs. An earlier release's may be gone from this one."""
        names = (name.split(".") for name in self.modules.get(target, ()))
        return [Kernel(*parts) for parts in names if len(parts) == 3]

    def with_graph(self, kernel: Kernel, target: Target) -> Kernel:
        """A fused kernel's graph is in its module. A damaged one leaves the kernel as it is."""
        with suppress(BundleError):
            if kernel.is_fused and (found := self.load(kernel, target)):
                return kernel._replace(text=found[0].header["graph"])
        return kernel

    def load(self, kernel: Kernel, target: Target) -> tuple[Module, Path] | None:
        entry = self.modules.get(target, {}).get(str(kernel))
        if entry is None:
            return None
        path = self._inside(target.folder, entry.file)
        try:
            data = path.read_bytes()
            if hashlib.sha256(data).hexdigest() != entry.sha256:
                raise DamagedModuleError("its checksum does not match")
            return Module.decode(data).expect(kernel, target), path
        except (OSError, DamagedModuleError) as error:
            raise self._error(f"cannot supply {path.name}: {error}; build it again") from None

    def held(self, spec: Spec) -> Module | None:
        """This very module, if it holds it intact."""
        with suppress(BundleError):
            if (found := self.load(spec.kernel, spec.target)) and found[1].name == spec.file_name:
                return found[0]
        return None

    def _add(self, specs: Iterable[Spec]) -> None:
        before = self._files()
        for spec in specs:
            data, path = spec.path.read_bytes(), self._inside(spec.target.folder, spec.file_name)
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(data)
            entry = Entry(path.name, hashlib.sha256(data).hexdigest())
            self.modules.setdefault(spec.target, {})[str(spec.kernel)] = entry
        listing = {
            str(target): {kernel: entry._asdict() for kernel, entry in entries.items()}
            for target, entries in self.modules.items()
        }
        systems = {str(target): target.systems for target in self.modules}
        manifest = {"format": FORMAT, "tvm": TVM_VERSION, "systems": systems, "modules": listing}
        with replacing(self.folder / MANIFEST) as file:
            file.write(json.dumps(manifest, indent=1, sort_keys=True).encode() + b"\n")
        for names in before - self._files():
            with suppress(FileNotFoundError, PermissionError):  # Windows keeps a file that is open
                self._inside(*names).unlink()

    def _files(self) -> set[tuple[str, str]]:
        return {(t.folder, e.file) for t, entries in self.modules.items() for e in entries.values()}


def _only(target: Target) -> str:
    return f"{' and '.join(target.systems)} only"


def add(folder: Path, specs: Iterable[Spec]) -> None:
    """Copy cached modules to a new or existing bundle. The manifest changes last, in one step."""
    from filelock import FileLock

    with FileLock(private_folder("locks") / "bundles"):
        Bundle(folder, may_be_new=True)._add(specs)
