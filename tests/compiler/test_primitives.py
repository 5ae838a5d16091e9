"""Every primitive, by its template and by the general schedule, against TVM's own lowering."""

import functools

import numpy as np
import pytest

from tvmkern.language.kernel import Kernel
from tvmkern.language.primitives import PRIMITIVES
from tvmkern.runtime import loading

from .launch import launch

_TYPES = {
    "convert": ("int16", "float32"),
    "invert bitwise_and bitwise_or": ("int16", "int16"),
    "isnan equal less less_equal": ("float32", "bool"),
    "distance": ("int32", "uint32"),
    "saturating_add saturating_sub": ("int8", "int8"),
    "argmin argmax nanargmin nanargmax count_nonzero": ("float32", "int64"),
    "bincount byte_histogram": ("uint8", "int64"),
}
TYPES = {op: types for ops, types in _TYPES.items() for op in ops.split()}
SCALARS = {
    "ddof": 1.0,
    "root": True,
    "seeded": False,
    "initial": 0.0,
    "exclusive": 0,
    "radius": 3,
    "omit": False,
    "unit": 1.0,
    "limit": 1e30,
    "tally": False,
    "strict": False,
    "bins": 16,
    "low": 0.0,
    "high": 8.0,
    "scale": 2.0,
    "margin": 0.01,
    "below": -1,
    "above": 15,
}
TABLES = {
    "histogram": np.linspace(0, 8, 17, dtype=np.float32),
    "byte_histogram": np.arange(256, dtype=np.int32) % 17 - 1,
}
SHAPES = [(6, 4200, 1), (1, 70, 19)]
COUNTED_SHAPES = [(6, 2100, 1), (1, 70, 19)]
"""As an expression, a count reads its whole line for each bin, within Vulkan's limit on steps."""
USUAL = {"minimum", "nanargmax", "cumsum", "opening"}


def graph_of(op):
    graph = Kernel(op, *TYPES.get(op, ("float32", "float32"))).graph
    if op != "where":
        return graph
    return graph._replace(rows=(graph.rows[0]._replace(dtype="bool"), *graph.rows[1:]))


def _array(rng, shape, dtype):
    """Of floats, the first line is all numbers and the second all NaN; the rest have a few."""
    if dtype != "float32":
        return (
            rng.integers(-128, 128, shape).astype(dtype)
            if dtype != "bool"
            else rng.random(shape) < 0.5
        )
    lines = (rng.integers(-8, 80, (shape[0] * shape[2], shape[1])) / 8).astype(dtype)
    lines[1] = np.nan
    specials = [[np.nan], [np.inf], [-np.inf, -0.0], [np.nan, np.inf, -np.inf]]
    for i, line in enumerate(lines[2:]):
        line[rng.integers(0, shape[1], 12)] = rng.choice(specials[i % 4], 12)
    return lines.reshape(shape[0], shape[2], -1).transpose(0, 2, 1).copy()


@pytest.fixture(scope="session")
def cases(with_tvm):
    """For a primitive: each problem's inputs, its results, and whether a check fails."""

    @functools.cache
    def of(op):
        graph, rng = graph_of(op), np.random.default_rng(0)
        dtypes = [row.dtype for row in graph.rows if row.op == "input"]
        tables = [TABLES[op]] if op in TABLES else []
        shapes = COUNTED_SHAPES if PRIMITIVES[op].kind == "count" else SHAPES
        problems = [tables + [_array(rng, shape, x) for x in dtypes] for shape in shapes]
        return list(
            zip(problems, with_tvm("oracle", "evaluate", graph, problems, SCALARS), strict=True)
        )

    return of


def check_primitive(cases, backend, op, module):
    for inputs, (expected, should_fail) in cases(op):
        outputs = [np.zeros_like(x) for x in expected]
        _, has_failed = launch(backend, module, inputs, outputs, SCALARS)
        assert has_failed == should_fail
        for found, wanted in zip(outputs, expected, strict=True):
            if PRIMITIVES[op].position_of and should_fail:  # a line of NaN has no answer
                is_answered = ~np.isnan(inputs[0]).all(1, keepdims=True)
                np.testing.assert_array_equal(found[is_answered], wanted[is_answered])
            elif wanted.dtype.kind == "f":
                np.testing.assert_allclose(found, wanted, 2e-5)
            else:
                np.testing.assert_array_equal(found, wanted)


def _ops(usual):
    return [op if op in usual else pytest.param(op, marks=pytest.mark.full) for op in PRIMITIVES]


@pytest.mark.parametrize("op", _ops(USUAL))
def test_the_general_schedule(build, cases, backend, op):
    check_primitive(cases, backend, op, build(graph_of(op), backend.targets[0], templates=False))


@pytest.mark.parametrize("op", _ops(["minimum", "opening"]))
def test_the_default_path(cases, backend, op):
    """Through the cache, where other tests have left most of these modules."""
    module, _ = loading.find(Kernel.of(graph_of(op)), backend)
    check_primitive(cases, backend, op, module)


@pytest.mark.parametrize("op", _ops([]))
def test_the_general_schedule_on_metal(build, cases, standin, op):
    check_primitive(cases, standin, op, build(graph_of(op), standin.targets[0], templates=False))
