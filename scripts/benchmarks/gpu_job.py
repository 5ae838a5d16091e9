"""A GPU's peers for the whole job and for odd layouts: PyTorch and CuPy, on the same tensors.

Without CUDA, PyTorch runs on the CPU and CuPy is left out, which serves only to try the suite.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

_HAS_CUDA = torch.cuda.is_available()
if _HAS_CUDA:
    import cupy
    from cupyx.scipy import ndimage

Functions = dict[str, Callable[[Any], Any]]


def _with_cupy(function: Callable[[Any], Any]) -> Functions:
    return {"CuPy": lambda x: function(cupy.from_dlpack(x))} if _HAS_CUDA else {}


def _with_compiled(function: Callable[[Any], Any]) -> Functions:
    """`torch.compile` compiles for the exact shape, when the race first calls it."""
    torch.compiler.reset()
    compiled = {"torch.compile": torch.compile(function, dynamic=False)} if _HAS_CUDA else {}
    return {"PyTorch": function, **compiled}


class Peers:
    def __init__(self) -> None:
        self.versions = {"torch": torch.__version__}
        if _HAS_CUDA:
            self.versions["cupy"] = cupy.__version__
        else:
            self.versions["torch"] += " (on the CPU)"

    def place(self, x: Any) -> Any:
        if not _HAS_CUDA:
            return torch.from_numpy(x)
        cupy.get_default_memory_pool().free_all_blocks()
        torch.cuda.empty_cache()
        return torch.from_numpy(x).cuda()

    def on_host(self, x: Any) -> Any:
        return x.cpu().numpy() if isinstance(x, torch.Tensor) else x.get()

    def wait(self) -> None:
        if _HAS_CUDA:
            torch.cuda.synchronize()

    def copier(self, x: Any) -> Callable[[], Any]:
        placed = self.place(x)
        return partial(torch.empty_like(placed).copy_, placed)

    def median(self, axis: int) -> Functions:
        def by_selection(x: Any) -> Any:
            """`torch.median` gives the lower of two middle values."""
            lower, count = x.median(axis).values, x.shape[axis]
            return lower if count % 2 else (lower + x.kthvalue(count // 2 + 1, axis).values) / 2

        def by_sorting(x: Any) -> Any:
            ordered, count = x.sort(axis).values, x.shape[axis]
            return (ordered.select(axis, (count - 1) // 2) + ordered.select(axis, count // 2)) / 2

        peers = {"PyTorch median": by_selection, "PyTorch sort": by_sorting}
        return peers | _with_cupy(lambda x: cupy.median(x, axis))

    def percentiles(self, q: Sequence[float]) -> Functions:
        def by_sorting(x: Any) -> Any:
            """`torch.quantile` refuses over 2**24 elements. The counts fit in int16."""
            ordered = (x.view(torch.int16) if x.dtype == torch.uint16 else x).ravel().sort().values
            places = [divmod((len(ordered) - 1) * each / 100, 1) for each in q]
            pairs = [(ordered[int(i) : int(i) + 2].double(), part) for i, part in places]
            return torch.stack([pair[0].lerp(pair[1], part) for pair, part in pairs])

        return {"PyTorch sort": by_sorting} | _with_cupy(lambda x: cupy.percentile(x, list(q)))

    def moving_median(self, window: int) -> Functions:
        inside = slice(window // 2, -(window // 2))
        peers = {"PyTorch": lambda x: x.unfold(1, window, 1).median(2).values}
        return peers | _with_cupy(lambda x: ndimage.median_filter(x, (1, window))[:, inside])

    def moving_median_share(self, window: int) -> float:
        """PyTorch copies each window, and CuPy sorts each."""
        return 1 / window

    def correlate(self, weights: Any) -> Functions:
        taps = self.place(weights.astype(np.float32))
        convolve = partial(torch.nn.functional.conv1d, weight=taps[None, None])
        peers = {"PyTorch": lambda x: convolve(x[:, None])[:, 0]}
        return peers | _with_cupy(lambda x: ndimage.correlate1d(x, cupy.from_dlpack(taps)))

    def correlate_frames(self, weights: Any) -> Functions:
        taps, half = self.place(weights.astype(np.float32)), len(weights) // 2

        def pytorch(x: Any) -> Any:
            padded = torch.cat([x[:half].flip(0), x, x[-half:].flip(0)]).flatten(1)[None]
            return torch.nn.functional.conv2d(padded, taps[None, None, :, None]).view(x.shape)

        cupys = _with_cupy(lambda x: ndimage.correlate1d(x, cupy.from_dlpack(taps), axis=0))
        return {"PyTorch": pytorch} | cupys

    def along(self, op: str, axis: Any, view: Callable[[Any], Any]) -> Functions:
        """`amax` stands in for `nanmax`, since the data has no NaN."""
        name = "amax" if op.endswith("max") and op != "argmax" else op
        options = {} if axis is None else {"dim": axis}
        options |= {"correction": 0} if op == "std" else {}
        peers = _with_compiled(lambda x: getattr(torch, name)(view(x), **options))
        return peers | _with_cupy(lambda x: getattr(cupy, op)(view(x), axis))

    def opening(self, size: tuple[int, ...]) -> Functions:
        box = size[-2:]
        pool = partial(torch.max_pool2d, kernel_size=box, stride=1, padding=[n // 2 for n in box])
        peers = _with_compiled(lambda x: pool(-pool(-x[None].float()))[0])
        return peers | _with_cupy(lambda x: ndimage.grey_opening(x, size, mode="nearest"))

    def bincount(self, bins: int) -> Functions:
        def count(x: Any) -> Any:
            signed = x.view(torch.int16) if x.dtype == torch.uint16 else x
            return torch.bincount(signed.ravel(), minlength=bins)

        return {"PyTorch": count} | _with_cupy(lambda x: cupy.bincount(x.ravel(), minlength=bins))
