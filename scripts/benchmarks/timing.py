"""One way of timing, for tvmkern and its peers alike."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

_SAMPLE_SECONDS = 0.015
_PATIENCE_SECONDS = 0.08


def once(call: Callable[[], Any], wait: Callable[[], None], repeats: int = 1) -> float:
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    wait()
    return (time.perf_counter() - start) / repeats


def seconds(call: Callable[[], Any], wait: Callable[[], None] = lambda: None) -> float:
    """The median of 3 to 5 samples, each of enough calls to last 15 ms, after a warming call."""
    first = once(call, wait)
    if first < _SAMPLE_SECONDS / 10:  # too short to tell how many calls a sample needs
        first = once(call, wait, 10)
    repeats = max(int(_SAMPLE_SECONDS / first), 1)
    count = min(max(int(_PATIENCE_SECONDS / (first * repeats)), 3), 5)
    return statistics.median(once(call, wait, repeats) for _ in range(count))
