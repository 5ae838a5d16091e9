"""What every backend's `generate` shares: TVM's code generators, and external tools."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tvm
from tvm import tirx

Functions = Mapping[str, tirx.PrimFunc]


class Generated(NamedTuple):
    code: bytes
    source: str
    placement: dict[str, dict[str, Any]]
    """For each entry, what its runtime needs to find it in the code."""


class ToolError(Exception):
    """An external tool is missing or has failed; the message is meant for the user."""


def generate_with_tvm(functions: Functions, target: tvm.target.Target) -> Any:
    """Kernels are flat TIR already, so no pass runs before the code generator."""
    module = tvm.IRModule(dict(functions))
    return tvm.get_global_func(f"target.build.{target.kind.name}")(module, target)


def run_tool(names: Sequence[str], arguments: Sequence[str], cure: str) -> None:
    """Run the first of `names` that is installed."""
    tool = next(filter(None, map(shutil.which, names)), None)
    if tool is None:
        raise ToolError(f"{names[0]} is not on PATH; {cure}")
    try:
        done = subprocess.run(
            [tool, *arguments], input="", capture_output=True, errors="replace", check=False
        )
    except OSError as error:
        raise ToolError(f"{tool} cannot be run ({error.strerror}); {cure}") from None
    if done.returncode:
        lines = (done.stderr + done.stdout).strip().splitlines() or ["no message"]
        cause = next((line for line in lines if "error" in line.lower()), lines[0])
        raise ToolError(f"{names[0]} failed: {cause.strip()}")
