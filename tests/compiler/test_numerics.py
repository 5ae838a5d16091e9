"""The mathematical functions on the targets that `tests/elementwise` does not run on."""

import sys

import numpy as np
import pytest

from tests.elementwise.support import assert_same, pairs, ulps
from tests.elementwise.test_accuracy import BINARY, UNARY, argument_pairs, arguments
from tests.elementwise.test_values import DIVISIONS
from tvmkern.language.graph import Node
from tvmkern.language.kernel import Kernel
from tvmkern.language.tracer import Scalar, Tracer
from tvmkern.planning.fusion import Group, kernel_of
from tvmkern.store.targets import Target

from .launch import launch

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
needs_cuda = pytest.mark.skipif(sys.platform == "darwin", reason="there is no CUDA on macOS")


def graph_of(function, dtype):
    x, y = (Tracer(Node("input").give((2,), dtype)) for _ in range(2))
    return kernel_of(Group.of([function(x, y).value], {x.value, y.value})).kernel.graph


def chain(x, y):
    return np.tanh(np.sin(x) ** y)


def every_float_primitive(x, y):
    for function in [*UNARY, np.sign, np.floor, np.ceil, np.trunc, np.rint]:
        x = function(x)
    for function in [*BINARY, *DIVISIONS, np.copysign]:
        x = function(x, y)
    return np.where(np.signbit(x), x ** Scalar(2.0), y).astype(np.float16)


def every_integer_primitive(x, y):
    for function in [*DIVISIONS, np.left_shift, np.right_shift, np.bitwise_xor, np.power]:
        x = function(x, y)
    return np.sign(x)


@pytest.mark.full
@needs_cuda
def test_a_chain_of_functions_compiles_for_cuda(build):
    assert build(graph_of(chain, "float32"), Target("cuda", "sm_90")).header["entries"]


@pytest.mark.full
@pytest.mark.parametrize("target", [pytest.param("cuda:sm_75", marks=needs_cuda), "cpu:aarch64"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int64"])
def test_every_primitive_compiles(build, target, dtype):
    function = every_float_primitive if "float" in dtype else every_integer_primitive
    assert build(graph_of(function, dtype), Target.parse(target)).header["entries"]


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_oldest_cpu(build, cpu, dtype):
    """On x86-64 it has no fused multiply-add, and no vector conversions of 64-bit integers."""

    def computed(function, *arrays):
        found, name = np.empty_like(arrays[0]), arrays[0].dtype.name
        module = build(Kernel(function.__name__, name, name).graph, cpu.targets[-1])
        launch(cpu, module, arrays, [found])
        return found

    for function in [np.exp, np.log1p, np.sin, np.power]:
        arrays = [arguments(dtype, 5000)] if function.nin == 1 else argument_pairs(dtype, 5000)
        exact = function(*(x.astype(np.longdouble) for x in arrays))
        assert ulps(computed(function, *arrays), exact).max() <= 4, function
    for function, name in [(np.remainder, dtype), (np.floor_divide, dtype.replace("float", "int"))]:
        assert_same(computed(function, *pairs(name, name)), function(*pairs(name, name)))
