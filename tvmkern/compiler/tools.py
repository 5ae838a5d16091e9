"""The external programs that compile generated source, and their errors. It imports no TVM."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Sequence

_MOST_LINES = 3


class ToolError(Exception):
    """An external tool is missing or has failed; the message is meant for the user."""


def cause(log: str) -> str:
    """A compiler's output as one line: the first errors that it reports, or else how it ends."""
    lines = [line.strip() for line in log.splitlines() if line.strip()] or ["no message"]
    # A line that ends in a colon only announces what follows.
    errors = [line for line in lines if "error" in line.lower() and not line.endswith(":")]
    return "; ".join(errors[:_MOST_LINES] or lines[-_MOST_LINES:])


def glslang() -> str:
    tool = shutil.which("glslang") or shutil.which("glslangValidator")
    if tool is None:
        raise ToolError(
            "glslang is not on PATH; install it (Debian: glslang-tools), or set TVMKERN_BUNDLE to "
            "a bundle built where it is installed"
        )
    return tool


def run(tool: str, arguments: Sequence[str]) -> None:
    try:
        done = subprocess.run(
            [tool, *arguments], input="", capture_output=True, errors="replace", check=False
        )
    except OSError as error:
        raise ToolError(f"{tool} cannot be run ({error.strerror}); install it again") from None
    if done.returncode:
        raise ToolError(f"{tool} failed: {cause(done.stderr + done.stdout)}")
