"""Maps and reductions fused over a line, against NumPy."""

from itertools import product

import numpy as np
import pytest

from tvmkern.language.kernel import LINE
from tvmkern.schedules.parameters import space
from tvmkern.store.module import Module
from tvmkern.store.targets import Target

from . import graphs
from .graphs import Graph
from .launch import NoRouteError, check, launch

ROWS = [(3, 1, 1), (5, 50, 1), (3, 1015, 1), (2, 9001, 1)]
COLUMNS = [(2, 1, 5), (2, 77, 37), (1, 4300, 3)]
ONE_KERNEL = ["snv", "centroid", "logsumexp", "softmax", "imor_step", "pedestal", "clipped_mean"]
WITH_GAPS = ("imor_step", "pedestal", "clipped_mean")

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def _names(*usual):
    names = [*ONE_KERNEL, "midline", "running_share"]
    return [x if x in usual else pytest.param(x, marks=pytest.mark.full) for x in names]


def inputs_of(graph, shape, gaps=False):
    rng, arrays = np.random.default_rng(shape), []
    for row in (row for row in graph.rows if row.op == "input"):
        own = shape if row.detail == LINE else (shape[0], 1, shape[2])
        x = rng.random(own) < 0.3 if row.dtype == "bool" else rng.uniform(0.5, 4.5, own)
        if gaps and row.detail == LINE:
            x[rng.random(own) < 0.05] = np.nan
        arrays.append(x.astype(row.dtype))
    return arrays


def check_graph(build, backend, name, shapes, target=None, **tuned):
    narrow = name == "imor_step" and "float64" not in backend.dtypes
    graph, reference = graphs.imor_step("float32") if narrow else getattr(graphs, name)()
    module = build(graph, target or backend.targets[0], False, **tuned)
    for shape in shapes:
        inputs = inputs_of(graph, shape, name in WITH_GAPS)
        regime = check(backend, module, inputs, reference(*inputs), graphs.scalars(graph, radius=2))
        assert regime == ("line rows" if shape[2] == 1 else "line columns")
    return module


@pytest.mark.smoke
@pytest.mark.parametrize("name", _names("snv", "imor_step", "midline"))
def test_in_each_regime(build, backend, name):
    module = check_graph(build, backend, name, ROWS + COLUMNS)
    launches = [len(route["launches"]) for route in module.header["routes"]]
    has_sweep = backend.targets[0].hardware == Target("cpu", "x86-64-v3")
    assert (launches == ([1, 1, 1] if has_sweep else [1, 1])) == (name in ONE_KERNEL)


@pytest.mark.full
@pytest.mark.parametrize("name", ["imor_step", "snv", "midline"])
def test_on_metal(build, standin, name):
    check_graph(build, standin, name, ROWS + COLUMNS)


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("threads", "width"),
    [(64, 16), *(pytest.param(*x, marks=pytest.mark.full) for x in [(4, 2), (8, 4)])],
)
def test_merging_by_shuffles(with_tvm, backend, threads, width):
    """As on CUDA, but in warps of four threads, which lavapipe has."""
    if backend.kind != "vulkan" or backend.hardware.limits.subgroup < 4:
        pytest.skip("needs Vulkan's subgroup shuffles")
    graph, reference = graphs.pedestal() if threads == 64 else graphs.snv()
    tuned = {"line rows": {"threads": threads}, "line columns": {"threads": 64, "width": width}}
    module = Module.decode(with_tvm("expressions", "compiled_for_warps_of_four", graph, tuned))
    assert "subgroupShuffleXor" in module.source()
    for shape in ROWS + COLUMNS:
        inputs = inputs_of(graph, shape)
        check(backend, module, inputs, reference(*inputs), graphs.scalars(graph))


@pytest.mark.full
@pytest.mark.parametrize("name", ["imor_step", "snv"])
def test_on_each_older_cpu(build, cpu, name):
    for target in cpu.targets[1:]:
        check_graph(build, cpu, name, ROWS + COLUMNS, target)


@pytest.mark.full
@pytest.mark.parametrize(("regime", "shapes"), [("line rows", ROWS), ("line columns", COLUMNS)])
def test_every_choice_of_parameters(build, backend, regime, shapes):
    for name, choices in space(backend.kind, "line")[regime].items():
        for choice in choices[1:]:
            check_graph(build, backend, "softmax", shapes, regime=regime, **{name: choice})


@pytest.mark.parametrize("shape", [(4, 150, 1), (3, 20, 45)])
def test_other_inputs_may_have_any_strides(build, backend, shape):
    graph, reference = graphs.imor_step()
    module, (x, *others) = build(graph, backend.targets[0], False), inputs_of(graph, shape)
    views = [
        lambda y: y[:1],
        lambda y: y[:, :, :1],
        lambda y: np.broadcast_to(y[:, :1], y.shape),
        lambda y: y[::-1, ::-1, ::-1],
        np.asfortranarray,
    ]
    for view in views:
        inputs = [x, *map(view, others)]
        check(backend, module, inputs, reference(*inputs))


