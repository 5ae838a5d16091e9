"""A GPU's peers: PyTorch, which is the reference, `torch.compile`, CuPy and CUB, on `cuda:0`."""

from __future__ import annotations

import ctypes
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy
import torch
from cupyx.scipy import ndimage

import tvmkern as tk

from .cases import BINS, Case, parts

Peers = dict[str, Callable[[], Any]]
_SOURCE = Path(__file__).with_name("cub.cu")
_LIBRARY = _SOURCE.parents[2] / "build" / "cub.so"
_WORTH_COMPILING = 1 << 26
_FUSED = {
    "saturating_add": cupy.ElementwiseKernel("T a, T b", "T c", "c = min(a + b, 255)"),
    "saturating_sub": cupy.ElementwiseKernel("T a, T b", "T c", "c = max(a - b, 0)"),
}


class Gpu:
    def __init__(self, device: tk.Device) -> None:
        self._device = device
        if not _LIBRARY.exists():
            _LIBRARY.parent.mkdir(exist_ok=True)
            flags = ["-O3", "-w", "-arch=native", "-shared", "-Xcompiler", "-fPIC"]
            subprocess.run(["nvcc", *flags, "-o", _LIBRARY, _SOURCE], check=True)
        self._cub = ctypes.CDLL(str(_LIBRARY))
        self._scratch = torch.empty(1 << 26, dtype=torch.uint8, device="cuda")
        self.versions = {m.__name__: m.__version__ for m in (torch, cupy)}
        torch.manual_seed(0)

    def random(self, size: int, dtype: str) -> Any:
        if "float" in dtype:
            return torch.rand(size, dtype=getattr(torch, dtype), device="cuda")
        return torch.randint(0, 256, (size,), dtype=getattr(torch, dtype), device="cuda")

    def ours(self, x: Any) -> tk.Array:
        return tk.asarray(x, self._device)

    def wait(self) -> None:
        torch.cuda.synchronize()
        if self._device.kind != "cuda":
            self._device.synchronize()

    def copier(self, x: Any) -> Callable[[], Any]:
        to = torch.empty_like(x)
        return lambda: to.copy_(x)

    def agree(self, found: Any, wanted: Any, tolerance: float) -> bool:
        found, wanted = (_tensor(each).reshape(-1) for each in (found, wanted))
        if found.shape != wanted.shape:
            return False
        if not (found.is_floating_point() or wanted.is_floating_point()):
            return torch.equal(found.to(wanted.dtype), wanted)
        return torch.allclose(found.to(wanted.dtype), wanted, tolerance, tolerance)

    def exact(self, case: Case, x: Any, axis: int, other: Any) -> Callable[[], Any] | None:
        """In float64, for float sums, in which PyTorch's own error could be the larger."""
        if case.option == "where":
            return _masked(case, x.double(), axis, other)
        if case.option == "weights":
            return _cupy_counts(case, x, axis, other.double())
        if (
            case.op in ("sum", "mean", "nanmean", "var", "stats", "cumsum")
            and x.is_floating_point()
        ):
            return _torch(case, x.double(), axis, None)
        return None

    def peers(self, case: Case, x: Any, axis: int, other: Any) -> Peers:
        if case.option == "where":
            eager = _masked(case, x, axis, other)
            return _present({"PyTorch": eager, "torch.compile": _compiled(case, x, eager)})
        if case.option:
            return {"CuPy": _cupy_counts(case, x, axis, other)}
        arrays = cupy.from_dlpack(x), axis, cupy.from_dlpack(other)
        found = {
            "PyTorch": (eager := _torch(case, x, axis, other)),
            "torch.compile": _compiled(case, x, eager),
            "CuPy": _cupy(case, *arrays),
            "CUB": self._with_cub(case, x),
        }
        return _present(found)

    def _with_cub(self, case: Case, x: Any) -> Callable[[], Any] | None:
        op = case.op.removeprefix("nan")
        function = getattr(self._cub, f"{op}_{case.dtype}", None)
        segmented = op in ("sum", "max") and case.regime in ("long rows", "rows of 4")
        if not function or not (case.regime == "whole" or segmented):
            return None
        rows, length = x.numel() // x.shape[-1], x.shape[-1]
        wide = x.dtype if x.is_floating_point() or op == "max" else torch.int64
        size, dtype = {"cumsum": (length, wide), "argmax": (2, torch.int64)}.get(op, (rows, wide))
        if case.family == "histogram":
            size, dtype = BINS, torch.int32
        scratch = ctypes.c_void_p(self._scratch.data_ptr()), ctypes.c_size_t(len(self._scratch))

        def call() -> Any:
            out = torch.empty(size, dtype=dtype, device="cuda")
            function(
                *scratch,
                ctypes.c_void_p(x.data_ptr()),
                ctypes.c_void_p(out.data_ptr()),
                rows,
                length,
            )
            return out[:1] if op == "argmax" else out

        return call


def _present(peers: dict[str, Any]) -> Peers:
    return {name: call for name, call in peers.items() if call}


def _tensor(x: Any) -> Any:
    if isinstance(x, tk.Array):
        x = x.to("cuda")
    tensor = torch.from_dlpack(x)
    return tensor.view(torch.int64) if tensor.dtype == torch.uint64 else tensor


