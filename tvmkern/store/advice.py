"""The error for a module that is missing, with the one command that supplies it."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .._errors import KernelNotBuiltError
from ..language.kernel import Kernel
from .bundle import TELLTALES
from .targets import Target


class Miss(NamedTuple):
    """The runtime knows only a kernel. The layers above it add the call that needed it."""

    kernel: Kernel
    target: Target
    bundle: Path | None
    problem: str
    held: Sequence[Kernel] = ()
    """What the bundle has for the target."""
    op: str = ""
    dtypes: Sequence[str] = ()

    def error(self) -> KernelNotBuiltError:
        op, dtypes = self.op or self.kernel.op, self.dtypes or [self.kernel.dtype]
        options = ["--target", str(self.target), "--op", op]
        options += [word for dtype in dict.fromkeys(dtypes) for word in ("--dtype", dtype)]
        if (TELLTALES.get(op, ""), self.kernel.dtype) in (each[:2] for each in self.held):
            options = ["--update", str(self.bundle), *options]
        elif self.bundle:
            options += ["--out", str(self.bundle)]
        error = KernelNotBuiltError(
            f"{op} of {dtypes[0]} {self.problem}; run: tvmkern build {shlex.join(options)}"
        )
        error._miss = self  # type: ignore[attr-defined]
        return error


def miss_of(error: KernelNotBuiltError) -> Miss | None:
    """None if the error is a compiler's, which no command of ours can mend."""
    return getattr(error, "_miss", None)