@pytest.mark.parametrize("shape", [(6, 5000, 1), (1, 300, 40)])
def test_lines_whose_sums_overflow_beside_lines_whose_sums_do_not(build, backend, shape):
    g = Graph()
    x = g.line()
    graph = g.of(g.mean(x), g.var(x))
    (x,) = inputs_of(graph, shape)
    x[::5, shape[1] // 2 :, ::7] *= 5e37
    module, found = (
        build(graph, backend.targets[0], False),
        np.zeros((2, shape[0], 1, shape[2]), "f"),
    )
    launch(backend, module, [x], list(found), graphs.scalars(graph, root=1))
    wide = x.astype("float64")
    np.testing.assert_allclose(found[:, :, 0], [wide.mean(1), wide.std(1)], 1e-6)


@pytest.mark.full
@pytest.mark.parametrize(("dtype", "real"), [("float16", "float16"), ("uint8", "float64")])
def test_results_of_several_types_and_shapes(build, backend, dtype, real):
    g = Graph()
    x = g.line(dtype)
    centred = g.subtract(g.convert(x, dtype=real), g.mean(x, dtype=real))
    graph = g.of(centred, g.equal(x, g.max(x)), g.argmin(x, dtype="int64"))
    module, along = build(graph, backend.targets[0]), {"axis": 1, "keepdims": True}
    for shape in [(2, 5000, 1), (2, 33, 70)]:
        x = np.random.default_rng(0).integers(0, 100, shape)
        expected = [x - x.mean(**along), x == x.max(**along), x.argmin(**along)]
        tolerance = 4 * np.finfo(real).eps
        check(backend, module, [x.astype(dtype)], expected, graphs.scalars(graph), tolerance)


@pytest.mark.parametrize("inner", [1, 3])
def test_an_empty_reduction_gives_its_identity(build, backend, inner):
    g = Graph()
    x = g.line()
    graph, x = g.of(g.sum(g.absolute(x)), g.max(x)), np.empty((2, 0, inner), "f")
    expected = [np.full((2, 1, inner), value) for value in (0.0, -np.inf)]
    check(backend, build(graph, backend.targets[0], False), [x], expected, graphs.scalars(graph))


@pytest.mark.parametrize("axis", [0, 2])
def test_a_line_gives_the_same_bits_among_any_others(build, backend, axis):
    graph, _ = graphs.snv()
    (x,) = inputs_of(graph, (700, 1015, 1) if axis == 0 else (1, 1015, 700))

    def normalised(lines):
        out = np.empty_like(lines)
        launch(
            backend, build(graph, backend.targets[0], False), [lines], [out], graphs.scalars(graph)
        )
        return out

    some = [699, 5, 64]
    assert np.array_equal(normalised(x).take(some, axis), normalised(x.take(some, axis)))


@pytest.mark.parametrize("inner", [1, 2])
def test_the_error_of_a_sum_does_not_grow_with_its_length(build, backend, inner):
    g = Graph()
    graph, x = g.of(g.sum(g.absolute(g.line()))), np.full((1, 200_000, inner), 0.1, "f")
    exact = x.sum(1, "float64", keepdims=True)
    check(backend, build(graph, backend.targets[0], False), [x], [exact], tolerance=5e-7)


@pytest.mark.full
@pytest.mark.parametrize("inner", [1, 2])
def test_vulkan_has_no_route_where_lavapipe_would_cut_a_loop_short(build, backend, inner):
    """The longest line that has a route is right."""
    if backend.kind != "vulkan":
        pytest.skip("only Vulkan limits loops")
    g = Graph()
    graph = g.of(g.count_nonzero(g.invert(g.line("uint8")), dtype="int64"))
    module = build(graph, backend.targets[0], False)

    def has_route(n):
        strides = {"x.stride0": 0, "x.stride1": inner, "x.stride2": 1}
        return module.plan({"batch": 1, "outer": 1, "n": n, "inner": inner} | strides) is not None

    n = 1 << 20
    while has_route(n * 33 // 32):
        n = n * 33 // 32
    count = np.full((1, 1, inner), n)
    check(backend, module, [np.zeros((1, n, inner), "uint8")], [count])
    with pytest.raises(NoRouteError):
        check(backend, module, [np.zeros((1, 2 * n, inner), "uint8")], [count])


@pytest.mark.parametrize(
    ("target", "name"),
    [
        pytest.param(*pair, marks=[] if pair == ("cuda:sm_90", "imor_step") else pytest.mark.full)
        for pair in product(
            ["cuda:sm_90", "cpu:aarch64", "vulkan:subgroup32"], ["imor_step", "snv", "midline"]
        )
    ],
)
def test_it_compiles_for_devices_that_may_not_be_here(build, target, name):
    if target.startswith("cuda"):
        pytest.importorskip("nvidia.cuda_nvrtc")
    module = build(getattr(graphs, name)()[0], Target.parse(target))
    assert module.code
    assert module.header["family"] == "line"
