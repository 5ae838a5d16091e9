"""A repeated call skips its planning, and must not skip anything else."""

import numpy as np
import pytest

import tvmkern as tk
from tests import reference

from . import data
from .harness import assert_all_match, check, host, put
from .samples import SAMPLES, sample


def overwrite(resident, values, device):
    """A sum over no axes is a copy."""
    tk.sum(put(values, device), (), dtype=values.dtype, out=resident)


@pytest.mark.parametrize("name", SAMPLES)
def test_new_data_gives_a_new_result_and_spares_the_old(device, name):
    x, args, kwargs = sample(name)
    resident, found = put(x, device), []
    inputs = [sample(name, seed)[0] // seed for seed in (1, 2, 3)]
    for values in inputs:
        overwrite(resident, values, device)
        found.append(getattr(tk, name)(resident, *args, **kwargs))
    for values, result in zip(inputs, found, strict=True):
        assert_all_match(result, reference.expected(name, values, *args, **kwargs))


@pytest.mark.parametrize(
    ("function", "args", "dtype", "bad", "message"),
    [
        (tk.opening, (3,), "float32", np.nan, "index 0"),
        (tk.nanargmax, (), "float32", np.nan, "All-NaN"),
        (tk.bincount, (), "int32", -1, "negative"),
        (tk.histogram, (), "float32", np.inf, "not finite"),
    ],
)
def test_errors_come_and_go_with_the_data(device, function, args, dtype, bad, message):
    for wrap in (put, tk.asarray):
        for _ in range(2):
            function(wrap(np.ones(50, dtype), device), *args)
            with pytest.raises(ValueError, match=message):
                function(wrap(np.full(50, bad, dtype), device), *args)


def test_scalar_operands_are_read_anew(device):
    x = put(np.uint8([1, 250]), device)
    changing = np.array(0, np.uint8)
    for number in (1, 2, 9, 1):
        changing[...] = number
        for operand in (number, np.uint8(number), put(changing, device)):
            assert host(tk.saturating_add(x, operand)).tolist() == [
                1 + number,
                min(250 + number, 255),
            ]
            assert host(tk.saturating_sub(operand, x)).tolist() == [number - 1, 0]
        assert int(tk.sum(put(changing, device))) == number
        assert int(tk.sum(changing, device=device)) == number


def test_a_repeated_histogram_has_edges_of_its_own(device):
    values = np.float32([0.5, 1.5, 1.6])
    for wrap in (put, tk.asarray):
        x = wrap(values, device)
        for _ in range(3):
            counts, edges = tk.histogram(x, 2, (0, 2))
            assert (host(counts).tolist(), host(edges).tolist()) == ([1, 2], [0, 1, 2])
            overwrite(edges, np.zeros(3, np.float32), device)


def test_a_range_of_floats_is_not_taken_for_the_equal_integers(device):
    x = np.int64([2**60, 2**60 + 1])
    for limits in [(0, 2**60), (0.0, 2.0**60)] * 2:
        check(device, "histogram", x, 2, limits)


def test_one_array_twice_and_then_two(device):
    a, b = data.noise((77,), "uint8"), data.noise((77,), "uint8", seed=1)
    for operands in [(a, a), (a, b), (b, a)]:
        check(device, "saturating_sub", *operands)


def test_calls_that_differ_in_one_argument(device):
    x = data.noise((6, 6), "float32")
    for axis in (0, 1, (0,), None):
        for ddof in (0, 1):
            check(device, "var", x, axis, ddof=ddof)
            check(device, "std", x.T, axis, ddof=ddof)
    for dtype in (None, np.float16, "int32"):
        check(device, "sum", x, dtype=dtype)


@pytest.mark.parametrize(
    ("function", "good", "bad"),
    [
        (tk.sum, (1,), (1.0,)),
        (tk.sum, (1,), (True,)),
        (tk.sum, ((1,),), ((1.0,),)),
        (tk.opening, (3,), (3.0,)),
        (tk.opening, (3, 1), (3, 1.0)),
        (tk.opening, ((3,), (1,)), ((3.0,), (1,))),
    ],
)
def test_an_equal_argument_of_the_wrong_type_is_still_refused(device, function, good, bad):
    x = put(np.ones((4, 9), np.float32), device)
    function(x, *good)
    with pytest.raises(TypeError):
        function(x, *bad)


def test_masks_weights_and_edges_are_read_anew(device):
    x, edges, taps = np.float32([1, 2, 3, 4]), np.float32([0, 2, 9]), np.float32([0, 1, 0])
    resident = put(x, device)
    for step in (1, 2, 3):
        mask, edges[1], taps[1] = x > step, step + 0.5, step
        assert float(tk.sum(resident, where=put(mask, device))) == x[mask].sum()
        assert host(tk.histogram(resident, edges)[0]).tolist() == [step, 4 - step]
        for given in (taps, tk.asarray(taps, "cpu"), tk.asarray(taps, device)):
            found = tk.correlate1d(tk.asarray(x, device), given)
            assert host(found).tolist() == (x * step).tolist()
        weighted, _ = tk.histogram(weights=put(x * step, device), bins=edges, x=resident)
        assert host(weighted).tolist() == np.histogram(x, edges, weights=x * step)[0].tolist()


def test_a_line_of_the_same_kind_on_the_host_is_brought_each_time(device):
    scaled = tk.kernel(lambda y, line: y * line)
    x, line = tk.asarray(np.ones((2, 4), np.float32), device), np.arange(8, dtype=np.float32)[::2]
    for _ in range(3):
        line += 1
        assert host(scaled(x, tk.asarray(line, "cpu"))).tolist() == [line.tolist()] * 2
