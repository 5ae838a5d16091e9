"""Fast exact kernels for spectra, images and arrays, on CPUs, CUDA, Vulkan and Metal.

The names in `__all__` are the public interface. Every submodule is private.
"""

from ._errors import BundleError, DeviceError, KernelNotBuiltError
from .arrays.array import Array
from .arrays.operands import asarray
from .operations.arithmetic import saturating_add, saturating_sub
from .operations.baselines import imor_baseline, mor_baseline, rolling_ball_baseline
from .operations.explain import Plan, explain
from .operations.morphology import (
    closing,
    moving_max,
    moving_mean,
    moving_min,
    opening,
    tophat_baseline,
    white_tophat,
)
from .operations.reductions import (
    argmax,
    argmin,
    count_nonzero,
    max,
    mean,
    min,
    minmax,
    nanargmax,
    nanargmin,
    nanmax,
    nanmean,
    nanmin,
    nanstd,
    nansum,
    nanvar,
    std,
    sum,
    var,
)
from .operations.scans import cumsum
from .operations.statistics import Stats, bincount, channel_stats, histogram, stats
from .runtime.devices import Device, devices

__version__ = "0.1.0"
__all__ = [
    "Array",
    "BundleError",
    "Device",
    "DeviceError",
    "KernelNotBuiltError",
    "Plan",
    "Stats",
    "argmax",
    "argmin",
    "asarray",
    "bincount",
    "channel_stats",
    "closing",
    "count_nonzero",
    "cumsum",
    "devices",
    "explain",
    "histogram",
    "imor_baseline",
    "max",
    "mean",
    "min",
    "minmax",
    "mor_baseline",
    "moving_max",
    "moving_mean",
    "moving_min",
    "nanargmax",
    "nanargmin",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanstd",
    "nansum",
    "nanvar",
    "opening",
    "rolling_ball_baseline",
    "saturating_add",
    "saturating_sub",
    "stats",
    "std",
    "sum",
    "tophat_baseline",
    "var",
    "white_tophat",
]
