"""Every form, against NumPy on each line."""

import numpy as np
import pytest

import tvmkern as tk
from tests.conformance.harness import put, thinned
from tvmkern.language.graph import nodes_of

from . import forms
from .harness import (
    LENGTHS,
    REFUSALS,
    check,
    check_types,
    hostile,
    kind_of,
    per_line,
    sample,
    traced,
)

KERNELS = {function.__name__: tk.kernel(function) for function in forms.FORMS}
QUICK = ["extremes", "scans", "slices", "elements", "recurrences"]
WITH_LOOPS = [
    "products",
    "ordered_accumulations",
    "medians",
    "quantiles",
    "recurrences",
    "iterations",
]
NAMES = [name if name in QUICK else pytest.param(name, marks=pytest.mark.full) for name in KERNELS]


def check_or_raise(device, name, y, w, **options):
    """Where NumPy refuses the lines, so must the kernel. The lines are float32, whose rounding
    reaches float64 results too."""
    try:
        per_line(KERNELS[name].__wrapped__, y, w, **options)
    except REFUSALS as error:
        with pytest.raises(kind_of(error)):
            KERNELS[name](put(y, device), put(w, device), **options)
    else:
        check(device, KERNELS[name], y, w, tolerance=3e-5, **options)


@pytest.mark.parametrize("name", KERNELS)
def test_shapes_and_dtypes_are_numpys(name):
    for dtype in ("bool", "int8", "uint16", "int64", "uint64", "float16", "float32", "float64"):
        for length in (0, 1, 2, 11):
            y, w = sample((2, length, 3), dtype), sample(length, dtype, seed=1)
            check_types(KERNELS[name].__wrapped__, y, w, axis=1)


@pytest.mark.parametrize("name", KERNELS)
def test_the_graph_does_not_depend_on_the_shape(name):
    def structure(nodes):
        places = {node: place for place, node in enumerate(nodes)}
        return [
            (node.op, node.detail, [places.get(x.node) for x in node.inputs], structure(node.body))
            if node.op != "constant"
            else repr(node.options)
            for node in nodes
        ]

    arrays = [sample(shape) for shape in [(1, 3), (2, 4), (7, 37), (3, 1015)]]
    first, *others = (structure(nodes_of(traced(KERNELS[name], x, x).outputs)) for x in arrays)
    assert all(each == first for each in others)


@pytest.mark.parametrize("name", NAMES)
def test_a_form_on_rows(device, name):
    for length in (37, 300, 3):
        check_or_raise(device, name, sample((5, length)), sample((5, length), seed=1))
    check_or_raise(device, name, y := hostile(), sample(y.shape, seed=2))
    if name not in (*WITH_LOOPS, "host_arithmetic"):  # whose mere numbers are copied to each line
        x = sample((5, 2048))
        assert tk.explain(KERNELS[name], x, x, device=device).passes == 1


@pytest.mark.full
@pytest.mark.parametrize("name", KERNELS)
def test_a_form_on_any_length_and_axis(device, name):
    for length in (0, 1, *thinned(device, LENGTHS, 3)):
        check_or_raise(device, name, sample((2, length)), sample((2, length), seed=1))
    check_or_raise(device, name, sample((0, 9)), sample((0, 9)))
    for shape, axis in [((37, 70), 0), ((3, 17, 5), 1), ((0, 3), 0), ((1, 3), 0)]:
        y, w = sample(shape), sample(shape, seed=1)
        check_or_raise(device, name, y, w, axis=axis, keepdims=axis == 1)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("arithmetic", "int8"),
        ("extremes", "int64"),
        ("totals", "uint8"),
        ("scans", "int32"),
        ("scans", "bool"),
        ("products", "int64"),
        ("inner_products", "int16"),
        ("convolutions", "uint8"),
        ("differences", "int8"),
        ("medians", "int64"),
        ("medians", "uint8"),
        ("medians", "float16"),
        ("medians", "float64"),
    ],
)
def test_a_form_at_a_dtypes_limits(device, name, dtype):
    y = hostile(dtype)
    check(device, KERNELS[name], y, sample(y.shape, dtype, seed=2))


@pytest.mark.full
def test_a_median_is_exact(device):
    y = sample((6, 40)) * np.float32([[1], [1e-30], [1e30], [-1], [1], [1]])
    y[4], y[5] = np.round(y[4]), np.finfo(np.float32).max
    for found, wanted in zip(
        KERNELS["medians"](put(y, device), put(y, device)),
        per_line(forms.medians, y, y),
        strict=True,
    ):
        finite = np.minimum(wanted, y[5, 0])  # NumPy's mean of the middle two overflows
        np.testing.assert_array_equal(tk.asarray(found, "cpu").numpy(), finite)
