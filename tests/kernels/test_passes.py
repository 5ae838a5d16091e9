"""The passes that a device shares, cuts into tiles or leaves out, against NumPy on each line."""

import numpy as np
import pytest

import tvmkern as tk

from .harness import check, sample

ROWS, COLUMNS = [(3, 50), (2, 203), (2, 4300)], [(9, 5), (300, 70)]


@pytest.fixture
def cpu(device):
    if device.kind != "cpu":
        pytest.skip("only a CPU arranges its passes so")
    return device


def layouts():
    """As rows, side by side and in strips; with several tiles and a last vector that is partial."""
    yield from ((sample(shape), -1) for shape in ROWS)
    yield from ((sample(shape), 0) for shape in COLUMNS)


@tk.kernel
def filtered(y, w):
    smooth = np.convolve(y * 2, w, "same")
    return np.concatenate([y[:2], (smooth - np.roll(y, 3))[1:], y[:1]])


def test_filters_and_concatenations_inside_one_another(device):
    for x, axis in layouts() if device.kind == "cpu" else [(sample((5, 203)), -1)]:
        for count in (1, 4, 9):
            check(device, filtered, x, sample(count), axis=axis)
        check(device, filtered, x, x.take([3, 1, 2], axis), axis=axis)


def test_a_weight_beyond_the_line_counts_for_nothing(device):
    for x, axis in layouts() if device.kind == "cpu" else [(sample((5, 203)), -1)]:
        check(device, filtered, abs(x), np.float32([np.inf, 1, 1, 1, 1, 1, 1]), axis=axis)


def test_evenly_spaced_indices_that_leave_the_line(cpu):
    @tk.kernel
    def shifted(y, by):
        places = np.arange(y.size)
        return y[places - by] + 2 * y[-places] + np.diff(y, prepend=y[:by])[by - 1 :]

    for shape in ROWS:
        for by in (1, 37):
            check(cpu, shifted, sample(shape), by)
    with pytest.raises(IndexError):
        tk.kernel(lambda y: y[np.arange(y.size) + 1])(sample((2, 64)))


def test_reductions_that_share_a_pass_and_those_that_must_wait(cpu):
    @tk.kernel
    def summary(y):
        e = np.exp(y)
        return e / e.sum(), e.var() + y.mean(), (e * e[::-1]).sum(), np.argmax(e), e[1:].min()

    for x, axis in layouts():
        check(cpu, summary, x, axis=axis)


def test_states_that_trade_places_and_one_that_is_only_a_result(cpu):
    @tk.kernel
    def traded(y, most):
        def step(state):
            a, b, _ = state
            return (b / 2, a, a - b), abs(a).max() < 1

        return tk.iterate(step, (y, y * y, y), most)

    for x, axis in layouts():
        for most in (0, 3, 40):
            check(cpu, traded, x, most, axis=axis)


def test_lines_that_sweep_through_memory_give_the_bits_of_a_few(cpu):
    @tk.kernel
    def centroid(y, shift):
        return (y * shift).sum() / y.sum()

    x, shift = abs(sample((4201, 1015))), sample(1015)
    found = centroid(x, shift)
    np.testing.assert_allclose(found, x @ shift.astype(float) / x.sum(1, float), atol=1e-6)
    assert found[-9:].tobytes() == centroid(x[-9:], shift).tobytes()
