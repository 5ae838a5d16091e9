"""Any tensor expression gives what it says, whether or not it looks like a template's."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from .launch import check

WEIGHTS = np.array([1, -2, 4, 3, 1], np.float32)
SHAPES = [(3, 5, 1), (2, 333, 1), (2, 4500, 1), (2, 70, 37), (1, 1100, 3)]


def _sum(x):
    return x.sum(1, keepdims=True, dtype=x.dtype)


def _windows(x, before, after, mode):
    padded = np.pad(x, [(0, 0), (before, after), (0, 0)], mode)
    return sliding_window_view(padded, before + after + 1, axis=1)


def _correlation(x):
    return sliding_window_view(x, len(WEIGHTS), axis=1) @ WEIGHTS


def _places(x):
    return np.arange(x.shape[1], dtype=x.dtype)[:, None]


def _after_the_peak(x):
    return [_sum(x * (_places(x) >= x.argmax(1, keepdims=True))), x.max(1, keepdims=True)]


NEARLY_TEMPLATES = {
    "trailing_sum": lambda x: [_windows(x, 6, 0, "constant").sum(-1)],
    "roughness": lambda x: [_sum(np.diff(x, axis=1) ** 2)],
    "share": lambda x: [x / _sum(x)],
    "compounded": lambda x: [np.prod(x + np.uint32(1), 1, np.uint32, keepdims=True) - 1],
    "argmax_in_short_runs": lambda x: [x.argmax(1, keepdims=True)],
}
FILTERS = {
    "correlation": lambda x: [_correlation(x)],
    "padded_shift": lambda x: [np.where(_places(x) >= 40, np.roll(x, 40, 1), -1)],
    "after_the_peak": _after_the_peak,
}
OTHERS = {
    "difference": lambda x: [np.diff(x, axis=1)],
    "correlation_peak": lambda x: [_correlation(x).argmax(1, keepdims=True)],
    "clamped_neighbours": lambda x: [_windows(2 * x, 2, 2, "edge").sum(-1)],
    "rolled_backwards": lambda x: [np.roll(x[:, ::-1], 4, 1)],
    "every_other": lambda x: [x[:, 1::2] + _places(x[:, 1::2]) // 3],
    "positive_sum": lambda x: [_sum(np.maximum(x, 0))],
    "sum_of_the_first": lambda x: [x[:, :1]],
    "less_the_first_line": lambda x: [x - x[0, :, 0].sum()],
    "less_the_grand_total": lambda x: [x - x.sum()],
    "plus_its_place": lambda x: [x + _places(x)],
}
REFERENCES = NEARLY_TEMPLATES | FILTERS | OTHERS


def _data(name, shape):
    """Small whole numbers, whose sums are exact in any order. Each line's peak is its only one."""
    rng = np.random.default_rng(shape)
    if name == "compounded":  # even, or the product would soon be 0
        return 2 * rng.integers(0, 128, shape, np.uint8)
    x = rng.integers(-9, 30, shape).astype(np.float32)
    np.put_along_axis(x, rng.integers(0, shape[1], (shape[0], 1, shape[2])), 40, 1)
    return x


def check_expression(build, backend, name, target=None):
    module = build(name, target or backend.targets[0])
    # One thread adds up a grand total, and Vulkan limits its steps.
    for shape in SHAPES[:2] if name == "less_the_grand_total" else SHAPES:
        x = _data(name, shape)
        inputs = [WEIGHTS, x] if "w" in module.operands else [x]
        check(backend, module, inputs, REFERENCES[name](x), {"radius": 6, "taps": len(WEIGHTS)})


def _names(usual):
    return [x if x in usual else pytest.param(x, marks=pytest.mark.full) for x in REFERENCES]


@pytest.mark.smoke
@pytest.mark.parametrize("name", _names(NEARLY_TEMPLATES | FILTERS))
def test_on_each_device(build, backend, name):
    check_expression(build, backend, name)


@pytest.mark.full
@pytest.mark.parametrize("name", NEARLY_TEMPLATES | FILTERS)
def test_on_metal(build, standin, name):
    check_expression(build, standin, name)


@pytest.mark.parametrize("name", ["padded_shift", "compounded"])
def test_on_the_oldest_cpu(build, cpu, name):
    """It has no masked loads or stores."""
    check_expression(build, cpu, name, cpu.targets[-1])
