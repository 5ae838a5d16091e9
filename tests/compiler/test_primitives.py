"""Every primitive, by its template and by the general schedule, against TVM's own lowering."""

import functools

import numpy as np
import pytest

from tvmkern.language.kernel import LINE, Kernel, KernelGraph, Row
from tvmkern.language.lengths import lengths as symbols
from tvmkern.language.primitives import PRIMITIVES
from tvmkern.runtime import loading

from .launch import launch

_TYPES = {
    "convert": ("int16", "float32"),
    "invert bitwise_and bitwise_or bitwise_xor left_shift right_shift": ("int16", "int16"),
    "isnan signbit equal less less_equal": ("float32", "bool"),
    "distance": ("int32", "uint32"),
    "saturating_add saturating_sub": ("int8", "int8"),
    "argmin argmax nanargmin nanargmax count_nonzero nancount": ("float32", "int64"),
    "bits": ("float32", "int32"),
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
    "column_radius": 2,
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
    "origin": -8.0,
    "first_key": 0x41000000,
    "shift": 22,
    "last_cell": 1,
    "span": 8,
    "start": 60,
    "step": -3,
    "first": 2,
    "stop": 68,
}
TABLES = {
    "histogram": [np.linspace(0, 8, 17, dtype=np.float32)],
    "byte_histogram": [np.arange(256, dtype=np.int32) % 17 - 1],
    "edge_histogram": [np.int32([0, 7]), np.arange(1, 25, dtype=np.float32) / 2],
}
SHAPES = [(6, 4200, 1), (1, 70, 19)]
COUNTED_SHAPES = [(6, 2100, 1), (1, 70, 19)]
"""As an expression, a count reads its whole line for each bin, within Vulkan's limit on steps."""
USUAL = {"minimum", "nanargmax", "cumsum", "opening"}
OTHER_LENGTHS = ("slice", "repeat", "positions", "take", "concatenate", "correlate")
RANKS = ("rank", "nanrank")
TOO_LONG = [op for op, each in PRIMITIVES.items() if each.kind == "map" and each.flops >= 10]
"""TVM would expand their shared terms into trees. tests/elementwise checks them against NumPy."""
ROUNDINGS = ("floor", "ceil", "trunc", "rint")
"""Likewise, since TVM simplifies `(x + c) - c` to `x`."""
ALIKE = [op for op in PRIMITIVES if op not in (*OTHER_LENGTHS, *RANKS, *TOO_LONG, *ROUNDINGS)]
"""The rest, whose lines all have one length."""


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
        tables = TABLES.get(op, [])
        shapes = COUNTED_SHAPES if PRIMITIVES[op].kind == "count" else SHAPES
        shapes = [(2, 61, 83)] if PRIMITIVES[op].family == "box" else shapes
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
    ops = [op for op in ALIKE if op != "edge_histogram"]  # it has a test of its own, to save time
    return [op if op in usual else pytest.param(op, marks=pytest.mark.full) for op in ops]


@pytest.mark.parametrize("op", _ops(USUAL))
def test_the_general_schedule(build, cases, backend, op):
    check_primitive(cases, backend, op, build(graph_of(op), backend.targets[0], templates=False))


@pytest.mark.parametrize("op", _ops(["minimum", "opening"]))
def test_the_default_path(cases, backend, op):
    """Through the cache, where other tests have left most of these modules."""
    module, _ = loading.find(Kernel.of(graph_of(op)), backend)
    check_primitive(cases, backend, op, module)


@pytest.mark.full
def test_a_bisection_gives_what_its_expression_counts(cases, backend):
    module, _ = loading.find(Kernel.of(graph_of("edge_histogram")), backend)
    check_primitive(cases, backend, "edge_histogram", module)


@pytest.mark.parametrize("op", _ops([]))
def test_the_general_schedule_on_metal(build, cases, standin, op):
    check_primitive(cases, standin, op, build(graph_of(op), standin.targets[0], templates=False))


@pytest.mark.parametrize(
    ("op", "dtypes", "lengths"),
    [
        ("slice", ["float32"], [70, 21]),
        pytest.param("repeat", ["float32"], [70, 300], marks=pytest.mark.full),
        ("take", ["float32", "int64"], [200, 45, 45]),
        pytest.param("take", ["float32", "int64"], [70, 45, 45], marks=pytest.mark.full),
        pytest.param("concatenate", ["float32", "float32"], [70, 45, 115], marks=pytest.mark.full),
        pytest.param("correlate", ["float32", "float32"], [70, 7, 64], marks=pytest.mark.full),
    ],
)
@pytest.mark.parametrize(("outer", "inner"), [(6, 1), (1, 19)])
def test_lines_of_several_lengths(with_tvm, backend, op, dtypes, lengths, outer, inner):
    rows = [Row("input", dtype, (), LINE) for dtype in dtypes]
    rows.append(Row(op, "float32", tuple((at, 0) for at in range(len(dtypes)))))
    graph, rng = KernelGraph(tuple(rows), ((len(dtypes), 0),)), np.random.default_rng(0)
    inputs = [_array(rng, (outer, n, inner), x) for x, n in zip(dtypes, lengths, strict=False)]
    inputs[1:] = [np.nan_to_num(x, posinf=2, neginf=-2) for x in inputs[1:]]
    sizes = {symbol: lengths[row] for (row, _), symbol in symbols(graph).items()}
    ((wanted, should_fail),) = with_tvm("oracle", "evaluate", graph, [inputs], SCALARS, sizes)
    module, found = loading.find(Kernel.of(graph), backend)[0], [np.zeros_like(wanted[0])]
    assert launch(backend, module, inputs, found, SCALARS | sizes)[1] == should_fail
    np.testing.assert_allclose(found, wanted, 2e-5)


@pytest.mark.parametrize("op", RANKS)
@pytest.mark.parametrize(("outer", "inner"), [(6, 1), (1, 19)])
def test_ranks(with_tvm, backend, op, outer, inner):
    """Some lie out of range."""
    inputs = (Row("input", "float32", (), LINE), Row("input", "int64", (), LINE))
    graph = KernelGraph((*inputs, Row(op, "float32", ((0, 0), (1, 0)))), ((2, 0), (2, 1)))
    rng, sizes = np.random.default_rng(0), {"n": 70, "n1": 9}
    given = [_array(rng, (outer, 70, inner), "float32"), rng.integers(-3, 75, (outer, 9, inner))]
    ((wanted, _),) = with_tvm("oracle", "evaluate", graph, [given], {}, sizes)
    module, found = loading.find(Kernel.of(graph), backend)[0], [*map(np.zeros_like, wanted)]
    assert launch(backend, module, given, found, sizes)[0] != "radix"
    np.testing.assert_array_equal(found, wanted)

    assert 0 < np.isnan(given[0]).any(axis=1).mean() < 1
    # Copies of a line's greatest number change no result, and nor does NaN that is skipped.
    greatest = np.fmax.reduce(given[0], axis=1, keepdims=True)
    padding = np.full_like(greatest, np.nan) if op == "nanrank" else greatest
    given[0] = np.concatenate([given[0], np.repeat(padding, 50_000, axis=1)], axis=1)
    found = [*map(np.zeros_like, wanted)]
    assert launch(backend, module, given, found, sizes | {"n": 50_070})[0] == "radix"
    np.testing.assert_array_equal(found, wanted)
