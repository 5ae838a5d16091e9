"""A GPU's peers for users' kernels: PyTorch, eager and compiled for the shape, JAX and CuPy."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import cupy
import jax
import torch
from cupyx.scipy import ndimage, signal
from torch._higher_order_ops import associative_scan

from . import programs
from .programs import HIGH, LOW, RATE, WINDOW, along


class Peers:
    def __init__(self, flat: Any, shift: Any) -> None:
        self._arrays = [torch.from_numpy(each).cuda() for each in (flat, shift)]
        self.versions = {each.__name__: each.__version__ for each in (torch, jax, cupy)}
        self.copy = partial(torch.empty_like(self._arrays[0]).copy_, self._arrays[0])
        self._pending: Any = None

    def wait(self) -> None:
        jax.block_until_ready(self._pending)
        torch.cuda.synchronize()

    @staticmethod
    def take(result: Any, places: Any, axis: int) -> Any:
        chosen = torch.from_dlpack(jax.block_until_ready(result))
        return chosen.index_select(axis, torch.from_numpy(places).cuda()).cpu().numpy()

    def calls(self, name: str, shape: tuple[int, int], axis: int) -> dict[str, Callable[[], Any]]:
        cupy.get_default_memory_pool().free_all_blocks()
        torch.cuda.empty_cache()
        torch.compiler.reset()
        tensors = self._arrays[0].reshape(shape), self._arrays[1].unsqueeze(1 - axis)
        eager, scanning = _torch(axis)[name], partial(_torch_scanned, axis)
        compiled = torch.compile(scanning if name == "moving_average" else eager, dynamic=False)
        jitted, arrays = jax.jit(_jax(axis)[name]), [*map(jax.numpy.from_dlpack, tensors)]

        def with_jax() -> Any:
            self._pending = jitted(*arrays)
            return self._pending

        found = {
            "PyTorch": partial(eager, *tensors),
            "torch.compile": partial(compiled, *tensors),
            "JAX": with_jax,
            "CuPy": partial(_cupy(axis)[name], *map(cupy.from_dlpack, tensors)),
        }
        return {peer: call for peer, call in found.items() if _runs(peer, call)}


def _runs(peer: str, call: Callable[[], Any]) -> bool:
    try:
        call()
    except Exception as error:  # such as a function that the library lacks
        print(f"{peer} is left out: {error!r:.120}", file=sys.stderr)
        return False
    return True


def _chained(first: Any, second: Any) -> Any:
    """Two steps `state * factor + term` as one."""
    return first[0] * second[0], first[1] * second[0] + second[1]


def _torch_scanned(axis: int, x: Any, _: Any) -> Any:
    is_first = torch.arange(x.shape[axis], device=x.device).unsqueeze(1 - axis) == 0
    steps = torch.full_like(x, 1 - RATE), torch.where(is_first, x, x * RATE)
    return associative_scan(_chained, steps, axis)[1]


def _torch(axis: int) -> dict[str, Any]:
    def white_tophat(x: Any, _: Any) -> Any:
        size, margin = ((1, n) if axis else (n, 1) for n in (WINDOW, WINDOW // 2))
        margin = tuple(each * (side > 1) for each, side in zip(margin, size, strict=True))
        pool = partial(torch.nn.functional.max_pool2d, kernel_size=size, stride=1, padding=margin)
        return x - pool(-pool(-x[None]))[0]

    def moving_average(x: Any, _: Any) -> Any:
        states = [x.select(axis, 0)]
        for value in x.unbind(axis):
            states.append(torch.lerp(states[-1], value, RATE))
        return torch.stack(states[1:], axis)

    inside = along(axis, LOW, HIGH)
    return {
        "snv": lambda x, _: (x - x.mean(axis, True)) / x.std(axis, correction=0, keepdim=True),
        "centroid": lambda x, shift: (x * shift).sum(axis) / x.sum(axis),
        "logsumexp": lambda x, _: x.logsumexp(axis),
        "softmax": lambda x, _: x.softmax(axis),
        "running_maximum": lambda x, _: x.cummax(axis)[0],
        "squared_differences": lambda x, _: x.diff(dim=axis).square().sum(axis),
        "band": lambda x, shift: torch.trapezoid(x[inside], shift[inside], dim=axis),
        "moving_average": moving_average,
        "peak": lambda x, _: white_tophat(x, _).argmax(axis),
        "white_tophat": white_tophat,
    }


def _jax(axis: int) -> dict[str, Any]:
    xp, lax, size = jax.numpy, jax.lax, (1, WINDOW) if axis else (WINDOW, 1)

    def opening(x: Any) -> Any:
        eroded = lax.reduce_window(x, xp.inf, lax.min, size, (1, 1), "SAME")
        return lax.reduce_window(eroded, -xp.inf, lax.max, size, (1, 1), "SAME")

    def moving_average(x: Any, _: Any) -> Any:
        is_first = xp.expand_dims(xp.arange(x.shape[axis]), 1 - axis) == 0
        steps = xp.full_like(x, 1 - RATE), xp.where(is_first, x, x * RATE)
        return lax.associative_scan(_chained, steps, axis=axis)[1]

    forms = programs.whole_array(xp, axis, opening, partial(lax.cummax, axis=axis))
    return forms | {"moving_average": moving_average}


def _cupy(axis: int) -> dict[str, Any]:
    def opening(x: Any) -> Any:
        eroded = ndimage.minimum_filter1d(x, WINDOW, axis, mode="nearest")
        return ndimage.maximum_filter1d(eroded, WINDOW, axis, mode="nearest")

    forms = programs.whole_array(cupy, axis, opening, lambda x: cupy.maximum.accumulate(x, axis))
    return forms | {"moving_average": lambda x, _: programs.filtered(signal.lfilter, cupy, x, axis)}
