"""Vulkan: GLSL from our own printer, compiled by glslang to SPIR-V. No GPU is needed.

TVM's wheels have no Vulkan code generator. A module's code is one SPIR-V module for each entry,
laid end to end, so that a driver compiles only the entries that are launched.
"""

from __future__ import annotations

import tempfile
from pathlib import Path

import tvm

from ..codegen import Functions, Generated, run_tool
from .statements import shader


def generate(functions: Functions, target: tvm.target.Target, arch: str) -> Generated:
    sources = {name: shader(function) for name, function in functions.items()}
    code, placement = b"", {}
    for name, source in sources.items():
        start = len(code)
        code += _spirv(source)
        placement[name] = {"start": start, "stop": len(code)}
    listing = "\n".join(f"// {name}\n{source}" for name, source in sources.items())
    return Generated(code, listing, placement)


def _spirv(source: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source_file, code_file = Path(folder, "entry.comp"), Path(folder, "entry.spv")
        source_file.write_text(source)
        run_tool(
            ["glslang", "glslangValidator"],
            ["--target-env", "vulkan1.2", "-g0", "-o", str(code_file), str(source_file)],
            "install it (Debian: glslang-tools), or set TVMKERN_BUNDLE to a bundle built where "
            "it is installed",
        )
        return code_file.read_bytes()
