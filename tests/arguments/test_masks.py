"""`where=` and `correction=` on reductions, and morphology of masks."""

import numpy as np
import pytest
from scipy import ndimage

import tvmkern as tk
from tests.conformance.harness import put
from tvmkern.dispatch import dry_run
from tvmkern.operations.operation import definition_of

from .support import assert_like, check_masked, on, skip_if_emulated


def masked(shape, dtype="float32"):
    """What the mask leaves out would spoil any result."""
    rng = np.random.default_rng(0)
    x, mask = rng.uniform(1, 100, shape).astype(dtype), rng.random(shape) < 0.7
    if x.dtype.kind == "f":
        x[~mask] = rng.choice([np.nan, np.inf, -np.inf], np.sum(~mask))
    return x, mask


@pytest.mark.smoke
def test_a_sum_of_rows(device):
    x, mask = masked((5, 300))
    mask[1] = False
    check_masked(device, "sum", x, 1, mask)


def test_any_axes_layouts_and_masks(request, device):
    skip_if_emulated(request, device)
    x, mask = masked((4, 70, 3))
    for axis in (None, 0, -1, (0, 2), ()):
        check_masked(device, "sum", x, axis, mask, keepdims=axis == 0)
    check_masked(device, "sum", x.T[::-1], 1, mask.T[::-1].copy())
    wide, wide_mask = masked((70, 301))
    check_masked(device, "sum", wide, 0, wide_mask)
    long, long_mask = masked(70_001)
    check_masked(device, "sum", long, None, long_mask)
    check_masked(device, "sum", x[:, :0], 1, mask[:, :0])
    for shared in (mask[0], mask[:1, :, :1], False):
        check_masked(device, "sum", np.nan_to_num(x, posinf=1, neginf=2), 1, shared)


@pytest.mark.parametrize(
    ("name", "dtype", "options"),
    [
        ("nansum", "float16", {"tolerance": 1e-3}),
        ("sum", "int8", {"dtype": "uint8"}),
        ("max", "float32", {"initial": 50}),
        ("mean", "uint8", {}),
        ("std", "float32", {"correction": 2}),
        ("nanvar", "float32", {"ddof": 2}),
    ],
)
def test_slices_with_nan_or_few_elements(request, device, name, dtype, options):
    skip_if_emulated(request, device)
    x, mask = masked((6, 50), dtype)
    x[:4, :2], mask[:4, :2] = (3, 7), True
    mask[0], mask[1, 1:], mask[2, 2:] = False, False, False
    x[3, 0] = np.nan if x.dtype.kind == "f" else 0
    check_masked(device, name, x, 1, mask, **options)


@pytest.mark.parametrize(
    ("name", "dtype", "options"),
    [
        ("sum", "float32", {}),
        pytest.param("sum", "uint8", {}, marks=pytest.mark.full),
        pytest.param("min", "int16", {"initial": 3}, marks=pytest.mark.full),
        pytest.param("nanstd", "float32", {"ddof": 1}, marks=pytest.mark.full),
    ],
)
def test_long_lines_in_parts(device, name, dtype, options):
    """Of whole parts or with a rest, in blocks or interleaved, and with masks that broadcast."""
    x, mask = masked((40_963, 21), dtype)
    x[~mask] = 101
    rows, few = x.T[:3].copy(), x[:, :3].copy()
    for lines, axis, selected in [
        (x.ravel(), None, mask.ravel()),
        (x[:40_960], 0, mask[:40_960]),
        (x, 0, mask[:, :1]),
        (few, 0, mask[:, :3].copy()),
        (few, 0, mask[:, 0, None]),
        (rows, 1, mask[:, 0]),
        (rows[::-1, ::-1], 1, np.ones((3, 1), bool)),
        (np.stack([few, few[::-1]]), 1, mask[:, :1]),
    ]:
        check_masked(device, name, lines, axis, selected, keepdims=axis == 1, **options)


@pytest.mark.parametrize(
    ("shape", "axis"), [((1_000_003,), 0), ((50_001, 21), 0), ((999, 999), None)]
)
def test_the_selected_terms_are_not_stored(request, device, shape, axis):
    skip_if_emulated(request, device)
    x, mask = (put(each, device) for each in masked(shape, "uint8"))
    _, plan = dry_run(definition_of(tk.var), [x, axis], {"where": mask})
    assert sum(plan.scratch) < x.size / 10


def test_a_deviation_far_from_zero(request, device):
    skip_if_emulated(request, device)
    x, mask = masked((3, 5000))
    check_masked(device, "std", x / 50 + 1e6, 1, mask)


def test_a_mask_that_changed_in_place_is_read_again():
    x, mask = tk.asarray(np.float32([1, 2, 4]), "cpu"), tk.asarray([True, True, False], "cpu")
    assert float(tk.sum(x, where=mask)) == 3
    mask[0] = False
    assert float(tk.sum(x, where=mask)) == 2


def test_correction_is_ddof():
    x = np.float32([1, 2, 4, 9])
    for name in ("var", "std"):
        assert_like(getattr(tk, name)(x, correction=1), getattr(np, name)(x, ddof=1), 1e-6)


@pytest.mark.parametrize(
    ("name", "options", "error", "cause"),
    [
        ("sum", {"where": np.ones(3)}, TypeError, "booleans, not float64"),
        ("mean", {"where": np.ones(2, bool)}, ValueError, r"shape \(2,\).*\(3,\)"),
        ("var", {"where": np.ones((2, 3), bool)}, ValueError, "does not broadcast"),
        ("max", {"where": np.ones(3, bool)}, ValueError, "initial"),
        ("std", {"ddof": 1, "correction": 1}, ValueError, "ddof and correction"),
        ("var", {"correction": "1"}, TypeError, "correction must be a number"),
    ],
)
def test_bad_arguments(name, options, error, cause):
    with pytest.raises(error, match=cause):
        getattr(tk, name)(np.ones(3), **options)


@pytest.mark.parametrize(
    ("ours", "scipys"),
    [
        (tk.moving_min, ndimage.grey_erosion),
        (tk.moving_max, ndimage.grey_dilation),
        (tk.opening, ndimage.grey_opening),
        (tk.white_tophat, ndimage.white_tophat),
    ],
)
def test_morphology_of_a_mask(request, device, ours, scipys):
    skip_if_emulated(request, device)
    mask = np.random.default_rng(0).random((30, 41)) < (0.05 if ours is tk.moving_max else 0.85)
    assert_like(on(device, ours, mask, (3, 5), (0, 1)), scipys(mask, (3, 5)))
