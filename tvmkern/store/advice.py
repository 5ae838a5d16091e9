"""The error for a module that is missing, with the one command or call that supplies it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .. import system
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
    is_users: bool = False
    """Whether `op` is the name of a user's kernel, which only `tk.build` can be handed."""

    def error(self) -> KernelNotBuiltError:
        op, dtypes = self.op or self.kernel.op, self.dtypes or [self.kernel.dtype]
        cure = self.build_call(op) if self.is_users else f"run: {self._command(op, dtypes)}"
        error = KernelNotBuiltError(f"{op} of {dtypes[0]} {self.problem}; {cure}")
        error._miss = self  # type: ignore[attr-defined]
        return error

    def build_call(self, function: str) -> str:
        name = function if all(map(str.isidentifier, function.split("."))) else "f"
        out = f", out={str(self.bundle)!r}" if self.bundle else ""
        call = f"tk.build({name}, *args, **kwargs, target={str(self.target)!r}{out})"
        return f"with arguments like this call's, run: {call}"

    def _command(self, op: str, dtypes: Sequence[str]) -> str:
        options = ["--target", str(self.target), "--op", op]
        options += [word for dtype in dict.fromkeys(dtypes) for word in ("--dtype", dtype)]
        if (TELLTALES.get(op, ""), self.kernel.dtype) in (each[:2] for each in self.held):
            options = ["--update", str(self.bundle), *options]
        elif self.bundle:
            options += ["--out", str(self.bundle)]
        return f"tvmkern build {system.command_line(options)}"


def miss_of(error: KernelNotBuiltError) -> Miss | None:
    """None if the error is a compiler's, which no command of ours can mend."""
    return getattr(error, "_miss", None)
