"""The nodes that only see an array in another way, as Dask's own slices and reshapes."""

from __future__ import annotations

import dask.array as da

from ...language.graph import Node
from ..tasks import Call
from .blocks import Lazy, without_empty_chunks


def evaluate(call: Call, node: Node, x: Lazy) -> list[Lazy]:
    match node.op:
        case "slice":
            (axis,), start, step = node.axes, node.options["start"], node.options["step"]
            stop = start + node.outputs[0].shape[axis] * step
            places = slice(start, stop if stop >= 0 else None, step)
            return [without_empty_chunks(x[(slice(None),) * axis + (places,)])]
        case "squeeze":
            return [x.squeeze(node.axes) if node.axes else x]
        case "leading":
            return [x[None].swapaxes(0, node.axes[0] + 1) if node.axes else x[None]]
        case "flatten":
            return [flattened(x)]
    assert node.op == "interleaved"
    return [_interleaved(x, node.options["channels"], *node.outputs[0].shape)]


def flattened(x: Lazy) -> Lazy:
    return without_empty_chunks(x.ravel()) if x.size else da.empty(0, dtype=x.dtype, chunks=-1)


def _interleaved(flat: Lazy, channels: int, pixels: int, used: int) -> Lazy:
    """The last pixel may lack the channels that are not used."""
    whole = min(pixels, flat.size // channels)
    table = _as_pixels(flat[: whole * channels], channels)[:, :used]
    if whole < pixels:
        table = da.concatenate([table, flat[None, whole * channels :][:, :used]])
    return without_empty_chunks(table)


def _as_pixels(flat: Lazy, channels: int) -> Lazy:
    if not flat.size:
        return da.empty((0, channels), dtype=flat.dtype, chunks=-1)
    return flat.rechunk(max(flat.chunksize[0] // channels, 1) * channels).reshape(-1, channels)
