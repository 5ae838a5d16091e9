"""Statistics from one read of the data, and histograms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..dispatch import dispatch
from ..language.arguments import integer
from ..planning import histograms, reductions
from ..planning.reductions import MAX_CHANNELS
from .operation import Axes, Dims, Operand, Out, Where, operation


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


@operation
def _spread(a: Operand, b: Operand) -> Any:
    return dispatch(reductions.spread, (a, b), (), None, None)


@operation
def _relative_spread(a: Operand, b: Operand) -> Any:
    return dispatch(reductions.relative_spread, (a, b), (), None, None)


@operation
def stats(x: Operand, axis: Axes = None, *, device: Where = None, dim: Dims = None) -> Stats:
    """Minimum, maximum, mean and standard deviation from one read. Empty input gives zeros.

    >>> image = np.uint8([[[0, 10], [4, 10]]])
    >>> tk.stats(image, axis=(0, 1)).mean.tolist()
    [2.0, 10.0]
    """
    return Stats(*dispatch(reductions.stats, (x,), (axis,), None, device))


@operation
def channel_stats(x: Operand, channels: int | None = None, *, device: Where = None) -> list[Stats]:
    """The `Stats` of each channel of interleaved data (RGBRGB...).

    `channels` is by default the last axis's length. Flat data may end in a partial pixel.

    >>> [(float(each.mean), each.count) for each in tk.channel_stats([1, 10, 3], channels=2)]
    [(2.0, 2), (10.0, 1)]
    """
    if channels is not None and not 1 <= integer("channels", channels) <= MAX_CHANNELS:
        raise ValueError(f"channels must be from 1 to {MAX_CHANNELS}, not {channels}")
    found = dispatch(reductions.channel_stats, (x,), (channels,), None, device)
    whole, partial = found[:5], found[5:] or found[:5]
    sources = [partial if c < len(partial[0]) else whole for c in range(len(whole[0]))]
    return [
        Stats(low[c], high[c], mean[c], std[c], n)
        for c, (low, high, mean, std, n) in enumerate(sources)
    ]


@operation
def bincount(
    x: Operand,
    minlength: int = 0,
    *,
    axis: Axes = None,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """How often each non-negative integer occurs, as int64.

    With `axis`, those axes are counted over and the bins come last.

    >>> tk.bincount([[0, 2], [2, 2]], axis=1).tolist()
    [[1, 0, 1], [0, 0, 2]]
    """
    return dispatch(histograms.bincount, (x,), (axis, integer("minlength", minlength)), out, device)


@operation
def histogram(
    x: Operand,
    bins: int = 10,
    range: tuple[float, float] | None = None,
    *,
    clamp: bool = False,
    axis: Axes = None,
    device: Where = None,
    dim: Dims = None,
) -> tuple[Any, Any]:
    """`(counts, edges)` for equal bins, exactly as NumPy counts. NaN is never counted.

    `clamp` puts values outside the range into the first and last bins.

    >>> counts, edges = tk.histogram([0.0, 1.0, 2.0, 9.0], 2, (0, 2), clamp=True)
    >>> counts.tolist(), edges.tolist()
    ([1, 3], [0.0, 1.0, 2.0])
    """
    counts, edges = dispatch(histograms.histogram, (x,), (axis, bins, range, clamp), None, device)
    return counts, edges
