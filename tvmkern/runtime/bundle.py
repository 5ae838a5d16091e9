"""Bundles: relocatable folders of modules, listed with their checksums in `manifest.json`."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from .._errors import BundleError
from .cache import TVM_VERSION, Spec
from .catalogue import Kernel
from .files import replacing
from .module import DamagedModuleError, Module
from .targets import Target

FORMAT = 1
MANIFEST = "manifest.json"

Listing = dict[str, dict[str, dict[str, str]]]
"""Target -> kernel -> {"file", "sha256"}."""


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            if manifest["format"] > FORMAT:
                raise self._error(
                    f"has format {manifest['format']}, and this release reads up to {FORMAT}; upgrade tvmkern"
                )
            self.modules: Listing = manifest["modules"]
            self.targets = [Target.parse(target) for target in self.modules]
            for entry in (entry for listed in self.modules.values() for entry in listed.values()):
                if not re.fullmatch(r"\w[\w.]*\.tkm", entry["file"]) or not entry["sha256"]:
                    raise self._error(f"lists {entry['file']!r}, which is not a module's name")
        except OSError as error:
            raise self._error(f"has no readable {MANIFEST} ({error.strerror})") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise self._error(f"has a damaged {MANIFEST}; build it again") from None

    def _error(self, problem: str) -> BundleError:
        return BundleError(f"the bundle {self.folder} {problem}")

    def fitting(self, runnable: Sequence[Target]) -> list[Target]:
        """Its targets that a device can run, best first. It may have none of the device's kind."""
        fitting = [target for target in runnable if target in self.targets]
        others = [str(target) for target in self.targets if target.kind == runnable[0].kind]
        if others and not fitting:
            raise self._error(
                f"was built for {', '.join(others)}, and this device is {runnable[0]}"
            )
        return fitting

    def load(self, kernel: Kernel, target: Target) -> tuple[Module, Path] | None:
        entry = self.modules[str(target)].get(str(kernel))
        if entry is None:
            return None
        path = self.folder / target.folder / entry["file"]
        try:
            if not path.resolve().is_relative_to(self.folder.resolve()):
                raise DamagedModuleError("it is a link to a file outside the bundle")
            data = path.read_bytes()
            if hashlib.sha256(data).hexdigest() != entry["sha256"]:
                raise DamagedModuleError("its checksum does not match")
            module = Module.decode(data)
            if (module.header["kernel"], module.header["target"]) != (str(kernel), str(target)):
                raise DamagedModuleError(
                    f"it holds {module.header['kernel']} for {module.header['target']}"
                )
        except (OSError, DamagedModuleError) as error:
            raise self._error(f"cannot supply {path.name}: {error}; build it again") from None
        return module, path


def check_destination(folder: Path) -> None:
    """Refuse, before anything is compiled, a place where no bundle can be written."""
    if (folder / MANIFEST).exists():
        Bundle(folder)
    elif folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; a bundle is a folder")


def write(folder: Path, specs: Iterable[Spec]) -> None:
    """Add cached modules to a new or existing bundle. The manifest changes last, in one step."""
    modules = Bundle(folder).modules if (folder / MANIFEST).exists() else {}
    outdated = []
    for spec in specs:
        data, path = spec.path.read_bytes(), folder / spec.target.folder / spec.file_name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_bytes() != data:
            with replacing(path) as file:
                file.write(data)
        listed = modules.setdefault(str(spec.target), {})
        old = listed.get(str(spec.kernel))
        if old and old["file"] != path.name:
            outdated.append(path.with_name(old["file"]))
        listed[str(spec.kernel)] = {"file": path.name, "sha256": hashlib.sha256(data).hexdigest()}
    manifest = {"format": FORMAT, "tvm": TVM_VERSION, "modules": modules}
    text = json.dumps(manifest, indent=1, sort_keys=True).encode()
    if not (folder / MANIFEST).exists() or (folder / MANIFEST).read_bytes() != text:
        with replacing(folder / MANIFEST) as file:
            file.write(text)
    for path in outdated:
        path.unlink(missing_ok=True)
