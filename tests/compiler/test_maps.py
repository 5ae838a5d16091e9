"""Fused maps, by the general schedule and by the GPU template."""

import numpy as np
import pytest

from tvmkern.language.kernel import Kernel
from tvmkern.schedules.parameters import space

from . import graphs
from .graphs import Graph
from .launch import check, launch


def check_nine_inputs(build, backend, templates, target=None, **tuned):
    graph, reference = graphs.nine_inputs()
    module = build(graph, target or backend.targets[0], templates, **tuned)
    dtypes, rng = [row.dtype for row in graph.rows if row.op == "input"], np.random.default_rng(0)
    regimes = set()
    for shape in [(1, 1), (3, 1020), (2, 3, 2, 1015), (1, 70_001), (50, 3)]:
        shapes = [shape, (*shape[:-1], 1), shape[-1:]] * 3
        inputs = [rng.integers(0, 3, own).astype(x) for own, x in zip(shapes, dtypes, strict=True)]
        for given in (inputs, [np.asfortranarray(x)[..., ::-1] for x in inputs]):
            expected = [np.broadcast_to(x, shape) for x in reference(*given)]
            regimes.add(check(backend, module, given, expected, graphs.scalars(graph, value=3)))
    assert regimes == {"dense", "strided"}


@pytest.mark.parametrize("templates", [True, False])
def test_nine_inputs_that_broadcast(build, backend, templates):
    check_nine_inputs(build, backend, templates)


@pytest.mark.full
@pytest.mark.parametrize("templates", [True, False])
def test_nine_inputs_on_metal(build, standin, templates):
    check_nine_inputs(build, standin, templates)


@pytest.mark.full
def test_nine_inputs_on_each_older_cpu(build, cpu):
    for target in cpu.targets[1:]:
        check_nine_inputs(build, cpu, False, target)


@pytest.mark.full
def test_every_choice_of_parameters(build, backend):
    for regime, declared in space(backend.kind, "elementwise").items():
        for name, choices in declared.items():
            for choice in choices[1:] if name != "vector" else ():
                check_nine_inputs(build, backend, False, regime=regime, **{name: choice})


def test_out_may_lie_over_an_input(build, cpu):
    module = build(Kernel("saturating_add", "uint8", "uint8").graph, cpu.targets[0])
    for n in (*range(1, 70), 255, 256, 257, 32768 + 321):
        x = np.ones(n, np.uint8)
        launch(cpu, module, [x, x], [x])
        assert (x == 2).all()


@pytest.mark.parametrize("reduced", [False, True])
def test_a_chain_of_shared_terms_does_not_grow_into_a_tree(build, backend, reduced):
    """Inlined without sharing, it would have 2⁶⁰ terms."""
    g = Graph()
    y = g.line("uint32")
    expected = x = np.arange(2 * 77, dtype=np.uint32).reshape(2, 77, 1)
    for _ in range(60):
        y, expected = g.add(g.multiply(y, y), g.invert(y)), expected * expected + ~expected
    if reduced:
        y, expected = g.max(y), expected.max(1, keepdims=True)
    graph = g.of(y)
    module = build(graph, backend.targets[0], False)
    check(backend, module, [x], [expected], graphs.scalars(graph))
