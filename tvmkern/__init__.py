"""Fast exact kernels for spectra, images and arrays, on CPUs, CUDA, Vulkan and Metal.

The names in `__all__` are the public interface. Every submodule is private.
"""

from ._errors import BundleError, DeviceError, KernelNotBuiltError
from .arrays.array import Array
from .arrays.operands import asarray
from .building import build
from .kernels import iterate, kernel, recur
from .operations import elementwise as _elementwise  # noqa: F401  (gives Array its arithmetic)
from .operations.arithmetic import saturating_add, saturating_sub
from .operations.baselines import imor_baseline, mor_baseline, rolling_ball_baseline
from .operations.clipping import sigma_clipped_stats
from .operations.explain import Plan, explain
from .operations.filters import correlate1d, gaussian_filter1d, savgol_filter
from .operations.histograms import bincount, histogram
from .operations.morphology import (
    closing,
    moving_max,
    moving_mean,
    moving_min,
    opening,
    tophat_baseline,
    white_tophat,
)
from .operations.order import (
    median,
    moving_median,
    nanmedian,
    nanpercentile,
    nanquantile,
    percentile,
    quantile,
)
from .operations.polynomial import modpoly_baseline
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
from .operations.snip import snip_baseline
from .operations.statistics import Stats, channel_stats, stats
from .operations.whittaker import airpls_baseline, arpls_baseline, asls_baseline, whittaker_smooth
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
    "airpls_baseline",
    "argmax",
    "argmin",
    "arpls_baseline",
    "asarray",
    "asls_baseline",
    "bincount",
    "build",
    "channel_stats",
    "closing",
    "correlate1d",
    "count_nonzero",
    "cumsum",
    "devices",
    "explain",
    "gaussian_filter1d",
    "histogram",
    "imor_baseline",
    "iterate",
    "kernel",
    "max",
    "mean",
    "median",
    "min",
    "minmax",
    "modpoly_baseline",
    "mor_baseline",
    "moving_max",
    "moving_mean",
    "moving_median",
    "moving_min",
    "nanargmax",
    "nanargmin",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanpercentile",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "opening",
    "percentile",
    "quantile",
    "recur",
    "rolling_ball_baseline",
    "saturating_add",
    "saturating_sub",
    "savgol_filter",
    "sigma_clipped_stats",
    "snip_baseline",
    "stats",
    "std",
    "sum",
    "tophat_baseline",
    "var",
    "white_tophat",
    "whittaker_smooth",
]
