"""Argument errors, raised while the graph is built rather than when it runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

import dask.array as da
import numpy as np
from dask.base import unpack_collections

from ...arrays import array_likes
from ...dispatch import Rehearse, RehearsedError
from ...runtime import devices
from ...runtime.dry_run import DryRun
from ...runtime.layout import View


class _ChecksOnly(DryRun):
    """Looks for no module: the process that builds a graph may have no compiler or bundle."""

    def run(self, *args: Any, **symbols: Any) -> bool:
        return False

    def pointwise(self, op: str, inputs: Sequence[View], out: View, **symbols: float) -> View:
        return out


def checked(
    function: Callable[..., Any], operands: dict[str, Any], options: dict[str, Any]
) -> dict[str, Any]:
    """The options for the workers, once they have passed the function's own checks."""
    if options.pop("out", None) is not None:
        raise TypeError("out= cannot be used with Dask arrays, whose results are lazy")
    if unpack_collections(options)[0]:
        raise TypeError(f"{function.__name__} takes no lazy options; compute them first")
    device = _device_name(options.pop("device", None))
    stand_ins = {name: _stand_in(x) for name, x in operands.items()}
    if "window" in options and stand_ins["x"].size:  # a baseline would walk through every slab
        stand_ins["x"] = stand_ins["x"][(slice(2),) * stand_ins["x"].ndim]
    first = next(name for name, x in stand_ins.items() if type(x) is not int)
    with suppress(RehearsedError):
        function(**stand_ins | {first: Rehearse(stand_ins[first], _ChecksOnly)}, **options)
    return deepcopy(options) | ({"device": device} if device else {})


def _device_name(device: Any) -> str | None:
    """Only the workers know whether they have the device, so a name's form is all that counts."""
    if device is None:
        return None
    if not isinstance(device, devices.Device | str) or (
        str(device).partition(":")[0] not in ("auto", *devices.KINDS)
    ):
        devices.resolve(device)  # raises
    return str(device)


def _stand_in(x: Any) -> Any:
    """For a Dask array, a NumPy one of its shape and dtype that takes no memory."""
    if not isinstance(x, da.Array):
        return x
    if not isinstance(x._meta, np.ndarray | np.generic) or isinstance(x._meta, np.ma.MaskedArray):
        kind = type(x._meta)
        raise TypeError(
            f"Dask chunks must be plain NumPy arrays, not {kind.__module__}.{kind.__name__}"
        )
    array_likes.check_extras(x._meta)
    if np.isnan(x.shape).any():
        raise ValueError("the Dask array's chunk sizes are unknown; call its compute_chunk_sizes()")
    return np.broadcast_to(np.zeros((), x.dtype), x.shape)
