"""The templates that CUDA, Vulkan and Metal share.

No workgroup waits for another, so nothing depends on how a driver schedules them.
"""

from . import elementwise, histogram, reduction, scan, window

FAMILIES = {
    "elementwise": elementwise.routes,
    "histogram": histogram.routes,
    "reduction": reduction.routes,
    "scan": scan.routes,
    "window": window.routes,
}
