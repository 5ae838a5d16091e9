"""The CPU: explicit vectors, in tasks that the runtime shares among its threads.

These are the templates. Maps have none, since the general schedule runs them as fast.
"""

from . import box, fused, histogram, median, radix, reduction, scan, window
from .tasks import dialect

__all__ = ["FAMILIES", "dialect", "fused", "radix"]

FAMILIES = {
    "box": box.routes,
    "histogram": histogram.routes,
    "median": median.routes,
    "reduction": reduction.routes,
    "scan": scan.routes,
    "window": window.routes,
}
