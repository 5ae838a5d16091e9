"""The kinds of array that callers hold, as views; and the site that gives their kind back."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._errors import DeviceError
from ..language import dtypes
from ..runtime import devices, streams
from ..runtime.backend import Backend
from ..runtime.devices import Device
from ..runtime.layout import CleanCopy, Layout, View, address_of
from ..runtime.site import Site, host_array, layout_of
from . import array_likes, dlpack, tensors
from .array import Array, ArraySite, check_dtype, moved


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


class CupySite(Site):
    def __init__(self, backend: Backend) -> None:
        super().__init__(backend, streams.of_cupy(backend.index))

    def empty(self, layout: Layout) -> View:
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(self.backend.index):
            array = host_array(layout, cupy)
        return View(self.backend, array.data.ptr, layout, array)

    def export(self, view: View) -> Any:
        return view.owner


SiteKind = Callable[[Backend], Site]


class Adopted(NamedTuple):
    view: View
    kind: SiteKind
    """The site that gives results of the operand's kind."""
    is_scalar: bool = False
    """A NumPy scalar goes wherever the arrays are."""


def adopt(x: Any) -> Adopted:
    """A view of `x`, copied only if it is misaligned or byte-swapped."""
    if isinstance(x, Array):
        return Adopted(x._view, ArraySite)
    if type(x) is not np.ndarray:
        array_likes.check_extras(x)
        x = x.magnitude if array_likes.has_magnitude(x) else x
    if tensors.is_tensor(x):
        return Adopted(tensors.adopt(x), tensors.TorchSite)
    if isinstance(x, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return Adopted(_adopt_cupy(x), CupySite)
    if hasattr(x, "__dlpack__") and not isinstance(x, np.ndarray | np.generic):
        return Adopted(dlpack.adopt(x), ArraySite)
    array, kind = array_likes.to_numpy(x), View
    if not (array.dtype.isnative and array.flags.aligned):
        array, kind = array.astype(dtypes.to_numpy(dtypes.name_of(array.dtype)), "K"), CleanCopy
    cpu = devices.backends("cpu")[0]
    view = kind(cpu, address_of(array), layout_of(array), array, array.flags.writeable)
    return Adopted(view, NumpySite, isinstance(x, np.generic))


def _adopt_cupy(x: Any) -> View:
    if any(place % x.itemsize for place in (x.data.ptr, *x.strides)):
        raise ValueError(
            "this CuPy array is not aligned to its element size, which CUDA cannot read"
        )
    return View(devices.resolve(f"cuda:{x.device.id}"), x.data.ptr, layout_of(x), x)


def home_of(operands: Sequence[Adopted]) -> Adopted:
    """The operand that decides where a call runs, and what kind its results are."""
    return max(
        [each for each in operands if not each.is_scalar] or operands,
        key=lambda each: (each.view.backend.kind != "cpu", each.kind is not NumpySite),
    )


def gather(
    operands: Sequence[Adopted], device: Device | str | None, kind: SiteKind | None = None
) -> tuple[Site, list[View]]:
    """Open a call's site, by default of its operands' `kind`, and bring them there."""
    home = home_of(operands)
    backend = home.view.backend
    if device is not None and not (device == "auto" and backend.kind != "cpu"):
        backend = devices.resolve(device)
    for view, _, is_scalar in operands:
        may_move = is_scalar or (device is not None and view.backend.kind == "cpu")
        if view.backend is not backend and not may_move:
            raise DeviceError(
                f"an operand is on {view.backend}, but the operation is on {backend}; "
                "move it with tk.asarray"
            )
    kind = kind or (home.kind if backend is home.view.backend else VisitSite)
    site = kind(devices.resolve(str(backend)))
    return site, [_bring(site, each.view) for each in operands]


def _bring(site: Site, view: View) -> View:
    check_dtype(site.backend, view.dtype)
    if view.backend is site.backend:
        return streams.hand_over(view, site.stream)
    return moved(view, site.upload if view.shape else site.constant)


def asarray(x: Any, device: Device | str = "auto") -> Array:
    """`x` as a `tk.Array` on `device`, sharing its memory if it is there already.

    "auto" is the best device that can compute on its dtype. An array that is on a GPU stays on it.

    >>> tk.asarray([1.0, 2.0], device="cpu")
    tk.Array(shape=(2,), dtype=float64, device='cpu')
    """
    view, kind, _ = adopt(x)
    if kind in (tensors.TorchSite, CupySite) and view.backend.kind != "cpu":
        stream = kind(view.backend).stream
        view.owner = streams.Borrowed(view.owner, stream, home=stream)
    array = x if isinstance(x, Array) else Array(view)
    return array if device == "auto" and view.backend.kind != "cpu" else array.to(device)
