"""The module cache. A file's name holds a key over everything that shaped the module."""

from __future__ import annotations

import hashlib
import json
import os
import re
import stat
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..language.kernel import Kernel
from . import logs
from .files import cache_folder
from .module import FORMAT, DamagedModuleError, Module
from .targets import Target

TVM_VERSION = "0.27.0.post1"
_PACKAGE = Path(__file__).parent.parent
_NOT_CODE = re.compile(
    r"""
    \#.*                                   # a comment
    | \n[ ]*\"\"\"[\s\S]*?\"\"\"(?=\n)     # a docstring: a string that is whole lines
    | \A\"\"\"[\s\S]*?\"\"\"
    | (?P<string>\"\"\"[\s\S]*?\"\"\" | "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*')
    """,
    re.VERBOSE,
)
_OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH


@cache
def _source_digest(kind: str) -> str:
    """Of the expressions, and of the schedules and compiler files that this kind of target uses."""
    templates = "cpu" if kind == "cpu" else "gpu"
    folders = ("builder", "forms", "general", templates)
    patterns = [
        "language/kernel.py",
        "language/dtypes.py",
        "expressions/*.py",
        "schedules/*.py",
        *(f"schedules/{f}/**/*.py" for f in folders),
    ]
    compiler = ["lower", "codegen", f"{kind}*", f"{kind}/*", *(["nvrtc"] if kind == "cuda" else [])]
    patterns += [f"compiler/{name}.py" for name in compiler]
    digest = hashlib.sha256()
    for pattern in patterns:
        for path in sorted(_PACKAGE.glob(pattern)):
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
                status = os.fstat(file.fileno())
                if status.st_uid not in (os.geteuid(), 0) or status.st_mode & _OTHERS_WRITE:
                    return None
                return Module.decode(file.read()).expect(self.kernel, self.target)
        except (OSError, DamagedModuleError):
            return None
