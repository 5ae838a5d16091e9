"""DLPack on the CPU and CUDA.

A tensor that comes in is read from its capsule, which is kept until nothing uses the memory. One
that goes out is packed by NumPy, whose deleter is safe at any moment; its device and dtype are
rewritten afterwards, since NumPy would refuse them.
"""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._errors import DeviceError
from ..language import dtypes
from ..runtime import devices, streams
from ..runtime.layout import CleanCopy, Layout, View, address_of

_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED = 1, 2, 3, 13
_BFLOAT, _BOOL = 4, 6
_TYPE_NAMES = {0: "int", 1: "uint", 2: "float", _BFLOAT: "bfloat", 5: "complex"}
LEGACY_STREAM = 1
_READ_ONLY, _IS_COPY = 1, 2
_NUMPY_HAS_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"

_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _unpack(capsule: Any) -> tuple[_Tensor, int]:
    """The tensor in a capsule, and its flags."""
    name = _name(capsule)
    if name == b"dltensor":  # from before DLPack 1.0, which cannot say that it may be written to
        return _Tensor.from_address(_pointer(capsule, name)), _READ_ONLY
    versioned = _Versioned.from_address(_pointer(capsule, name))
    if versioned.major != 1:
        raise BufferError(f"DLPack {versioned.major}.{versioned.minor} is not supported")
    return versioned.tensor, versioned.flags


def _layout(tensor: _Tensor) -> Layout:
    kind = _TYPE_NAMES.get(tensor.type_code, f"DLPack type {tensor.type_code}, of width ")
    name = "bool" if tensor.type_code == _BOOL else f"{kind}{tensor.bits}"
    dtype = dtypes.supported(name if tensor.lanes == 1 else f"{name}x{tensor.lanes}")
    shape = tensor.shape[: tensor.ndim]
    if not tensor.strides:
        return Layout.dense(shape, dtype)
    return Layout.of(shape, tensor.strides[: tensor.ndim], dtype)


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


def can_mark_read_only(max_version: tuple[int, int] | None) -> bool:
    return _NUMPY_HAS_VERSIONS and max_version is not None and max_version[0] >= 1


def export(view: View, max_version: tuple[int, int] | None) -> Any:
    """The NumPy array that is packed only carries an address; nothing reads through it."""
    device, carrier = device_of(view), as_numpy(view)
    options: dict[str, Any] = {"max_version": max_version} if _NUMPY_HAS_VERSIONS else {}
    capsule = carrier.__dlpack__(**options)
    tensor, _ = _unpack(capsule)
    tensor.device_type, tensor.device_id = device
    if view.dtype == "bfloat16":
        tensor.type_code = _BFLOAT
    return capsule


def consumer_stream(stream: int | None) -> int:
    """The protocol's number for a CUDA stream, as ours."""
    return 0 if stream is None or stream == LEGACY_STREAM else streams.numbered(stream)


def adopt(source: Any) -> View:
    """A view of any DLPack array, ready for use on its device's current stream."""
    kind, index = source.__dlpack_device__()
    if kind not in (_CPU, _CUDA_HOST, _CUDA, _CUDA_MANAGED):
        raise DeviceError(
            f"a {type(source).__name__} on DLPack device type {int(kind)} is not supported"
        )
    on_host = kind in (_CPU, _CUDA_HOST)
    backend = devices.resolve("cpu" if on_host else f"cuda:{index}")
    stream = backend.current_stream()
    options = {} if on_host else {"stream": streams.handle_of(stream) or LEGACY_STREAM}
    try:
        capsule = source.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # a producer from before DLPack 1.0
        capsule = source.__dlpack__(**options)
    tensor, flags = _unpack(capsule)
    # The capsule is not marked as used, so it calls the producer's deleter when it is dropped.
    owner = capsule if on_host else streams.Borrowed(capsule, stream, home=None)
    address, is_writable = tensor.data + tensor.byte_offset, not flags & (_READ_ONLY | _IS_COPY)
    view = View(backend, address, _layout(tensor), owner, is_writable)
    if address % dtypes.ITEMSIZE[view.dtype] == 0:
        return view
    if not on_host:
        raise ValueError(
            f"the {type(source).__name__}'s data is not aligned to its element size; copy it"
        )
    copy = as_numpy(view).copy("K")
    layout = Layout.of(copy.shape, [step // copy.itemsize for step in copy.strides], view.dtype)
    return CleanCopy(backend, address_of(copy), layout, copy, writable=False)
