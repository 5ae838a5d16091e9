"""The dtypes and errors of traced forms, which need no compiler."""

import itertools
import operator

import numpy as np
import pytest

from tvmkern.language import dtypes
from tvmkern.language.graph import Node, nodes_of
from tvmkern.language.tracer import Scalar, Tracer
from tvmkern.language.ufuncs import UFUNCS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ARRAYS = [np.ones(2, dtype) for dtype in dtypes.ALL if dtype != "bfloat16"]
NUMBERS = [True, 2, -1, 300, 0.5, np.float32(2), np.int64(3), np.uint64(3)]


def tracer(dtype):
    return Tracer(Node("input").give((2,), dtype))


def outcome(function, operands):
    """The result's dtype, or the kind of error."""
    try:
        result = function(*operands)
    except (TypeError, OverflowError, ValueError) as error:
        return next(x for x in (TypeError, OverflowError, ValueError) if isinstance(error, x))
    return str((result[0] if isinstance(result, tuple) else result).dtype)


def check(function, cases, number=lambda x: x):
    for case in cases:
        traced = [tracer(x.dtype.name) if isinstance(x, np.ndarray) else number(x) for x in case]
        assert outcome(function, traced) == outcome(function, case), case


@pytest.mark.parametrize("ufunc", sorted(UFUNCS, key=str), ids=lambda ufunc: ufunc.__name__)
def test_a_ufunc_has_numpys_dtypes_and_errors(ufunc):
    check(ufunc, itertools.product(ARRAYS, repeat=ufunc.nin))
    if ufunc.nin == 2:
        check(ufunc, itertools.product(ARRAYS, NUMBERS), Scalar)
        check(ufunc, itertools.product(NUMBERS, ARRAYS))


def test_the_other_forms_have_numpys_dtypes_and_errors():
    cases = [*itertools.product(ARRAYS, ARRAYS + NUMBERS)]
    for form in (operator.pow, lambda a, b: np.clip(a, b, None), lambda a, b: np.clip(a, 0, b)):
        check(form, cases)
    check(lambda a, b: np.where(a, 1, b), cases)
    for form in (np.round, np.nan_to_num, np.zeros_like, lambda a: np.round(a, -1)):
        check(form, zip(ARRAYS))


def test_bfloat16_promotes_as_float16_does():
    x = tracer("bfloat16")
    found = [x * 2.5, x + tracer("int8"), x + tracer("float16"), x * np.float32(2), np.sin(x)]
    assert [y.dtype for y in found] == ["bfloat16", "bfloat16", "float32", "float32", "bfloat16"]


def steps(result):
    """The graph without its run-time values."""
    return [
        (node.op, node.outputs[0].dtype, None if node.op == "scalar" else dict(node.options))
        for node in nodes_of([result.value])
    ]


@pytest.mark.parametrize("dtype", ["uint8", "int32", "uint64", "float32"])
def test_a_scalars_value_never_changes_the_graph(dtype):
    x = tracer(dtype)
    for form, numbers in [
        (lambda n: x < n, [0, -1, 300, 2**70]),
        (lambda n: x**n, [0, 1, 2, 7]),
        (lambda n: x**n, [0.5, -1.0, 2.0, 2.5]),
        (lambda n: np.clip(x, 0, n), [1, 255, 2**70]),
    ]:
        first, *others = (steps(form(Scalar(n))) for n in numbers)
        assert all(other == first for other in others)


@pytest.mark.parametrize(("exponent", "op"), [(2, "multiply"), (0.5, "sqrt"), (-1, "divide")])
def test_a_small_constant_power_is_one_operation(exponent, op):
    found = [name for name, *_ in steps(tracer("float32") ** exponent)]
    assert [name for name in found if name not in ("input", "constant")] == [op]


@pytest.mark.parametrize(
    "form",
    [np.arcsinh, np.fft.fft, lambda x: x + "1", lambda x: x * 1j, lambda x: x.astype(complex)],
)
def test_anything_else_is_a_type_error(form):
    with pytest.raises(TypeError):
        form(tracer("float32"))
