"""What Dask cannot take, refused while the graph is built rather than when it runs."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import dask.array as da
import numpy as np
from dask.base import unpack_collections

from ...arrays import array_likes
from ...runtime import devices
from .blocks import Lazy, without_empty_chunks


def options_and_device(name: str, options: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    """The options to trace with, safe from later changes, and the name of the workers' device."""
    if options.pop("out", None) is not None:
        raise TypeError("out= cannot be used with Dask arrays, whose results are lazy")
    if unpack_collections(options)[0]:
        raise TypeError(f"{name} takes no lazy options; compute them first")
    device = _device_name(options.pop("device", None))
    return deepcopy(options), device


def _device_name(device: Any) -> str | None:
    """Only the workers know whether they have the device, so a name's form is all that counts."""
    if device is None:
        return None
    if not isinstance(device, devices.Device | str) or (
        str(device).partition(":")[0] not in ("auto", *devices.KINDS)
    ):
        devices.resolve(device)  # raises
    return str(device)


def as_lazy(x: Any) -> Lazy:
    """An operand as a Dask array with no empty chunk. Any other kind of array is one chunk."""
    if not isinstance(x, da.Array):
        array_likes.check_extras(x)
        bare = x.magnitude if array_likes.has_magnitude(x) else x
        return da.from_array(array_likes.to_numpy(bare), chunks=-1)
    if not isinstance(x._meta, np.ndarray | np.generic) or isinstance(x._meta, np.ma.MaskedArray):
        kind = type(x._meta)
        raise TypeError(
            f"Dask chunks must be plain NumPy arrays, not {kind.__module__}.{kind.__name__}"
        )
    array_likes.check_extras(x._meta)
    if np.isnan(x.shape).any():
        raise ValueError("the Dask array's chunk sizes are unknown; call its compute_chunk_sizes()")
    return without_empty_chunks(x)
