"""Statistics from one read of the data."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..language import dtypes
from ..language.arguments import axes_of, integer
from ..language.definition import Assembled
from ..language.functions import bits, flatten, interleaved, reduce, squeeze, zeros
from ..language.tracer import Tracer, mapped
from .operation import Axes, Dims, Operand, Where, operation

MAX_CHANNELS = 1 << 20
_FIELDS = 4
"""The arrays in a `Stats`."""


@dataclass(frozen=True)
class Stats:
    """The statistics of each slice, as arrays of the input's kind.

    >>> found = tk.stats(np.uint8([2, 6]))
    >>> int(found.range), float(found.coefficient_of_variation)
    (4, 0.5)
    """

    min: Any
    max: Any
    mean: Any
    std: Any
    """Of the population."""
    count: int
    """How many elements each slice has."""

    @property
    def range(self) -> Any:
        """`max - min`. For integers it is unsigned, so that it always fits."""
        return _spread(self.max, self.min)

    @property
    def coefficient_of_variation(self) -> Any:
        """`std / mean`, or 0 where the mean is 0."""
        return _relative_spread(self.std, self.mean)


@partial(operation, part_of="stats")
def _spread(high: Operand, low: Operand) -> Any:
    if high.dtype in dtypes.FLOATS:
        return high - low
    unsigned = dtypes.unsigned(high.dtype)
    return mapped("distance", unsigned, bits(high, unsigned), bits(low, unsigned))


@partial(operation, part_of="stats")
def _relative_spread(std: Operand, mean: Operand) -> Any:
    return mapped("relative_spread", std.dtype, std, mean)


def _summary(x: Tracer, axes: tuple[int, ...]) -> list[Tracer]:
    """The arrays of a `Stats`."""
    found = reduce("stats", x, axes, dtypes.mean_type(x.dtype))
    if any(x.shape[each] == 0 for each in axes):
        found = [zeros(each.shape, each.dtype) for each in found]
    return [squeeze(each, axes) for each in found]


def _properties(low: Tracer, high: Tracer, mean: Tracer, std: Tracer, *_: Tracer) -> list[Tracer]:
    return [_spread(high, low), _relative_spread(std, mean)]


def _counted(count: int, low: Any, high: Any, mean: Any, std: Any) -> Stats:
    """Quicker for a small call than a frozen class's own constructor."""
    found = object.__new__(Stats)
    found.__dict__.update(min=low, max=high, mean=mean, std=std, count=count)
    return found


def _by_channel(pixels: int, *arrays: Any) -> list[Stats]:
    """From the arrays for the whole pixels, then any for the channels that have one more."""
    whole, longer = arrays[:_FIELDS], arrays[_FIELDS:]

    def channel(index: int) -> Stats:
        is_longer = bool(longer) and index < len(longer[0])
        low, high, mean, std = (each[index] for each in (longer if is_longer else whole))
        return Stats(low, high, mean, std, pixels + is_longer)

    return [channel(index) for index in range(len(whole[0]))]


@operation
def stats(x: Operand, axis: Axes = None, *, device: Where = None, dim: Dims = None) -> Stats:
    """Minimum, maximum, mean and standard deviation from one read. Empty input gives zeros.

    >>> image = np.uint8([[[0, 10], [4, 10]]])
    >>> tk.stats(image, axis=(0, 1)).mean.tolist()
    [2.0, 10.0]
    """
    axes = axes_of(axis, x.ndim)
    length = math.prod(x.shape[each] for each in axes)
    return Assembled(partial(_counted, length), _summary(x, axes), _properties)  # type: ignore[return-value]


@operation
def channel_stats(x: Operand, channels: int | None = None, *, device: Where = None) -> list[Stats]:
    """The `Stats` of each channel of interleaved data (RGBRGB...).

    `channels` is by default the last axis's length. Flat data may end in a partial pixel.

    >>> [(float(each.mean), each.count) for each in tk.channel_stats([1, 10, 3], channels=2)]
    [(2.0, 2), (10.0, 1)]
    """
    if channels is not None and not 1 <= integer("channels", channels) <= MAX_CHANNELS:
        raise ValueError(f"channels must be from 1 to {MAX_CHANNELS}, not {channels}")
    if not x.ndim:
        raise ValueError("channel_stats needs an array with at least one axis")
    if channels is None and x.shape[-1] > MAX_CHANNELS:
        raise ValueError(
            f"channels is by default the last axis's length, {x.shape[-1]}, but may be at most "
            f"{MAX_CHANNELS}; for flat RGB data pass channels=3"
        )
    if channels is None or channels == x.shape[-1]:
        pixels, arrays = math.prod(x.shape[:-1]), _summary(x, tuple(range(x.ndim - 1)))
    else:
        flat, (pixels, spare) = flatten(x), divmod(x.size, channels)
        arrays = _summary(interleaved(flat, channels, pixels, channels), (0,))
        if spare:
            arrays += _summary(interleaved(flat, channels, pixels + 1, spare), (0,))
    return Assembled(partial(_by_channel, pixels), arrays, _properties)  # type: ignore[return-value]
