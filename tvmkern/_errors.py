"""The exceptions that tvmkern adds to Python's own."""


class DeviceError(RuntimeError):
    """A device is missing or has failed, or operands live on different devices."""


class KernelNotBuiltError(RuntimeError):
    """A module is in neither the bundle nor the cache, and cannot or may not be compiled."""


class BundleError(RuntimeError):
    """A bundle is damaged, newer than this release, or built for other hardware."""
