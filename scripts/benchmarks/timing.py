"""One way of timing, for tvmkern and its peers alike."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

_SAMPLE_SECONDS = 0.004
_PATIENCE_SECONDS = 0.15


def once(call: Callable[[], Any], wait: Callable[[], None], repeats: int = 1) -> float:
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    wait()
    return (time.perf_counter() - start) / repeats


def seconds(call: Callable[[], Any], wait: Callable[[], None] = lambda: None) -> float:
    """The median of up to 9 samples, each of enough calls to last 4 ms, after a warming call."""
    first = once(call, wait)
    repeats = max(int(_SAMPLE_SECONDS / first), 1)
    count = min(max(int(_PATIENCE_SECONDS / (first * repeats)), 3), 9)
    return statistics.median(once(call, wait, repeats) for _ in range(count))
