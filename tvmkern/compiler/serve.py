"""The compiler process: a JSON request a line on standard input, a JSON reply a line."""

from __future__ import annotations

import json
import os
import sys
import traceback
from importlib import metadata
from io import TextIOWrapper
from typing import Any, cast

from .. import system
from ..language.kernel import Kernel
from ..store.builder import REPLY
from ..store.cache import TVM_VERSION, Spec
from ..store.files import private_folder, replacing
from ..store.targets import Target
from . import nvrtc, tools

_IDLE_SECONDS = 60


def main() -> None:
    sys.setrecursionlimit(10_000)  # schedules recurse down an expression, which may be deep
    sys.modules["torch"] = None  # type: ignore[assignment]  # TVM would import it, slowly
    if not os.environ.get("TVMKERN_DEBUG"):
        # Importing TVM raises hundreds of errors, and on Windows tracing each one's C++ is slow.
        os.environ["TVM_TRACEBACK_LIMIT"] = "0"
    for stream in (sys.stdout, sys.stderr):  # as the caller reads them, whatever the code page
        cast(TextIOWrapper, stream).reconfigure(encoding="utf-8", errors="backslashreplace")
    while system.wait_for_pipe(sys.stdin, _IDLE_SECONDS) and (line := sys.stdin.readline()):
        print(REPLY + json.dumps(_serve(json.loads(line))), flush=True)
    os._exit(0)


def _serve(request: dict[str, Any]) -> dict[str, Any]:
    """A request with no kernel only asks whether its target can be compiled for, and with what."""
    target = Target(*request["target"])
    try:
        toolchain = _toolchain(target)
        if "kernel" in request:
            os.environ["TVMKERN_CACHE"] = request["cache"]
            kernel = Kernel(*request["kernel"])
            _build(Spec(kernel, target, request["tuned"], request["origins"]), toolchain)
    except ImportError as error:
        return {"error": f"{error}; install tvmkern with its dependencies, or use a bundle"}
    except OSError as error:
        return {"error": f"{error}; TVMKERN_CACHE and TMPDIR must be writable folders with room"}
    except Exception as error:
        traceback.print_exc()
        return {"error": tools.cause(str(error) or type(error).__name__)}
    return {"toolchain": toolchain}


def _toolchain(target: Target) -> str | None:
    """NVRTC's version, for CUDA, whose modules depend on it. Raises if any tool is missing."""
    if (installed := metadata.version("apache-tvm")) != TVM_VERSION:
        raise tools.ToolError(f"apache-tvm is {installed}; install apache-tvm=={TVM_VERSION}")
    if target.kind == "vulkan":
        tools.glslang()
    if target.kind != "cuda":
        return None
    nvrtc.nearest(target.arch)
    return nvrtc.version()


def _build(spec: Spec, toolchain: str | None) -> None:
    from filelock import FileLock

    private_folder("modules", spec.target.folder)
    with FileLock(private_folder("locks") / f"{spec.target.folder}.{spec.kernel}"):
        if (cached := spec.cached()) and cached.toolchain == toolchain:
            return
        from .lower import compile_module

        data = compile_module(spec)
        with replacing(spec.path, mode=0o644) as file:
            file.write(data)