def _compiled(case: Case, x: Any, eager: Any) -> Any:
    """For this very shape. It cannot trace a count, and adds only overhead to a small call."""
    if eager is None or case.family == "histogram" or x.nbytes < _WORTH_COMPILING:
        return None
    torch.compiler.reset()
    return torch.compile(eager, fullgraph=True, dynamic=False)


def _masked(case: Case, x: Any, axis: int, other: Any) -> Callable[[], Any]:
    """Neither PyTorch nor CuPy has `where=`, so this is what their users write in its place."""
    mask = case.with_option(x, axis, other)[1]["where"]

    def mean(y: Any) -> Any:
        total = torch.where(mask, y, 0).sum(axis, keepdim=True)
        return (total if y.is_floating_point() else total.double()) / mask.sum(axis, keepdim=True)

    return {
        "sum": lambda: torch.where(mask, x, 0).sum(axis),
        "max": lambda: torch.where(mask, x, 0).amax(axis),
        "mean": lambda: mean(x),
        "var": lambda: mean((x - mean(x)) ** 2),
    }[case.op]


def _cupy_counts(case: Case, x: Any, axis: int, other: Any) -> Callable[[], Any]:
    x, options = case.with_option(cupy.from_dlpack(x), axis, cupy.from_dlpack(other))
    if case.option == "edges":
        options["bins"] = cupy.asarray(options["bins"])
    function = getattr(cupy, case.op)
    return lambda: parts(function(x, **options))[0]


def _torch(case: Case, x: Any, axis: int, other: Any) -> Callable[[], Any] | None:
    def real() -> Any:
        return x if x.is_floating_point() else x.double()

    def counts(each: Any) -> Any:
        return (
            torch.histc(each, BINS, 0, 1)
            if x.is_floating_point()
            else torch.bincount(each, minlength=BINS)
        )

    def pool(y: Any) -> Any:
        return torch.nn.functional.max_pool1d(y, case.window, 1, case.window // 2)

    if case.window:
        if axis != x.ndim - 1 or case.window > 301 or not x.is_floating_point():
            return None
        rows = x.reshape(-1, 1, x.shape[-1])
        return (lambda: pool(-pool(-rows))) if case.op == "opening" else (lambda: -pool(-rows))
    if case.family == "histogram":
        if case.regime == "long rows":  # one bincount, with each row's bins apart
            offsets = torch.arange(len(x), device="cuda", dtype=torch.int32)[:, None] * BINS
            scale = BINS if x.is_floating_point() else 1
            return lambda: torch.bincount(
                ((x * scale).int() + offsets).ravel(), minlength=len(x) * BINS
            )
        return lambda: torch.stack([counts(each) for each in x.reshape(len(x), -1).T])
    if case.op == "cumsum" and case.regime == "rows of 4":  # far faster than along the short axis
        return lambda: x.T.contiguous().cumsum(0).T
    return {
        "sum": lambda: x.sum(axis),
        "mean": lambda: x.mean(axis, dtype=None if x.is_floating_point() else torch.float64),
        "nanmean": lambda: x.nanmean(axis),
        "max": lambda: x.amax(axis),
        "nanmax": lambda: x.amax(axis),
        "minmax": lambda: tuple(x.aminmax(dim=axis if x.ndim > 1 else None)),
        "argmax": lambda: x.argmax(axis),
        "count_nonzero": lambda: x.count_nonzero(axis),
        "var": lambda: real().var(axis, correction=0),
        "stats": lambda: (
            x.amin(axis),
            x.amax(axis),
            *torch.std_mean(real(), axis, correction=0)[::-1],
        ),
        "cumsum": lambda: x.cumsum(axis),
        "saturating_add": lambda: x + torch.minimum(other, ~x),
        "saturating_sub": lambda: x - torch.minimum(x, other),
    }[case.op]


def _cupy(case: Case, x: Any, axis: int, other: Any) -> Callable[[], Any] | None:
    def window() -> Any:
        eroded = ndimage.minimum_filter1d(x, case.window, axis, mode="nearest")
        return (
            ndimage.maximum_filter1d(eroded, case.window, axis, mode="nearest")
            if case.op == "opening"
            else eroded
        )

    if case.window:
        return window
    if case.family == "arithmetic":
        return lambda: _FUSED[case.op](x, other)
    if case.family == "histogram":
        if case.regime != "whole":
            return None
        return (
            (lambda: cupy.bincount(x, minlength=BINS))
            if case.op == "bincount"
            else (lambda: cupy.histogram(x, BINS, (0, 1))[0])
        )
    # CuPy gives each result one block, which takes a second for the few results of these cases.
    few_results = case.regime == "RGB" or (
        case.regime == "whole"
        and case.op not in ("sum", "mean", "max", "minmax", "argmax", "cumsum")
    )
    if few_results and x.nbytes > 1 << 24 and case.op != "cumsum":
        return None
    names = {"minmax": ("min", "max"), "stats": ("min", "max", "mean", "std")}.get(
        case.op, (case.op,)
    )
    return lambda: [getattr(cupy, name)(x, axis=axis if x.ndim > 1 else None) for name in names]
