"""Seeded random programs. They compute on integers, so that any order of steps is exact."""

import random

import numpy as np
import pytest

import tvmkern as tk

from .harness import check, sample

PAIRS = [
    np.add,
    np.subtract,
    np.multiply,
    np.maximum,
    np.bitwise_xor,
    np.floor_divide,
    np.remainder,
]
TO_VALUES = [
    lambda y: y.sum(dtype=y.dtype),
    lambda y: y.max(),
    lambda y: y[np.argmin(y)],
    lambda y: y[-1],
    lambda y: np.count_nonzero(y > 1).astype(y.dtype),
    lambda y: y @ y[::-1],
]
TO_LINES = [
    lambda y: y[::-1],
    lambda y: y.cumsum(dtype=y.dtype),
    lambda y: np.minimum.accumulate(y),
    lambda y: np.concatenate([y[2:], y[:2]]),
    lambda y: np.diff(y, prepend=y[-1:]),
    lambda y: np.where(y % 2 == 0, y, -y),
    lambda y: y[y % y.size],
    lambda y: np.correlate(y, y[:3], "same"),
    lambda y: tk.moving_max(y, 5),
    lambda y: tk.recur(lambda s, v: s // 2 + v, y[0], y),
    lambda y: tk.iterate(lambda s: (s // 3, s.max() < 20), y, 3),
    lambda y: tk.white_tophat(y, 41),
    lambda y: tk.recur(lambda s, v: y[(s + v) % y.size], y[1], y, reverse=True),
    lambda y: tk.recur(lambda s, u, v: (s[1] + u, s[0] - v), (y[0], y.max()), y, y[::-1])[0],
    lambda y: tk.iterate(lambda s: (s[::-1] + tk.closing(s, 3), s[0] % 3 == 0), y, 3),
    lambda y: tk.iterate(lambda s: ((s[1], s[0].cumsum(dtype=y.dtype)), False), (y, -y), 3)[1],
]


def program(seed):
    def function(y, w, a):
        rng, lines, values = random.Random(seed), [y, w], [a]
        for _ in range(4):
            source = rng.choice(lines[-2:])
            values.append(rng.choice(TO_VALUES)(rng.choice(lines)))
            other = rng.choice([*lines, *values[-2:]])
            lines.append(rng.choice(PAIRS)(rng.choice(TO_LINES)(source), other))
        return lines[-1][1::2], values[-1]

    return function


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(x, marks=pytest.mark.full) for x in range(1, 10))]
)
def test_a_random_program(device, seed):
    kernel = tk.kernel(program(seed))
    for shape, axis in [((3, 37), 1), ((17, 20), 0), ((2, 2200), 1)]:
        y, w = sample(shape, "int32", seed), sample(shape[axis], "int32", seed + 1)
        check(device, kernel, y, w, 3, axis=axis)
