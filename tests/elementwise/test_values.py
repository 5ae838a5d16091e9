"""The forms whose results are exact, and so must be NumPy's bit for bit."""

import ml_dtypes
import numpy as np
import pytest

from tvmkern.language.tracer import Scalar, Tracer

from .support import assert_same, edges, evaluate, is_kept, pairs, patterns, ulps

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COMPARISONS = [np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal]
LOGIC = [np.logical_and, np.logical_or, np.logical_xor]
BITS = [np.bitwise_and, np.bitwise_or, np.bitwise_xor]
DIVISIONS = [np.floor_divide, np.remainder, np.fmod]
TESTS = [np.isnan, np.isinf, np.isfinite, np.logical_not]
ROUNDINGS = [np.floor, np.ceil, np.trunc]
SIGNS = [np.negative, np.positive, np.absolute, np.sign, np.conjugate]


def full(*values):
    return [pytest.param(each, marks=pytest.mark.full) for each in values]


def given(x, value):
    """A number that a kernel gets at run time, and NumPy as it is."""
    return Scalar(value) if isinstance(x, Tracer) else value


def of_first(*functions):
    return [lambda a, b, function=function: function(a) for function in functions]


def check(device, forms, *arrays):
    for x in arrays:
        if x.dtype == np.float64 and "float64" not in device.dtypes:
            pytest.skip(f"{device} has no float64")
    results = evaluate(device, forms, *arrays)
    for i, (form, found) in enumerate(zip(forms, results, strict=True)):
        wanted = form(*arrays)
        assert_same(found, wanted, f"form {i}, {form}", is_kept(device, wanted, *arrays))


@pytest.mark.parametrize(
    "dtype", ["int32", *full("uint8", "int8", "int16", "int64", "uint16", "uint32", "uint64")]
)
def test_integers(device, dtype):
    forms = [np.add, np.subtract, np.multiply, np.minimum, np.fmax, np.left_shift, np.right_shift]
    forms += [*DIVISIONS, *BITS, *COMPARISONS, *LOGIC]
    forms += of_first(*SIGNS, *ROUNDINGS, *TESTS, np.invert, np.square, np.ones_like, np.round)
    forms += [
        lambda a, b: a ** np.maximum(b, 0),
        lambda a, b: a**13 + b**0,
        lambda a, b: a.astype(np.int64) < 5,
        lambda a, b: a // 7 + 100 % b,
        lambda a, b: (1 << b) ^ (a >> 3),
        lambda a, b: np.reciprocal(a | 1),
        lambda a, b: np.clip(a, -(2**70), given(a, 100)),
    ]
    check(device, forms, *pairs(dtype, dtype))


@pytest.mark.parametrize("dtype", ["float32", *full("float16", "float64")])
def test_floats(device, dtype):
    forms = [np.add, np.subtract, np.multiply, np.copysign, np.heaviside, *COMPARISONS, *LOGIC]
    forms += of_first(*SIGNS, *ROUNDINGS, *TESTS, np.rint, np.fabs, np.signbit, np.nan_to_num)
    forms += of_first(np.square, np.zeros_like, np.deg2rad)
    forms += [
        lambda a, b: a**2,
        lambda a, b: a**0,
        lambda a, b: a * 0.0,
        lambda a, b: a + -0.0,
        lambda a, b: a / 0,
        lambda a, b: 0 - a,
        lambda a, b: np.where(a, b, 2),
        lambda a, b: np.clip(a, 0.5, given(a, 2.25)),
        lambda a, b: np.clip(a, None, -1),
        lambda a, b: np.nan_to_num(a, nan=given(a, 3), posinf=1, neginf=-2.5),
        lambda a, b: np.full_like(a, given(a, 2.5), np.int32) > 2,
        # Which of 0 and -0 is the lesser, NumPy leaves open.
        *(lambda a, b, f=f: abs(f(a, b)) for f in (np.minimum, np.maximum, np.fmin, np.fmax)),
    ]
    a, b = (np.where(np.isnan(x), np.copysign(np.nan, x), x) for x in pairs(dtype, dtype))
    if dtype == "float16" and device.kind != "cpu":  # a GPU widens every NaN to the same one
        a, b = (np.where(np.isnan(x), abs(x), x) for x in (a, b))
    check(device, forms, a, b)


