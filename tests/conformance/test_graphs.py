"""Operations defined here, from the existing primitives, give what NumPy gives."""

import numpy as np
import pytest

import tvmkern as tk
from tvmkern.language.definition import Operand
from tvmkern.language.loops import iterate
from tvmkern.language.tracer import Scalar
from tvmkern.operations.operation import operation

from . import programs
from .harness import host, put


def defined(function):
    return operation(function, part_of="test")


def uniform(shape, seed=0):
    return np.random.default_rng(seed).uniform(0.5, 1.5, shape).astype(np.float32)


SEEDS = [0, 1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 10))]


@pytest.mark.smoke
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program(device, seed):
    run = programs.program(seed)

    @defined
    def traced(x: Operand, y: Operand, axis):
        return run(programs.TVMKERN, axis, x, y)

    for shape, other, axis in [((7, 301), (301,), 1), ((3, 130, 37), (3, 130, 37), 1)]:
        x, y = uniform(shape, seed), uniform(other, seed + 1)
        x[2, 100] = np.nan
        wanted = run(programs.NUMPY, axis, x.astype(np.float64), y.astype(np.float64))
        found = traced(put(x, device), put(y, device), axis)
        for ours, theirs in zip(found, wanted, strict=True):
            assert ours.dtype == np.float32
            np.testing.assert_allclose(host(ours), theirs, 1e-4, 1e-4)


@defined
def normalised(x: Operand, weights: Operand, axis=-1, *, out=None):
    centred = x - tk.mean(x, axis, keepdims=True)
    return centred * weights / tk.max(abs(centred) + 1, axis, keepdims=True)


def normalised_by_numpy(x, weights, axis=-1):
    centred = x - x.mean(axis, np.float64, keepdims=True)
    return centred * weights / (abs(centred) + 1).max(axis, keepdims=True)


def test_maps_and_reductions_over_a_line_are_one_launch(device):
    x, weights = put(uniform((500, 1001)), device), put(uniform(1001), device)
    plan = tk.explain(normalised, x, weights)
    assert (plan.passes, plan.bytes_moved) == (1, 4 * (2 * x.size + weights.size))


@pytest.mark.parametrize(
    ("shape", "other", "axis"),
    [
        ((9, 1), (9, 1), -1),
        ((1, 9), (9,), 0),
        ((0, 9), (9,), -1),
        ((3, 40_001), (40_001,), -1),  # too long to fuse
        ((4, 5, 33), (5, 1), 1),
        ((4, 5, 33), (4, 1, 33), 2),  # its strides take more than three axes
        ((4, 5, 33), (33,), (0, 2)),
        ((33,), (6, 33), -1),  # the result has more lines than the reductions
        ((6, 1), (6, 33), -1),
    ],
    ids=str,
)
def test_any_shapes_and_layouts(device, shape, other, axis):
    x, weights = uniform(shape), uniform(other, 1)
    for a, b in ((x, weights), (x.copy("F"), weights), (x[..., ::-1], weights[::-1])):
        found = normalised(put(a, device), put(b, device), axis)
        np.testing.assert_allclose(host(found), normalised_by_numpy(a, b, axis), 1e-5, 1e-6)


def test_a_fused_result_may_go_over_its_input(device):
    x, weights = uniform((40, 300)), uniform(300)
    resident = put(x.copy(), device)
    assert normalised(resident, put(weights, device), out=resident) is resident
    np.testing.assert_allclose(host(resident), normalised_by_numpy(x, weights), 1e-5, 1e-6)


def test_a_map_of_more_operands_than_a_kernel_takes(device):
    @defined
    def polynomial(x: Operand):
        terms = [tk.moving_max(x, 2 * i + 1, nan_policy="propagate") for i in range(12)]
        return sum(term * Scalar(1 / (i + 1)) for i, term in enumerate(terms))

    x = uniform((3, 50))
    wanted = sum(programs.NUMPY.moving_max(x, 2 * i + 1, 1, None) / (i + 1) for i in range(12))
    np.testing.assert_allclose(host(polynomial(put(x, device))), wanted, 1e-5)


@pytest.mark.parametrize("max_iter", [0, 1, 2, 7, 40])
def test_each_line_stops_iterating_on_its_own(device, max_iter):
    @defined
    def halved(x: Operand):
        def step(states):
            (y,) = states
            return [y * 0.5], tk.max(y, -1, keepdims=True) < 1

        return iterate(step, [x], 1, max_iter)[0]

    x = uniform((6, 70)) * np.float32(4.0) ** np.arange(-1, 5, dtype=np.float32)[:, None]
    wanted = x.copy()
    for line in wanted:
        for _ in range(max_iter):
            done = line.max() < 1
            line *= 0.5
            if done:
                break
    np.testing.assert_array_equal(host(halved(put(x, device))), wanted)
