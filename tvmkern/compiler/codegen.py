"""What every backend's `generate` shares: its result, and TVM's code generators."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import tvm
from tvm import tirx

Functions = Mapping[str, tirx.PrimFunc]


class Generated(NamedTuple):
    code: bytes
    source: str
    placement: dict[str, dict[str, Any]]
    """For each entry, what its runtime needs to find it in the code."""
    header: Mapping[str, Any] = {}
    """What the module's header must say about the code."""


def generate_with_tvm(functions: Functions, target: tvm.target.Target) -> Any:
    """Kernels are flat TIR already, so no pass runs before the code generator."""
    # Beside a GPU, TVM would also compile what it prints, which lacks our prelude.
    os.environ["TVM_COMPILE_FORCE_FALLBACK"] = "1"
    module = tvm.IRModule(dict(functions))
    return tvm.get_global_func(f"target.build.{target.kind.name}")(module, target)
