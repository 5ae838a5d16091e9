"""Streams, and using memory safely across them."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable
from itertools import count
from typing import Any

from .._errors import DeviceError
from .backend import Backend
from .layout import View

PER_THREAD = 2
"""This one handle stands for a different stream on each thread."""
_HANDLE_BITS = 64
_threads = count(1)


class _OwnStream(threading.local):
    def __init__(self) -> None:
        self.number = next(_threads) << _HANDLE_BITS | PER_THREAD


_own = _OwnStream()


def numbered(handle: int) -> int:
    """A number that no other stream has. Its low 64 bits, all that ctypes takes, are the handle."""
    return _own.number if handle == PER_THREAD else handle


def handle_of(stream: int) -> int:
    return stream % (1 << _HANDLE_BITS)


def of_torch(index: int) -> int:
    handle: int = sys.modules["torch"]._C._cuda_getCurrentRawStream(index)
    return handle and numbered(handle)


def of_cupy(index: int) -> int:
    return numbered(sys.modules["cupy"].cuda.get_current_stream(index).ptr)


class Borrowed:
    """Another library's array, which that library reuses as soon as nothing refers to it.

    PyTorch and CuPy reuse memory in the order of its `home` stream, so kernels queued there are
    safe. Any other use must keep it alive until its kernels have ended. A `follower` is a stream on
    which the library goes on using the array, without waiting for ours.
    """

    def __init__(
        self, array: Any, stream: int, home: int | None, follower: int | None = None
    ) -> None:
        self.array, self.stream, self.home, self.follower = array, stream, home, follower


def hand_over(view: View, stream: int) -> View:
    """Make a view safe to use on `stream`, if its memory was last used on another.

    Whoever replays a graph sees to it that the inputs are ready.
    """
    owner = view.owner
    if getattr(owner, "stream", stream) != stream and not view.backend.is_capturing(stream):
        # The other stream may have been destroyed, so no event can be recorded on it.
        view.backend.synchronize()
        owner.stream = stream
    return view


def keep_borrowed(views: Iterable[View], stream: int) -> None:
    """Call this after queuing kernels on the views."""
    for view in views:
        if type(view.owner) is Borrowed and view.owner.home != stream:
            if view.owner.follower in (None, stream) or view.backend.is_capturing(stream):
                view.backend.keep_alive(view.owner, stream)
            else:
                view.backend.synchronize()


def refuse_capture(backend: Backend, stream: int, what: str, cure: str) -> None:
    """Call this before a wait, which would spoil a capture with no word of why."""
    if stream and backend.is_capturing(stream):
        raise DeviceError(f"{what} waits for the device, so a CUDA graph cannot capture it; {cure}")


def refuse_download(backend: Backend, stream: int) -> None:
    cure = "keep inputs and results on the device, and read them after the replay"
    refuse_capture(backend, stream, "a copy to the host", cure)
