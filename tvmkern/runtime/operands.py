"""The kinds of array that callers hold, as views; and the site that gives their kind back."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .._errors import DeviceError
from . import devices, dlpack, dtypes
from .array import Array, ArraySite, check_dtype, hand_over, moved
from .backend import Backend
from .devices import Device
from .layout import Layout, View, address_of
from .site import Site, host_array, layout_of


class NumpySite(Site):
    def empty(self, layout: Layout) -> View:
        array = host_array(layout)
        return View(self.backend, address_of(array), layout, array)

    def export(self, view: View) -> Any:
        return view.owner if view.shape else view.owner[()]


class VisitSite(ArraySite):
    """Host arrays that go to a GPU for one call, and come back as NumPy's."""

    def export(self, view: View) -> Any:
        host = self.read(view)
        return host if view.shape else host[()]


def torch_stream(index: int) -> int:
    return sys.modules["torch"]._C._cuda_getCurrentRawStream(index)  # type: ignore[no-any-return]


@lru_cache(maxsize=1024)
def _tensor_maker(layout: Layout, backend: Backend) -> Callable[[], Any]:
    """PyTorch is quickest when it is given strides, and a device that it need not parse."""
    torch = sys.modules["torch"]
    strides = torch.empty_permuted(layout.shape, layout.order, device="meta").stride()
    kind = {"dtype": getattr(torch, layout.dtype), "device": torch.device(str(backend))}
    return partial(torch.empty_strided, layout.shape, strides, **kind)


class TorchSite(Site):
    """Results come from PyTorch's allocator, which knows about its streams."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend, torch_stream(backend.index) if backend.kind == "cuda" else 0)

    def empty(self, layout: Layout) -> View:
        try:
            tensor = _tensor_maker(layout, self.backend)()
        except sys.modules["torch"].cuda.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None
        return View(self.backend, tensor.data_ptr(), layout, tensor)

    def export(self, view: View) -> Any:
        return view.owner


class CupySite(Site):
    def __init__(self, backend: Backend) -> None:
        super().__init__(backend, sys.modules["cupy"].cuda.get_current_stream(backend.index).ptr)

    def empty(self, layout: Layout) -> View:
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(self.backend.index):
            array = host_array(layout, cupy)
        return View(self.backend, array.data.ptr, layout, array)

    def export(self, view: View) -> Any:
        return view.owner


SiteKind = Callable[[Backend], Site]


def _is_a(x: Any, module: str, name: str) -> bool:
    """Without importing a library that the caller has not."""
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def adopt(x: Any) -> tuple[View, SiteKind]:
    """A view of `x`, copied only if it is misaligned or byte-swapped."""
    if isinstance(x, Array):
        return x._view, ArraySite
    if _is_a(x, "torch", "Tensor"):
        return _adopt_tensor(x), TorchSite
    if _is_a(x, "cupy", "ndarray"):
        if any(place % x.itemsize for place in (x.data.ptr, *x.strides)):
            raise ValueError(
                "this CuPy array is not aligned to its element size, which CUDA cannot read"
            )
        return View(devices.resolve(f"cuda:{x.device.id}"), x.data.ptr, layout_of(x), x), CupySite
    if _is_a(x, "numpy.ma", "MaskedArray"):
        raise TypeError("a masked array is not supported; use x.filled(np.nan) and a nan* function")
    if hasattr(x, "__dlpack__") and not isinstance(x, np.ndarray | np.generic):
        return dlpack.adopt(x), ArraySite
    array = np.asarray(x)
    dtype = dtypes.to_numpy(dtypes.name_of(array.dtype))
    if not (array.dtype.isnative and array.flags.aligned):
        array = array.astype(dtype, "K")
    view = View(
        devices.backends("cpu")[0],
        address_of(array),
        layout_of(array),
        array,
        array.flags.writeable,
    )
    return view, NumpySite


def _adopt_tensor(x: Any) -> View:
    if x.requires_grad:
        raise TypeError("a tensor that requires grad is not supported; pass x.detach()")
    if x.layout != sys.modules["torch"].strided:
        raise TypeError(f"a tensor of layout {x.layout} is not supported; pass x.to_dense()")
    if not (x.is_cpu or x.is_cuda):
        raise DeviceError(f"a tensor on {x.device} is not supported; pass x.cpu() and device=")
    dtype, clean = dtypes.name_of(x.dtype), x.resolve_neg()
    if clean.data_ptr() % dtypes.ITEMSIZE[dtype]:
        clean = clean.clone()
    layout = Layout.of(clean.shape, clean.stride(), dtype)
    # As `out`, a copy would swallow the result.
    return View(devices.resolve(str(x.device)), clean.data_ptr(), layout, clean, clean is x)


def gather(
    operands: Sequence[Any], device: Device | str | None, rehearsal: SiteKind | None = None
) -> tuple[Site, list[View]]:
    """Choose a call's site, and bring its operands there."""
    adopted = [adopt(x) for x in operands]
    # A scalar goes wherever the arrays are.
    arrays = [
        each for x, each in zip(operands, adopted, strict=True) if not isinstance(x, np.generic)
    ]
    home, kind = max(
        arrays or adopted,
        key=lambda each: (each[0].backend.kind != "cpu", each[1] is not NumpySite),
    )
    backend, on_gpu = home.backend, home.backend.kind != "cpu"
    if device is not None and not (device == "auto" and on_gpu):
        backend = devices.resolve(device)
    for view, _ in arrays:
        if view.backend is not backend and (device is None or view.backend.kind != "cpu"):
            raise DeviceError(
                f"an operand is on {view.backend}, but the operation is on {backend}; "
                "move it with tk.asarray"
            )
    site = (rehearsal or (kind if backend is home.backend else VisitSite))(
        devices.resolve(str(backend))
    )
    return site, [_bring(site, view) for view, _ in adopted]


def _bring(site: Site, view: View) -> View:
    check_dtype(site.backend, view.dtype)
    if view.backend is site.backend:
        return hand_over(view, site.stream)
    return moved(view, site.upload if view.shape else site.constant)


def asarray(x: Any, device: Device | str = "auto") -> Array:
    """`x` as a `tk.Array` on `device`, sharing its memory if it is there already.

    With "auto", an array that is on a GPU stays on it.

    >>> tk.asarray([1.0, 2.0], device="cpu")
    tk.Array(shape=(2,), dtype=float64, device='cpu')
    """
    view, kind = adopt(x)
    if kind in (TorchSite, CupySite) and view.backend.kind != "cpu":
        view.owner = _Borrowed(view.owner, kind(view.backend).stream)
    array = x if isinstance(x, Array) else Array(view)
    return array if device == "auto" and view.backend.kind != "cpu" else array.to(device)


class _Borrowed:
    """Another library's GPU array, and the stream on which it is ready."""

    def __init__(self, array: Any, stream: int) -> None:
        self.array, self.stream = array, stream
