"""The templates that CUDA, Vulkan and Metal share.

No workgroup waits for another, so nothing depends on how a driver schedules them.
"""

from . import elementwise, fused, histogram, median, radix, reduction, scan, window
from .window import box

__all__ = ["FAMILIES", "fused", "radix"]

FAMILIES = {
    "box": box.routes,
    "elementwise": elementwise.routes,
    "histogram": histogram.routes,
    "median": median.routes,
    "reduction": reduction.routes,
    "scan": scan.routes,
    "window": window.routes,
}
