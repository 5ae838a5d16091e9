"""Each case against its fastest peer, with the results checked first."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from . import timing
from .cases import Case, parts

_SLOW_SECONDS = 0.02
_OUR_TOLERANCE = 1e-5
_PEER_TOLERANCE = 1e-2
"""A peer's sum may be far less exact than ours and still count."""


def race(
    arena: Any, cases: Iterable[Case], nbytes: int, with_peers: bool = True
) -> Iterator[dict[str, Any]]:
    """`arena` is a `Host` or a `Gpu`. Without peers, only the reference runs, untimed."""
    copy = 2 * nbytes / timing.seconds(arena.copier(arena.random(nbytes, "uint8")), arena.wait)
    data: dict[Any, Any] = {}
    for case in cases:
        shape, axis = case.layout(nbytes)
        if (case.dtype, case.constant) not in data:
            size = nbytes // np.dtype(case.dtype).itemsize
            flat = [arena.random(size, case.dtype) for _ in range(2)]
            if case.constant:
                flat[0][:] = flat[0][0].item()
            data = {(case.dtype, case.constant): (flat, [arena.ours(each) for each in flat])}
        theirs, ours = (
            [each[: math.prod(shape)].reshape(shape) for each in pair]
            for pair in data[case.dtype, case.constant]
        )
        call, peers = (
            case.ours(ours[0], axis, ours[1]),
            arena.peers(case, theirs[0], axis, theirs[1]),
        )
        reference = arena.exact(case, theirs[0], axis, theirs[1]) or next(iter(peers.values()))
        wanted = parts(reference())
        found = parts(call())[: len(wanted)]
        right = all(arena.agree(a, b, _OUR_TOLERANCE) for a, b in zip(found, wanted, strict=True))
        moved = theirs[0].nbytes * case.reads + sum(
            math.prod(each.shape) * each.dtype.itemsize for each in found
        )
        del found
        seconds, peer, peer_seconds = _timed(arena, call, peers if with_peers else {}, wanted)
        row = {
            "case": case.name,
            "family": case.family,
            "shape": shape,
            "bytes": nbytes,
            "right": right,
            "seconds": seconds,
        }
        row |= {
            "peer": peer,
            "peer_seconds": peer_seconds,
            "share": moved / seconds / copy,
            "copy": copy,
        }
        versus = f"{peer_seconds / seconds:6.2f}x {peer}" if peer_seconds else ""
        print(
            f"{case.name:48}{seconds * 1e6:10.1f} us {row['share']:5.0%} {versus}",
            "" if right else "WRONG",
            file=sys.stderr,
        )
        yield row


def _timed(
    arena: Any, ours: Any, peers: dict[str, Any], wanted: list[Any]
) -> tuple[float, str | None, float | None]:
    """Our time, and the fastest peer that is right, with its time."""
    rough = {}
    for name, call in peers.items():
        try:
            result = parts(call())  # also lets it compile
        except Exception:  # a dtype or shape that this peer does not take
            continue
        if all(arena.agree(a, b, _PEER_TOLERANCE) for a, b in zip(result, wanted, strict=True)):
            del result
            rough[name] = timing.once(call, arena.wait)
    close = [name for name in rough if rough[name] <= 1.5 * min(rough.values())]
    # One call settles a race with a slow peer that is far behind.
    too_slow = max(_SLOW_SECONDS, 4 * timing.once(ours, arena.wait))
    racing = [name for name in close if rough[name] <= too_slow]
    seconds, *theirs = timing.in_turns([ours, *(peers[name] for name in racing)], arena.wait)
    times = {name: rough[name] for name in close} | dict(zip(racing, theirs, strict=True))
    best = min(times, key=times.__getitem__, default=None)
    return seconds, best, times[best] if best else None
