"""The CUDA Array Interface, version 3, by which Numba and others share a GPU's memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..language import dtypes
from ..runtime import devices, streams
from ..runtime.layout import Layout, View
from .dlpack import LEGACY_STREAM, consumer_stream


def adopt(source: Any) -> View:
    interface, name = source.__cuda_array_interface__, type(source).__name__
    if interface.get("mask") is not None:
        raise TypeError(f"this {name} has a mask, which is not supported; fill its gaps with NaN")
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    if not dtype.isnative:
        raise TypeError(f"this {name} is byte-swapped, which CUDA cannot read")
    (address, is_read_only), strides = interface["data"], interface.get("strides")
    layout = Layout.dense(shape, dtypes.name_of(dtype))
    if any(place % dtype.itemsize for place in (address or 0, *(strides or ()))):
        raise ValueError(f"the {name}'s data is not aligned to its element size; copy it")
    if strides is not None:
        layout = Layout.of(shape, [step // dtype.itemsize for step in strides], layout.dtype)
    cards: Any = devices.backends("cuda")
    backend = cards[cards[0].card_holding(address) if address else 0]
    if (named := interface.get("stream")) is None:  # nothing is queued on it
        owner = streams.Borrowed(source, backend.current_stream(), home=None)
    else:
        stream = consumer_stream(named)
        owner = streams.Borrowed(source, stream, home=None, follower=stream)
    return View(backend, address or 0, layout, owner, not is_read_only)


def export(view: View, stream: int) -> dict[str, Any]:
    """Of a view that is ready on that stream."""
    layout, dtype = view.layout, np.dtype(view.dtype)
    strides = tuple(step * dtype.itemsize for step in layout.strides)
    return {
        "version": 3,
        "shape": layout.shape,
        "typestr": dtype.str,
        "strides": None if layout.is_c_contiguous else strides,
        "data": (view.address if layout.size else 0, not view.writable),
        "stream": streams.handle_of(stream) or LEGACY_STREAM,
    }
