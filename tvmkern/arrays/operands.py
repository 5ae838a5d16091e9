"""The kinds of array that callers hold, as views; and the context that gives their kind back."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._errors import DeviceError
from ..language import dtypes
from ..language.definition import alone
from ..runtime import devices, streams
from ..runtime.backend import Backend
from ..runtime.context import MISSED, BoundPlan, Context, Repeat, host_array, layout_of
from ..runtime.devices import Device
from ..runtime.layout import CleanCopy, Layout, View, address_of
from . import array_likes, cuda_interface, dlpack, tensors
from .array import Array, ArrayContext, check_dtype, moved


class NumpyContext(Context):
    def empty(self, layout: Layout) -> View:
        array = host_array(layout)
        return View(self.backend, address_of(array), layout, array)

    def export(self, view: View) -> Any:
        return view.owner if view.shape else view.owner[()]

    def repeat(self, plan: BoundPlan) -> Repeat:
        run, results, scratch, assemble = plan
        makers = [
            partial(np.empty, layout.shape, dtypes.to_numpy(layout.dtype))
            if layout.is_c_contiguous
            else partial(host_array, layout)
            for layout in (*results, *scratch)
        ]
        make, is_scalar, count = makers[0], not results[0].shape, len(results)

        def one(addresses: list[int], _: Any) -> Any:
            result = make()
            addresses.append(address_of(result))
            if run(addresses, 0):
                return MISSED
            return result[()] if is_scalar else result

        def several(addresses: list[int], _: Any) -> Any:
            arrays = [each() for each in makers]
            addresses += map(address_of, arrays)
            if run(addresses, 0):
                return MISSED
            return assemble(*[each if each.ndim else each[()] for each in arrays[:count]])

        return one if assemble is alone and not scratch else several


class VisitContext(ArrayContext):
    """Host arrays that go to a GPU for one call, and come back as NumPy's."""

    def export(self, view: View) -> Any:
        host = self.read(view)
        return host if view.shape else host[()]


class CupyContext(Context):
    def __init__(self, backend: Backend) -> None:
        super().__init__(backend, streams.of_cupy(backend.index))

    def empty(self, layout: Layout) -> View:
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(self.backend.index):
            array = host_array(layout, cupy)
        return View(self.backend, array.data.ptr, layout, array)

    def export(self, view: View) -> Any:
        return view.owner


ContextKind = Callable[[Backend], Context]


class Adopted(NamedTuple):
    view: View
    kind: ContextKind
    """The context that gives results of the operand's kind."""
    follows: bool = False
    """Whether it goes wherever the other arrays are, as a NumPy scalar does."""


def adopt(x: Any) -> Adopted:
    """A view of `x`, copied only if it is misaligned or byte-swapped."""
    if isinstance(x, Array):
        return Adopted(x._view, ArrayContext)
    if type(x) is not np.ndarray:
        array_likes.check_extras(x)
        x = x.magnitude if array_likes.has_magnitude(x) else x
    if tensors.is_tensor(x):
        return Adopted(tensors.adopt(x), tensors.TorchContext)
    if isinstance(x, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return Adopted(_adopt_cupy(x), CupyContext)
    if hasattr(x, "__dlpack__") and not isinstance(x, np.ndarray | np.generic):
        return Adopted(dlpack.adopt(x), ArrayContext)
    if hasattr(x, "__cuda_array_interface__"):
        return Adopted(cuda_interface.adopt(x), ArrayContext)
    array, kind = array_likes.to_numpy(x), View
    if not (array.dtype.isnative and array.flags.aligned):
        array, kind = array.astype(dtypes.to_numpy(dtypes.name_of(array.dtype)), "K"), CleanCopy
    cpu = devices.backends("cpu")[0]
    view = kind(cpu, address_of(array), layout_of(array), array, array.flags.writeable)
    return Adopted(view, NumpyContext, isinstance(x, np.generic))


def _adopt_cupy(x: Any) -> View:
    if any(place % x.itemsize for place in (x.data.ptr, *x.strides)):
        raise ValueError(
            "this CuPy array is not aligned to its element size, which CUDA cannot read"
        )
    return View(devices.resolve(f"cuda:{x.device.id}"), x.data.ptr, layout_of(x), x)


def with_shared_lines(operands: Sequence[Adopted]) -> list[Adopted]:
    """A kernel's operands. After the first, a line or a value on the host follows the others."""
    first = next((each for each in operands if each.view.shape), None)
    return [
        each._replace(follows=True)
        if each is not first and len(each.view.shape) <= 1 and each.view.backend.kind == "cpu"
        else each
        for each in operands
    ]


def home_of(operands: Sequence[Adopted]) -> Adopted:
    """The operand that decides where a call runs, and what kind its results are."""
    return max(
        [each for each in operands if not each.follows] or operands,
        key=lambda each: (each.view.backend.kind != "cpu", each.kind is not NumpyContext),
    )


def backend_for(operands: Sequence[Adopted], device: Device | str | None) -> Backend:
    """Where a call runs. Raises if an operand is elsewhere, and may not be moved."""
    home = home_of(operands)
    backend = home.view.backend
    if device is not None and not (device == "auto" and backend.kind != "cpu"):
        backend = devices.resolve(device)
    for view, _, follows in operands:
        may_move = follows or (device is not None and view.backend.kind == "cpu")
        if view.backend is not backend and not may_move:
            raise DeviceError(
                f"an operand is on {view.backend}, but the operation is on {backend}; "
                "move it with tk.asarray"
            )
    return devices.resolve(str(backend))


def gather(operands: Sequence[Adopted], device: Device | str | None) -> tuple[Context, list[View]]:
    """Open a call's context, of its operands' kind, and bring them there."""
    home, backend = home_of(operands), backend_for(operands, device)
    context = home.kind(backend) if backend is home.view.backend else VisitContext(backend)
    return context, [_bring(context, each.view) for each in operands]


def _bring(context: Context, view: View) -> View:
    check_dtype(context.backend, view.dtype)
    if view.backend is context.backend:
        return streams.hand_over(view, context.stream)
    return moved(view, context.upload if view.shape else context.constant)


def asarray(x: Any, device: Device | str = "auto") -> Array:
    """`x` as a `tk.Array` on `device`, sharing its memory if it is there already.

    "auto" is the best device that can compute on its dtype. An array that is on a GPU stays on it.

    >>> tk.asarray([1.0, 2.0], device="cpu")
    tk.Array(shape=(2,), dtype=float64, device='cpu')
    """
    view, kind, _ = adopt(x)
    if kind in (tensors.TorchContext, CupyContext) and view.backend.kind != "cpu":
        stream = kind(view.backend).stream
        view.owner = streams.Borrowed(view.owner, stream, home=stream)
    array = x if isinstance(x, Array) else Array(view)
    return array if device == "auto" and view.backend.kind != "cpu" else array.to(device)
