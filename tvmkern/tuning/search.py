"""Choosing each regime's parameters from timed candidates."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..language.kernel import Kernel
from .meter import Meter
from .workloads import Workload

_ROUNDS = 3
_LEAST_GAIN = 0.02
_MOST_LOSS = 0.03
"""A winner may be this much slower than the defaults on any one of its regime's workloads."""


class Candidate(NamedTuple):
    path: Path
    tuned: dict[str, dict[str, int]]


class Outcome(NamedTuple):
    kernel: Kernel
    regime: str
    workloads: list[Workload]
    parameters: dict[str, int]
    """Those that differ from the defaults; none if nothing beat them."""
    seconds: float
    default_seconds: float
    rejected: list[str]
    """Why each candidate that crashed, hung or gave a wrong result was dropped."""


def search(
    meter: Meter,
    kernel: Kernel,
    candidates: Sequence[Candidate],
    workloads: Sequence[Workload],
    tick: Callable[[], bool],
) -> Iterator[Outcome]:
    """`candidates[0]` has the defaults. `tick` is called before each trial, and false skips it.

    A regime's time is the geometric mean over its workloads.
    """
    default = candidates[0].path
    by_regime: dict[str, list[Workload]] = defaultdict(list)
    times: dict[tuple[int, Workload], float] = {}
    rejected: dict[str, list[str]] = defaultdict(list)
    for workload in workloads:
        if (regime := meter.measure(kernel, workload, default, default).get("regime")) is None:
            continue
        by_regime[regime].append(workload)
        for index, (path, tuned) in enumerate(candidates):
            in_time = tick() or meter.knows(workload, path)
            if index == 0 or (in_time and regime in tuned):
                reply = meter.measure(kernel, workload, default, path)
                if "seconds" in reply:
                    times[index, workload] = reply["seconds"]
                elif reply["problem"] != "another regime":
                    rejected[regime].append(f"{tuned[regime]}: {reply['problem']}")

    for regime, loads in by_regime.items():
        harmless = [
            index
            for index in range(len(candidates))
            if all(
                times.get((index, load), 1e9) <= times[0, load] * (1 + _MOST_LOSS) for load in loads
            )
        ]
        means = {
            index: statistics.geometric_mean(times[index, load] for load in loads)
            for index in harmless
        }
        best = min(means, key=means.__getitem__)
        outcome = Outcome(kernel, regime, loads, {}, means[0], means[0], rejected[regime])
        if means[best] < means[0] * (1 - _LEAST_GAIN):
            outcome = _confirm(meter, outcome, default, candidates[best])
        yield outcome


def _confirm(meter: Meter, outcome: Outcome, default: Path, winner: Candidate) -> Outcome:
    """Time the two again, in turns. The gain must exceed the spread of either one's times."""
    rounds: dict[Path, list[list[float]]] = {
        path: [[] for _ in range(_ROUNDS)] for path in (default, winner.path)
    }
    for load in outcome.workloads:
        for attempt in range(_ROUNDS):
            for path, found in rounds.items():
                reply = meter.measure(outcome.kernel, load, default, path, attempt + 1)
                if "seconds" not in reply:
                    return outcome._replace(
                        rejected=[
                            *outcome.rejected,
                            f"{winner.tuned[outcome.regime]}: {reply['problem']}",
                        ]
                    )
                found[attempt].append(reply["seconds"])
    before, after = (
        [statistics.geometric_mean(each) for each in found] for found in rounds.values()
    )
    noise = max(max(each) - min(each) for each in (before, after))
    old, new = statistics.median(before), statistics.median(after)
    if old - new <= max(noise, old * _LEAST_GAIN):
        return outcome._replace(seconds=old, default_seconds=old)
    return outcome._replace(
        parameters=winner.tuned[outcome.regime], seconds=new, default_seconds=old
    )
