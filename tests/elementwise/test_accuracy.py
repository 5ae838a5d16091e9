"""The mathematical functions over their whole range, against the C library's long double."""

import numpy as np
import pytest

from .support import assert_same, edges, evaluate, is_kept, pairs, patterns, ulps

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is too short"),
]

UNARY = [np.exp, np.exp2, np.expm1, np.tanh, np.log, np.log2, np.log10, np.log1p, np.sin, np.cos]
BINARY = [np.power, np.arctan2, np.hypot]
DTYPES = ["float32", "float64", pytest.param("float16", marks=pytest.mark.full)]

NEAREST_TO_A_RIGHT_ANGLE = {
    "float16": [],
    "float32": [16367173 * 2.0**72],
    "float64": [6381956970095103 * 2.0**797],
}
"""Of all floats, these lie closest to a multiple of π/2 (Muller, Elementary Functions)."""


def arguments(dtype, count):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    top, bottom = np.log(info.max), np.log(info.smallest_subnormal)
    small = rng.choice([-1, 1], count) * 2 ** rng.uniform(-info.nmant - 4, 2, count)
    turns = np.concatenate([np.arange(1, 8200), np.rint(2 ** rng.uniform(13, 40, count))])
    right_angles = (turns * np.arccos(np.longdouble(0))).astype(dtype)
    ranges = [rng.uniform(*each, count) for each in [(bottom - 2, top + 2), (-3, 3), (-2e4, 2e4)]]
    limits = [top, bottom, info.maxexp, info.minexp - info.nmant, *NEAREST_TO_A_RIGHT_ANGLE[dtype]]
    subnormal = rng.random(1000) * float(info.tiny)
    every = [patterns(dtype, count), edges(dtype), small, 1 + small, right_angles, subnormal]
    return np.concatenate([*every, *ranges, limits], dtype=dtype, casting="unsafe")


def argument_pairs(dtype, count):
    """Besides the edges: powers that span the whole range, and sides of like length."""
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    near_one = 1 + rng.choice([-0.5, 1], count) * 2 ** rng.uniform(-info.nmant, 0, count)
    bases = [near_one, rng.uniform(0.5, 2, count), np.abs(patterns(dtype, count))]
    bases = np.concatenate(bases, dtype=dtype, casting="unsafe")
    sizes = rng.uniform(info.minexp - info.nmant - 2, info.maxexp + 2, bases.size)
    sides = patterns(dtype, count, 1)
    more = [
        (bases, sizes / np.log2(bases)),
        (rng.uniform(-4, 4, count), rng.integers(-40, 40, count)),
        (sides, sides * rng.uniform(-2, 2, count)),
    ]
    both = zip(pairs(dtype, dtype, count), *more, strict=True)
    return [np.concatenate(each, dtype=dtype, casting="unsafe") for each in both]


def worst_errors(device, functions, *arrays):
    """By each function's name: its greatest error in ulps, and the arguments that give it."""
    worst = {}
    for function, found in zip(functions, evaluate(device, functions, *arrays), strict=True):
        exact = function(*(x.astype(np.longdouble) for x in arrays))
        assert found.dtype == arrays[0].dtype
        kept = is_kept(device, *arrays, exact.astype(found.dtype))
        errors = np.where(kept, ulps(found, exact), 0)
        worst[function.__name__] = float(errors.max()), [x[errors.argmax()] for x in arrays]
    return worst


def check(device, functions, *arrays):
    if arrays[0].dtype.name not in device.dtypes:
        pytest.skip(f"{device} has no {arrays[0].dtype}")
    worst = worst_errors(device, functions, *arrays)
    assert {name: case for name, case in worst.items() if case[0] > 4} == {}


@pytest.mark.parametrize("dtype", DTYPES)
def test_functions_of_one_argument(device, dtype):
    check(device, UNARY, arguments(dtype, 15_000))


@pytest.mark.parametrize("dtype", DTYPES)
def test_functions_of_two_arguments(device, dtype):
    check(device, BINARY, *argument_pairs(dtype, 20_000))


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_many_more_arguments(device, dtype):
    check(device, UNARY, arguments(dtype, 100_000))
    check(device, BINARY, *argument_pairs(dtype, 200_000))


@pytest.mark.parametrize(("dtype", "digits"), [("float32", 10), ("float64", 22)])
def test_results_that_a_float_can_hold_are_exact(device, dtype, digits):
    if dtype not in device.dtypes:
        pytest.skip(f"{device} has no {dtype}")
    counts = np.arange(digits + 1, dtype=dtype)
    tens = np.array([10**n for n in range(digits + 1)], dtype)
    found = dict(zip(UNARY, evaluate(device, UNARY, np.r_[counts, 2**counts, tens]), strict=True))
    assert_same(found[np.exp2].reshape(3, -1)[0], 2**counts)
    assert_same(found[np.log2].reshape(3, -1)[1], counts)
    assert_same(found[np.log10].reshape(3, -1)[2], counts)

    held = [(a, b) for a in range(1, 300) for b in range(24) if a**b < 2 ** np.finfo(dtype).nmant]
    powers, *_ = evaluate(device, BINARY, *np.array(held, dtype).T.copy())
    assert_same(powers, np.array([a**b for a, b in held], dtype))
