"""Several pieces under way at once, so that a GPU's uploads, kernels and downloads overlap."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

from ...runtime import staging, streams
from ...runtime.backend import SIDE_STREAMS, Backend, side_stream
from ...runtime.cpu import threads

T = TypeVar("T")


def for_each(gpu: Backend, pieces: Iterable[T], work: Callable[[T], None]) -> None:
    """Threads take the pieces in order, each on a side stream. After an error, none is begun."""
    streams.refuse_download(gpu, gpu.current_stream())
    waiting, taking, errors = iter(pieces), threading.Lock(), list[BaseException]()

    def serve(_arguments: bytes, _first: int, _last: int, worker: int) -> None:
        token = side_stream.set(1 + worker)
        try:
            while not errors:
                with taking:
                    piece = next(waiting, None)
                if piece is None:
                    return
                work(piece)
        except BaseException as error:
            errors.append(error)
        finally:
            side_stream.reset(token)

    threads.reserve(2 * staging.MOST_THREADS + 1)  # for an upload, a download and the launches
    threads.share(serve, b"", SIDE_STREAMS, SIDE_STREAMS)
    if errors:  # Ctrl-C comes first
        raise min(errors, key=lambda error: isinstance(error, Exception))
