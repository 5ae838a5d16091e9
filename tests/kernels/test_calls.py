"""Calling a kernel: its arguments, its results, and what is compiled and kept."""

import inspect
import math
from typing import NamedTuple

import numpy as np
import pytest

import tvmkern as tk
from tests.conformance.harness import host, put
from tvmkern import dispatch

from .harness import LENGTHS, check, per_line, sample, traced


@tk.kernel
def centred(y, w, gain=2.0, *, skip=0):
    """The weighted line, less its mean."""
    weighted = (y * w)[skip:]
    return (weighted - weighted.mean()) * gain


class Peak(NamedTuple):
    height: np.ndarray
    place: np.ndarray


@tk.kernel
def peak(y):
    return Peak(y.max(), y.argmax())


def modules(device, kernel, *args, **kwargs):
    return tk.explain(kernel, *args, **kwargs, device=device).module


@pytest.mark.smoke
def test_any_axis(device):
    x, w = sample((4, 17, 6)), sample((4, 17, 6), seed=1)
    for axis in (0, 1, -1):
        check(device, centred, x, w, axis=axis)
        check(device, centred, x, sample(x.shape[axis]), axis=axis)


@pytest.mark.full
def test_strided_reversed_and_broadcast_arguments(device):
    x, w = sample((4, 17, 6)), sample((4, 17, 6), seed=1)
    for axis in (0, 1, -1):
        check(device, centred, x[::-1, ::2], np.asfortranarray(w[:, ::-2]), axis=axis)
        check(device, centred, np.broadcast_to(x[:1], x.shape), w, axis=axis)
        check(device, centred, x[:, :1], w[:1], axis=axis)


def test_any_length(device):
    for length in (0, 1, *LENGTHS):
        check(device, centred, sample((3, length)), sample(length, seed=1))
    check(device, centred, sample(9), sample(9, seed=1))


def test_no_lines_give_empty_results(device):
    check(device, centred, sample((0, 5)), sample(5), skip=1)
    check(device, centred, sample((2, 5, 1)), sample((1, 5, 0)), axis=1)
    check(device, tk.kernel(lambda y: tk.opening(y, 3).max()), sample((0, 5)), keepdims=True)


@pytest.mark.full
def test_a_line_of_length_1_broadcasts_but_keeps_its_length(device):
    both = tk.kernel(lambda y, w: (y + w, w.sum(), w))
    check(device, both, sample((3, 7)), sample((3, 1)))
    check(device, both, sample((3, 1)), sample(7))


def test_a_result_that_ignores_an_array_is_given_for_each_line(device):
    partial = tk.kernel(lambda y, w, v: (v * 2, w.sum(), y, np.float32(1)))
    check(device, partial, sample((3, 1, 5)), sample((1, 4, 5)), sample(5))


def test_named_tuples_and_keepdims(device):
    x = sample((3, 9, 2))
    check(device, peak, x, axis=1, keepdims=True)
    for _ in range(2):
        found = peak(put(x, device), axis=1)
        assert type(found) is Peak
        assert found.place.shape == (3, 2)
    assert isinstance(peak(x[0, :, 0], device=device).height, np.float32)


def test_out_may_be_the_input(device):
    x, w = sample((3, 40)), sample(40)
    (wanted,) = per_line(centred.__wrapped__, x, w)
    there = put(x.copy(), device)
    assert centred(there, w, out=there) is there
    np.testing.assert_allclose(host(there), wanted, atol=1e-5)


def test_a_host_line_follows_the_first_array(device):
    x = tk.asarray(sample((3, 4)), device)
    for w in (np.float32([1, 2, 3, 4]), np.float32([4, 0, 3, 0, 2, 0, 1])[::-2]):
        found = centred(x, w)
        assert found.device == device
        np.testing.assert_allclose(host(found), centred(x.numpy(), w), atol=1e-5)


@pytest.mark.full
def test_an_array_of_no_axes_is_a_value(device):
    x = tk.asarray(sample((3, 4)), device)
    scaled = tk.kernel(lambda y, top: (y / top, top))
    found, top = scaled(x, tk.max(x))
    np.testing.assert_allclose(host(found), x.numpy() / x.numpy().max(), rtol=1e-6)
    assert host(top).tolist() == [x.numpy().max()] * 3


