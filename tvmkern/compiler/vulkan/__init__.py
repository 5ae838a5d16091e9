"""Vulkan: GLSL from our own printer, compiled by glslang to SPIR-V. No GPU is needed.

TVM's wheels have no Vulkan code generator. A module's code is one SPIR-V module for each entry,
laid end to end, so that a driver compiles only the entries that are launched.
"""

from __future__ import annotations

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tvm

from .. import tools
from ..codegen import Functions, Generated
from .statements import shader


def generate(functions: Functions, target: tvm.target.Target, arch: str) -> Generated:
    sources, compiled = {}, {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # glslang works while the next is printed
        for name, function in functions.items():
            sources[name] = shader(function)
            compiled[name] = pool.submit(_spirv, sources[name])
    code, placement = b"", {}
    for name, spirv in compiled.items():
        start = len(code)
        code += spirv.result()
        placement[name] = {"start": start, "stop": len(code)}
    listing = "\n".join(f"// {name}\n{source}" for name, source in sources.items())
    return Generated(code, listing, placement)


def _spirv(source: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source_file, code_file = Path(folder, "entry.comp"), Path(folder, "entry.spv")
        source_file.write_text(source)
        options = ["--target-env", "vulkan1.2", "-g0"]
        tools.run(tools.glslang(), [*options, "-o", str(code_file), str(source_file)])
        return code_file.read_bytes()
