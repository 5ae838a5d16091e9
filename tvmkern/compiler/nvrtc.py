"""NVRTC, NVIDIA's CUDA compiler as a library. It needs no GPU, no headers and no C++ compiler."""

from __future__ import annotations

import ctypes
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any

from .. import system
from .tools import ToolError, cause

_INSTALL = "run: " + system.command_line(["pip", "install", "tvmkern[cuda]"])


@cache
def _library() -> ctypes.CDLL:
    from cuda import pathfinder

    # With the wheels of both CUDA 13 and 12, pathfinder takes 13 unless 12 is loaded already.
    # 12 serves more cards and drivers, and installing it is the cure that our errors name.
    with suppress(metadata.PackageNotFoundError):
        metadata.distribution("nvidia-cuda-nvrtc")
        for file in metadata.files("nvidia-cuda-nvrtc-cu12") or ():
            if file.name == system.NVRTC_12:
                ctypes.CDLL(str(file.locate()))
    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)
    except pathfinder.DynamicLibNotFoundError:
        raise ToolError(f"NVRTC 12 or later, CUDA's compiler, was not found; {_INSTALL}") from None


def _call(name: str, *arguments: Any) -> None:
    library = _library()
    if status := getattr(library, name)(*arguments):
        library.nvrtcGetErrorString.restype = ctypes.c_char_p
        raise ToolError(f"{name} failed with {library.nvrtcGetErrorString(status).decode()}")


def version() -> str:
    """Such as "12.9"."""
    major, minor = ctypes.c_int(), ctypes.c_int()
    _call("nvrtcVersion", ctypes.byref(major), ctypes.byref(minor))
    return f"{major.value}.{minor.value}"


def nearest(arch: str) -> str:
    """What to compile for: `arch`, or else the newest older one that it knows, as PTX alone."""
    count, wanted = ctypes.c_int(), int(arch.removeprefix("sm_"))
    _call("nvrtcGetNumSupportedArchs", ctypes.byref(count))
    known = (ctypes.c_int * count.value)()
    _call("nvrtcGetSupportedArchs", known)
    if wanted < min(known):
        cure = "use another device" if version().startswith("12.") else _INSTALL
        raise ToolError(f"NVRTC {version()} needs sm_{min(known)} or later, not {arch}; {cure}")
    return arch if wanted in known else f"compute_{max(n for n in known if n < wanted)}"


def _output(program: ctypes.c_void_p, kind: str) -> bytes:
    size = ctypes.c_size_t()
    _call(f"nvrtcGet{kind}Size", program, ctypes.byref(size))
    output = ctypes.create_string_buffer(size.value)
    if size.value:
        _call(f"nvrtcGet{kind}", program, output)
    return output.raw


def compile_source(source: str, arch: str) -> tuple[bytes, bytes]:
    """Machine code, which is empty for a card that is newer than this compiler, and PTX.

    There is no fast math: subnormals stay, and division and square roots are rounded correctly.
    """
    options = [f"--gpu-architecture={nearest(arch)}".encode(), b"--disable-warnings"]
    if version() != "12.0":  # which makes a quarter more code of it
        options.append(b"--split-compile=4")  # threads, which share the module's kernels
    program = ctypes.c_void_p()
    _call("nvrtcCreateProgram", ctypes.byref(program), source.encode(), b"module.cu", 0, None, None)
    try:
        listed = (ctypes.c_char_p * len(options))(*options)
        if _library().nvrtcCompileProgram(program, len(options), listed):
            log = _output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise ToolError(f"NVRTC {version()} failed: {cause(log)}")
        return _output(program, "CUBIN"), _output(program, "PTX")
    finally:
        _call("nvrtcDestroyProgram", ctypes.byref(program))
