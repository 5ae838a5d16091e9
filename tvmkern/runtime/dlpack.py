"""DLPack on the CPU and CUDA.

NumPy does the protocol's bookkeeping, including a deleter that is safe at any moment. Where NumPy
would refuse a tensor's device or dtype, those two fields are rewritten on the way in or out. The
NumPy array that results only carries an address; nothing reads through it.
"""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._errors import DeviceError
from . import devices, dtypes
from .layout import Layout, View, address_of

_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED = 1, 2, 3, 13
_UINT, _BFLOAT = 1, 4
_LEGACY_STREAM = 1
_VERSIONED_HEADER = 32

_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


def _tensor(capsule: Any) -> _Tensor:
    name = _name(capsule)
    return _Tensor.from_address(_pointer(capsule, name) + _VERSIONED_HEADER * (name != b"dltensor"))


def as_numpy(view: View) -> np.ndarray[Any, Any]:
    """A NumPy array at the view's address that keeps it alive. bfloat16 comes as uint16."""
    shape, strides, dtype = view.layout
    interface = {
        "version": 3,
        "data": (view.address or 1, not view.writable),
        "shape": shape,
        "strides": tuple(step * dtypes.ITEMSIZE[dtype] for step in strides),
        "typestr": np.dtype("uint16" if dtype == "bfloat16" else dtype).str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, view=view))


def device_of(view: View) -> tuple[int, int]:
    if view.backend.kind not in ("cpu", "cuda"):
        raise BufferError(f"DLPack cannot share memory on {view.backend}; use .numpy()")
    return _CPU if view.backend.kind == "cpu" else _CUDA, view.backend.index


def export(view: View, max_version: tuple[int, int] | None) -> Any:
    device = device_of(view)
    capsule = as_numpy(view).__dlpack__(max_version=max_version)
    tensor = _tensor(capsule)
    tensor.device_type, tensor.device_id = device
    if view.dtype == "bfloat16":
        tensor.type_code = _BFLOAT
    return capsule


def consumer_stream(stream: int | None) -> int:
    """The protocol's number for a CUDA stream, as the driver's."""
    return 0 if stream is None or stream == _LEGACY_STREAM else stream


def adopt(source: Any) -> View:
    """A view of any DLPack array, ready for use on its device's current stream."""
    kind, index = source.__dlpack_device__()
    if kind in (_CPU, _CUDA_HOST):
        backend, options = devices.resolve("cpu"), {}
    elif kind in (_CUDA, _CUDA_MANAGED):
        backend = devices.resolve(f"cuda:{index}")
        options = {"stream": backend.current_stream() or _LEGACY_STREAM}
    else:
        raise DeviceError(
            f"a {type(source).__name__} on DLPack device type {int(kind)} is not supported"
        )
    try:
        capsule = source.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # a producer from before DLPack 1.0
        capsule = source.__dlpack__(**options)
    tensor = _tensor(capsule)
    is_bfloat = tensor.type_code == _BFLOAT
    tensor.device_type, tensor.device_id = _CPU, 0
    if is_bfloat:
        tensor.type_code = _UINT
    carrier = np.from_dlpack(
        SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=lambda: (_CPU, 0))
    )
    if not carrier.flags.aligned:
        if backend.kind != "cpu":
            raise ValueError(
                f"the {type(source).__name__}'s data is not aligned to its element size; copy it"
            )
        carrier = carrier.copy("K")
        carrier.flags.writeable = False  # as `out`, the copy would swallow the result
    strides = [step // carrier.itemsize for step in carrier.strides]
    layout = Layout.of(
        carrier.shape, strides, "bfloat16" if is_bfloat else dtypes.name_of(carrier.dtype)
    )
    return View(backend, address_of(carrier), layout, _Foreign(carrier), carrier.flags.writeable)


class _Foreign:
    """Hides an address-only array from anything that would print it."""

    def __init__(self, carrier: np.ndarray[Any, Any]) -> None:
        self._carrier = carrier
