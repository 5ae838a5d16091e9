"""One way of timing, for tvmkern and its peers alike."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

_SAMPLE_SECONDS = 0.015
_PATIENCE_SECONDS = 0.11
Call = Callable[[], Any]


def once(call: Call, wait: Callable[[], None], repeats: int = 1) -> float:
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    wait()
    return (time.perf_counter() - start) / repeats


def seconds(call: Call, wait: Callable[[], None] = lambda: None) -> float:
    return in_turns([call], wait)[0]


def in_turns(calls: Sequence[Call], wait: Callable[[], None] = lambda: None) -> list[float]:
    """Each call's median of 3 to 7 samples, each of enough calls to last 15 ms, after warming.

    The calls take turns, so that a change in the machine's speed meets them all alike.
    """
    repeats, longest = [], 0.0
    for call in calls:
        first = once(call, wait)
        if first < _SAMPLE_SECONDS / 10:  # too short to tell how many calls a sample needs
            first = once(call, wait, 10)
        repeats.append(max(int(_SAMPLE_SECONDS / first), 1))
        longest = max(longest, first * repeats[-1])
    rounds = [
        [once(call, wait, count) for call, count in zip(calls, repeats, strict=True)]
        for _ in range(min(max(int(_PATIENCE_SECONDS / longest), 3), 7))
    ]
    return [statistics.median(samples) for samples in zip(*rounds, strict=True)]
