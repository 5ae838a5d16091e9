"""The compiler process: a JSON request a line on standard input, a JSON reply a line."""

from __future__ import annotations

import json
import os
import select
import sys
import traceback
from importlib import metadata
from typing import Any

from ..runtime.builder import REPLY
from ..runtime.cache import TVM_VERSION, Spec
from ..runtime.catalogue import Kernel
from ..runtime.files import private_folder, replacing
from ..runtime.targets import Target

_IDLE_SECONDS = 60


def main() -> None:
    sys.modules["torch"] = None  # type: ignore[assignment]  # TVM would import it, slowly
    while select.select([sys.stdin], [], [], _IDLE_SECONDS)[0] and (line := sys.stdin.readline()):
        print(REPLY + json.dumps({"error": _serve(json.loads(line))}), flush=True)
    os._exit(0)


def _serve(request: dict[str, Any]) -> str | None:
    """What went wrong, in one line."""
    kernel, target, tuned, origins = request["spec"]
    os.environ["TVMKERN_CACHE"] = request["cache"]
    try:
        _build(Spec(Kernel(*kernel), Target(*target), tuned, origins))
    except ImportError as error:
        return f"{error}; install tvmkern with its dependencies, or use a bundle"
    except OSError as error:
        return f"{error}; TVMKERN_CACHE and TMPDIR must be writable folders with room"
    except Exception as error:
        traceback.print_exc()
        return (str(error).strip().splitlines() or [type(error).__name__])[0]
    return None


def _build(spec: Spec) -> None:
    from filelock import FileLock

    private_folder("modules", spec.target.folder)
    with FileLock(private_folder("locks") / f"{spec.target.folder}.{spec.kernel}"):
        if spec.cached():
            return
        if (installed := metadata.version("apache-tvm")) != TVM_VERSION:
            raise RuntimeError(f"apache-tvm is {installed}; install apache-tvm=={TVM_VERSION}")
        from .lower import compile_module

        data = compile_module(spec)
        with replacing(spec.path) as file:
            file.write(data)
