"""The module cache. A file's name holds a key over everything that shaped the module."""

from __future__ import annotations

import hashlib
import json
import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .. import schedules, system
from ..language.kernel import Kernel
from . import logs
from .files import cache_folder
from .module import FORMAT, DamagedModuleError, Module
from .targets import Target

TVM_VERSION = "0.27.0.post1"
_PACKAGE = Path(__file__).parent.parent
_SCHEDULES = Path(schedules.__file__).parent
"""Beside the package, not in it, in a checkout without symbolic links."""
_NOT_CODE = re.compile(
    r"""
    \#.*                                   # a comment
    | \n[ ]*\"\"\"[\s\S]*?\"\"\"(?=\n)     # a docstring: a string that is whole lines
    | \A\"\"\"[\s\S]*?\"\"\"
    | (?P<string>\"\"\"[\s\S]*?\"\"\" | "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*')
    """,
    re.VERBOSE,
)


@cache
def _source_digest(kind: str) -> str:
    """Of the expressions, and of the schedules and compiler files that this kind of target uses."""
    templates = "cpu" if kind == "cpu" else "gpu"
    folders = ("builder", "forms", "fused", "general", "ranks", templates)
    compiler = ["lower", "codegen", f"{kind}*", f"{kind}/*", *(["nvrtc"] if kind == "cuda" else [])]
    sources = [
        *((_PACKAGE, f"language/{name}.py") for name in ("kernel", "dtypes", "lengths")),
        (_PACKAGE, "expressions/**/*.py"),
        (_SCHEDULES, "*.py"),
        *((_SCHEDULES, f"{folder}/**/*.py") for folder in folders),
        *((_PACKAGE, f"compiler/{name}.py") for name in compiler),
    ]
    digest = hashlib.sha256()
    for root, pattern in sources:
        for path in sorted(root.glob(pattern)):  # read as text, so line endings do not count
            digest.update(code_of(path.read_text("utf-8")).encode())
    return digest.hexdigest()


def code_of(source: str) -> str:
    """Python source without its comments, docstrings and blank lines.

    A warm start would spend far longer on parsing it. This relies on the formatter's style.
    """
    lines = _NOT_CODE.sub(r"\g<string>", source).splitlines()
    return "\n".join(filter(None, map(str.rstrip, lines)))


def cached_kernels(target: Target) -> list[Kernel]:
    """By name alone. Their modules may be outdated."""
    try:
        paths = (cache_folder() / "modules" / target.folder).glob("*.*.*.*.tkm")
        return list(dict.fromkeys(Kernel(*path.name.split(".")[:3]) for path in paths))
    except ImportError:  # an installation that only runs bundles has no default cache
        return []


class Spec(NamedTuple):
    """One module: all that the compiler needs to know to build it."""

    kernel: Kernel
    target: Target
    tuned: dict[str, dict[str, int]]
    """The parameters that differ from the defaults, by regime."""
    origins: dict[str, str]
    """Which log tuned each regime."""

    @staticmethod
    def best(kernel: Kernel, target: Target, device_name: str | None = None) -> Spec:
        return Spec(kernel, target, *logs.tuned(kernel, target, device_name))

    @property
    def file_name(self) -> str:
        named = str(self.kernel), *self[1:]  # a kernel's name stands for its graph
        facts = json.dumps(
            [FORMAT, TVM_VERSION, _source_digest(self.target.kind), *named], sort_keys=True
        )
        return f"{self.kernel}.{hashlib.sha256(facts.encode()).hexdigest()[:16]}.tkm"

    @property
    def path(self) -> Path:
        return cache_folder() / "modules" / self.target.folder / self.file_name

    def cached(self) -> Module | None:
        """None if it is missing or damaged, or if another user could have written it."""
        try:
            with self.path.open("rb") as file:
                if system.others_can_write(os.fstat(file.fileno())):
                    return None
                return Module.decode(file.read()).expect(self.kernel, self.target)
        except (OSError, DamagedModuleError):
            return None
