"""The CPU: explicit vectors, in tasks that the runtime shares among its threads."""

from . import elementwise, histogram, reduction, scan, window
from .tasks import dialect

__all__ = ["FAMILIES", "dialect"]

FAMILIES = {
    "elementwise": elementwise.routes,
    "histogram": histogram.routes,
    "reduction": reduction.routes,
    "scan": scan.routes,
    "window": window.routes,
}
