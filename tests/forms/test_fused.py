"""Graphs of maps and one reduction, in every regime of their modules, against NumPy."""

import numpy as np
import pytest

from tvmkern.language.kernel import Kernel
from tvmkern.runtime import devices, loading

from ..compiler.graphs import scalars
from ..compiler.launch import launch
from .graphs import FUSED

SHAPES = [(70, 4, 1), (9, 300, 1), (1, 70_001, 1), (2, 1500, 3), (2, 45, 100), (3, 5, 2)]
QUICK = ("sqrt(sum(x * x))", "argmin(-float32(bytes))", "max(-integers)")
CASES = [pytest.param(name, marks=() if name in QUICK else pytest.mark.full) for name in FUSED]


@pytest.mark.parametrize("name", CASES)
def test_one_module_computes_the_whole_graph(device, device_name, name):
    graph, reference = FUSED[name]
    kernel, backend = Kernel.of(graph), devices.resolve(device_name)
    module, _ = loading.find(kernel, backend)
    assert module.header["family"] == "line"
    random, regimes = np.random.default_rng(0), set()
    for shape in SHAPES:
        # Few different values, so that there are ties.
        x = random.integers(-40 if kernel.dtype == "float32" else 0, 200, shape).astype(
            kernel.dtype
        )
        out = np.zeros((shape[0], 1, shape[2]), kernel.result)
        regime, _ = launch(backend, module, [x], [out], scalars(graph))
        regimes.add(regime)
        np.testing.assert_allclose(out[:, 0], reference(x), 1e-6 * (out.dtype.kind == "f"))
    assert len(regimes) >= 3