def test_the_callers_array_is_never_written(device):
    @tk.kernel
    def lowered(y):
        y -= y.min()
        return y

    x = sample((2, 5))
    check(device, lowered, x)
    np.testing.assert_array_equal(x, sample((2, 5)))


def test_numbers_promote_as_in_numpy():
    scaled, x = tk.kernel(lambda y, a: y * a), sample((2, 3))
    for a in (2, 2.0, True, np.float64(2), np.array(2.0), np.int8(2), np.int64(2), [2.0], 2, 2.0):
        assert scaled(x, a).dtype == (x * (np.array(a) if type(a) is list else a)).dtype


def test_a_repeated_call_tells_equal_arguments_apart():
    scaled, x = tk.kernel(lambda y, a: y * a), np.ones((2, 3), np.float32)
    for _ in range(2):
        for a in (0.0, -0.0, np.float32(-0.0), np.float32(0.0), math.nan, 1.0, np.array(3.0)):
            assert scaled(x, a).tobytes() == (x * a).tobytes()
    changing = np.array(2.0)
    scaled(x, changing)
    changing[()] = 5
    assert scaled(x, changing)[0, 0] == 5


def test_a_repeated_call_is_not_planned_again(device, monkeypatch):
    a, b = (put(sample((3, 9), seed=seed), device) for seed in (0, 1))
    calls = [
        lambda y, w: centred(y, w, 0.0, skip=2),
        lambda y, w: centred(y, gain=np.float32(3), w=w, axis=0),
        lambda y, w: centred(w=w[0], skip=1, y=y),
    ]
    wanted = [host(call(a, b)) for call in calls]
    monkeypatch.setattr(dispatch, "call", None)
    for call, first in zip(calls, wanted, strict=True):
        np.testing.assert_array_equal(host(call(a, b)), first)


def test_a_new_shape_or_number_compiles_nothing(device):
    @tk.kernel
    def band(y, shift, low, high, step, sigma=1.5, window=5):
        taps = np.exp(-0.5 * (np.arange(-3, 4, dtype=np.float32) / sigma) ** 2)
        peaks = np.convolve(tk.white_tophat(y, window), taps / taps.sum(), "same")[low:high:step]
        scale = math.sqrt(y.size) * (sigma > 1) + np.float32(low)
        return peaks.sum() * scale + y[y.size // 2], shift[low + step * np.argmax(peaks)]

    calls = [
        (sample((3, 40)), sample(40), 2, 30, 1),
        (sample((1, 2, 1015)), sample(1015), 0, 1015, 3, 0.7, 101),
        (sample(9), sample(9), 1, 2, 2, 2, 1),
    ]
    assert len({modules(device, band, *args) for args in calls}) == 1
    for args in calls:
        check(device, band, *args)


def test_what_python_needs_becomes_a_constant(device):
    @tk.kernel
    def repeated(y, times, mode, bounds):
        assert isinstance(times, int)
        for _ in range(times):
            y = {"up": y + 1, "down": y - 1}[mode]
        return y.clip(*bounds) if times > 1 else y

    for args in [(1, "up", (0, 1)), (2, "down", (-2, 0)), (2, "down", (-3, 0))]:
        check(device, repeated, sample((2, 5)), *args)


@pytest.mark.full
def test_variable_arguments(device):
    total = tk.kernel(lambda *lines, **gains: sum(lines) * gains["a"] + gains["w"])
    check(device, total, sample((2, 5)), sample(5), 1, a=0.5, w=sample((2, 5), seed=1))


def test_kernels_call_one_another(device):
    @tk.kernel
    def outer(y, gain):
        height = peak(y, keepdims=True).height
        return centred(y, np.ones(y.size, y.dtype), gain) / height, peak(y[::-1]).place

    check(device, outer, sample((3, 11)), 0.5)
    assert tk.explain(outer, sample((3, 11)), 0.5, device=device).passes == 1


def test_it_keeps_its_name_and_shows_the_call_options():
    assert (centred.__name__, centred.__doc__) == ("centred", "The weighted line, less its mean.")
    assert str(inspect.signature(centred)) == (
        "(y, w, gain=2.0, *, skip=0, axis=-1, keepdims=False, out=None, device=None, dim=None)"
    )
    assert traced(centred, sample((2, 3, 4)), sample(3), axis=1).axis == -2
