"""The exceptions that tvmkern adds to Python's own, and its warnings."""

import sys
import warnings


def warn(message: str) -> None:
    """A `UserWarning` at the line of the caller's own code."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


class DeviceError(RuntimeError):
    """A device is missing or has failed, or operands live on different devices."""


class KernelNotBuiltError(RuntimeError):
    """A module is in neither the bundle nor the cache, and cannot or may not be compiled."""


class BundleError(RuntimeError):
    """A bundle is damaged, newer than this release, or built for other hardware."""
