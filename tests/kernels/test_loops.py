"""`tk.recur` and `tk.iterate`, against loops that are written out."""

from typing import NamedTuple

import numpy as np
import pytest

import tvmkern as tk

from .harness import check, check_types, sample


class Trend(NamedTuple):
    level: float
    slope: float


@tk.kernel
def holt(y, a):
    def step(state, v):
        level = a * v + (1 - a) * (state.level + state.slope)
        return Trend(level, (state.slope + level - state.level) / 2)

    return tk.recur(step, Trend(y[0], 0.0), y)


def holt_by_hand(y, a):
    levels, slopes = [y[0]], [0.0]
    for v in y:
        levels.append(a * v + (1 - a) * (levels[-1] + slopes[-1]))
        slopes.append((slopes[-1] + levels[-1] - levels[-2]) / 2)
    return np.array(levels[1:]), np.array(slopes[1:])


@tk.kernel
def clipped_mean(y, sigma, most):
    def step(kept):
        mean = np.nanmean(kept)
        is_far = abs(kept - mean) > sigma * np.nanstd(kept)
        return np.where(is_far, np.nan, kept), ~is_far.any()

    return np.nanmean(tk.iterate(step, y, most))


def clipped_mean_by_hand(y, sigma, most):
    for _ in range(most):
        y = y[abs(y - y.mean()) <= sigma * y.std()]
    return y.mean()


@pytest.mark.smoke
def test_a_recurrence_of_a_named_tuple(device):
    x = sample((9, 37))
    for reference in (holt_by_hand, None):
        check(device, holt, x, 0.3, reference=reference)
    assert type(holt(x, 0.3, device=device)) is type(holt.__wrapped__(x[0], 0.3)) is Trend


@pytest.mark.smoke
def test_each_line_stops_on_its_own(device):
    x = sample((9, 50)) ** 3
    for most in (0, 1, 2, 20):
        for reference in (clipped_mean_by_hand, None):
            check(device, clipped_mean, x, 2.5, most, reference=reference)


@pytest.mark.full
def test_a_step_may_use_values_and_index_lines(device):
    @tk.kernel
    def walk(jumps, y):
        places = tk.recur(lambda s, v: (jumps[s] + v) % jumps.size, 0, jumps, reverse=True)
        return places, tk.recur(lambda s, at: s / 2 + y[at] - y.mean(), 0, places)

    check(device, walk, sample((4, 12), "int32"), sample((4, 12)))


@pytest.mark.full
def test_nested_loops(device):
    @tk.kernel
    def nested(y):
        def step(line):
            smooth = tk.recur(lambda s, v: (s + v) / 2, line[0], line)
            top = tk.iterate(lambda t: (t / 2, t < 0.5), abs(smooth).max(), 9)
            return smooth * top - np.median(line), top < 0.15

        return tk.iterate(step, y, 3)

    check(device, nested, sample((5, 21)))


@pytest.mark.full
def test_a_stopped_line_fails_no_check(device):
    @tk.kernel
    def first_negative(y):
        return tk.iterate(lambda at: (at + 1, y[at] < 0), 0, 99) - 1

    check(device, first_negative, np.float32([[1, 1, -1], [-1, 1, 1]]))


@pytest.mark.full
def test_a_start_is_not_rounded_to_the_states_dtype(device):
    check(
        device,
        tk.kernel(lambda y: tk.recur(lambda s, v: v > s, np.float32(0.5), y)),
        np.float32([[0.7, 0.7]]),
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda y: tk.recur(lambda s, v: s + v, 0, y),
        lambda y: tk.recur(lambda s, v: s + v, 0.0, y),
        lambda y: tk.recur(lambda s, v: s + v, np.float64(0), y),
        lambda y: tk.recur(lambda s, v: s / 2 + v, y.dtype.type(0), y),
        lambda y: tk.recur(lambda s, v: s + 1, 0, y),
        lambda y: tk.recur(lambda s, v: (v, s[0], s[1]), (0, 0, 0), y),
        lambda y: tk.recur(lambda s, v: (s[1], s[0]), (np.int8(0), np.float16(0)), y),
        lambda y: tk.iterate(lambda s: (s / 2, True), y, 4),
        lambda y: tk.iterate(lambda s: (s + y, False), 0.0, 0),
        lambda y: tk.iterate(lambda s: ((s[0] * 0.5 ** s[1], s[1] + 1), False), (y, 0), 2),
    ],
)
def test_states_have_the_dtypes_of_the_plain_loop(function):
    for dtype in ("uint8", "int64", "float32"):
        for length in (0, 1, 4):
            check_types(function, sample((2, length), dtype))


def test_the_plain_loops_take_numpy_lines():
    assert tk.recur(lambda s, v: s + v, 0, [1, 2, 3], reverse=True).tolist() == [6, 5, 3]
    assert tk.iterate(lambda s: (s * 2, s > 3), 1, 10) == 8
    with pytest.raises(TypeError, match=r"tk\.kernel"):
        tk.recur(lambda s, v: v, 0, np.ones((2, 2)))