@pytest.mark.parametrize("dtype", ["float32", *full("float16", "float64")])
def test_remainders_are_exact_for_any_quotient(device, dtype):
    rng = np.random.default_rng(0)
    divisors = rng.uniform(-4, 4, 20_000).astype(dtype)
    near_multiples = divisors * np.rint(2 ** rng.uniform(0, 60, divisors.size)).astype(dtype)
    a, b = map(np.append, pairs(dtype, dtype, 20_000), (near_multiples, divisors))
    is_ordinary = is_kept(device, np.fmod(a, b))  # a flushed remainder would change the quotient
    a, b = a[is_ordinary], b[is_ordinary]
    check(device, DIVISIONS[device.kind == "vulkan" :], a, b)
    if device.kind == "vulkan":  # which divides the least numbers only to within a few ulps
        (found,) = evaluate(device, [np.floor_divide], a, b)
        assert ulps(found, a // b)[is_kept(device, a, b)].max() <= 4


@pytest.mark.parametrize("dtype", ["float32", *full("float16", "float64")])
def test_rounding_to_decimals(device, dtype):
    forms = [lambda x, n=n: np.round(x, n) for n in (0, 2, -1)]
    x = np.random.default_rng(0).uniform(-500, 500, 3000)
    forms += [lambda x: np.round(x, given(x, 1)), np.sqrt, np.reciprocal]
    check(device, forms, np.append(x, [0.125, 2.5, -0.001, 15, np.inf, np.nan]).astype(dtype))


@pytest.mark.parametrize("dtype", full("float32", "float64"))
def test_powers_of_one_exponent(device, dtype):
    if dtype not in device.dtypes:
        pytest.skip(f"{device} has no {dtype}")
    x = np.append(edges(dtype), patterns(dtype, 5000))
    exponents = [-2, -1, 0.5, 1, 3, 4, 2.5]
    fixed = evaluate(device, [lambda x, y=y: x**y for y in exponents], x)
    for y, compiled_in in zip(exponents, fixed, strict=True):
        (at_run_time,) = evaluate(device, [lambda x, y=y: x ** Scalar(y)], x)
        exact = np.sqrt(x.astype(np.longdouble)) if y == 0.5 else x.astype(np.longdouble) ** y
        for found in (compiled_in, at_run_time):
            assert ulps(found, exact)[is_kept(device, x, exact.astype(dtype))].max() <= 4, y


@pytest.mark.full
def test_booleans(device):
    forms = [np.add, np.multiply, np.maximum, np.fmin, *BITS, *COMPARISONS, *LOGIC, *DIVISIONS]
    forms += [np.power, np.left_shift, np.copysign, lambda a, b: a**2, lambda a, b: a ^ True]
    forms += [lambda a, b: a & given(a, True), lambda a, b: a < given(a, 2)]
    check(device, forms + of_first(np.invert, np.absolute, np.sqrt, *TESTS), *pairs(bool, bool))


@pytest.mark.parametrize(
    "types", [("int64", "uint64"), *full(("uint64", "int8"), ("uint32", "int32"))], ids=str
)
def test_signed_and_unsigned_integers_are_compared_exactly(device, types):
    check(device, COMPARISONS, *pairs(*types))


@pytest.mark.full
@pytest.mark.parametrize(
    "types",
    [("int8", "uint8"), ("uint8", "float16"), ("int16", "float16"), ("int32", "float32")],
    ids=str,
)
def test_operands_of_two_dtypes(device, types):
    if np.result_type(*types).name not in device.dtypes:
        pytest.skip(f"{device} has no float64")
    forms = [np.add, np.multiply, np.remainder, np.less, lambda a, b: np.where(a > b, a, b)]
    check(device, forms, *pairs(*types))


@pytest.mark.parametrize("dtype", ["uint64", *full("int8", "int32", "uint32", "int64")])
def test_any_python_int_can_be_compared(device, dtype):
    info = np.iinfo(dtype)
    for n in (0, 3, -1, info.min - 1, info.min, info.max, info.max + 1, 2**70, -(2**70)):
        forms = [lambda x, f=f, n=n: f(x, given(x, n)) for f in (np.equal, np.less, np.greater)]
        check(device, [*forms, lambda x: x <= 2**64, lambda x: x != -(2**64)], edges(dtype))


@pytest.mark.full
def test_float64_is_rounded_once_to_float16(device):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = np.append((halves[1:] + halves[:-1]) / 2, 65520)
    x = np.concatenate([ties, ties * (1 + 1e-12), -ties * (1 - 1e-12), edges("float64")])
    check(device, [lambda x: x.astype(np.float16)], x)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, *full(np.float16)])
def test_half_precision_is_rounded_after_each_operation(device, dtype):
    a, b = np.random.default_rng(0).uniform(-9, 9, (2, 3000)).astype(dtype)
    check(device, [lambda a, b: (a * b + a) - b, lambda a, b: np.floor(a / b) * b], a, b)


def test_merging_bits_under_a_condition(device):
    """AVX-512 has one instruction for all of that, which LLVM has been known to get wrong."""
    a, b = (patterns("int32", 83, seed) for seed in range(2))
    check(device, [lambda a, b: np.where(a > b, (a & 0xFF0) | (b & ~0xFF0), a)], a, b)
    check(device, [np.floor], np.linspace(-9, 9, 83).astype(ml_dtypes.bfloat16))
