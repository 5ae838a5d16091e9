"""Windows down and across an image, which one kernel takes together."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import tvmkern as tk
from tvmkern.dispatch import dry_run
from tvmkern.operations.operation import definition_of
from tvmkern.runtime import loading

from . import data
from .harness import check, only_on, put
from .test_bounds import against_a_guard_page

IN_SCIPY = {
    "opening": ndimage.grey_opening,
    "closing": ndimage.grey_closing,
    "moving_min": ndimage.grey_erosion,
    "moving_max": ndimage.grey_dilation,
}
USUAL = [("opening", "uint16"), ("moving_max", "float32")]
OTHERS = [("closing", "int8"), ("opening", "float32"), ("moving_min", "int64")]
# Tiles that overhang the image by much or little, and each number of windows taken at once.
IMAGES = [
    ((1, 53, 111), (3, 5)),
    ((3, 203, 229), (5, 3)),
    ((2, 97, 317), (7, 13)),
    ((5, 65, 229), (11, 7)),
    ((1, 149, 4211), (3, 17)),
    ((1, 68, 239), (15, 3)),
    ((1, 1009, 203), (9, 9)),
]


def pixels(shape, dtype):
    """Smooth patches and noise, so that large boxes too leave many different values."""
    rng = np.random.default_rng(shape)
    patches = ndimage.uniform_filter(rng.random(shape), (1, 9, 9)) * 600 - 300
    return (patches.clip(-120, 120) + rng.integers(-8, 8, shape)).astype(np.int64).astype(dtype)


def kernels(device, name, x, *args, **kwargs):
    _, plan = dry_run(definition_of(getattr(tk, name)), (x, *args), kwargs | {"device": device})
    return [run.kernel.op for run, _ in plan.modules()]


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("name", "dtype"), [*USUAL, *(pytest.param(*each, marks=pytest.mark.full) for each in OTHERS)]
)
def test_a_box_equals_scipy(device, name, dtype):
    launches = []
    for shape, window in IMAGES:
        x = pixels(shape, dtype)
        wanted = IN_SCIPY[name](x, (1, *window), mode="nearest")
        launches.append(len(kernels(device, name, x, window, (1, 2))))
        for at_end in (False, True) if device.kind == "cpu" else (False,):
            found = getattr(tk, name)(
                against_a_guard_page(x, at_end), window, (1, 2), device=device
            )
            assert_array_equal(found, wanted, strict=True)
    # A GPU's tile has room for only a few rows of the widest elements.
    assert 1 in launches if dtype == "int64" else {*launches} == {1}


def test_a_box_wider_or_taller_than_its_image(device):
    for shape, window in [((2, 3, 70), (9, 3)), ((1, 40, 64), (99, 101)), ((1, 2, 64), (3, 3))]:
        check(device, "opening", pixels(shape, "uint16"), window, (1, 2))


def test_other_layouts_and_a_third_axis(device):
    x = pixels((4, 101, 231), "uint16")
    for view, axes in [(x[::2, 1:, 3:], (1, 2)), (x.T, (0, 1)), (x[0].T, (1, 0))]:
        assert "box_opening" in kernels(device, "opening", put(view, device), 5, axes)
        check(device, "opening", view, (5, 3), axes)
    assert kernels(device, "opening", x, 3, (0, 1, 2)) == [
        "moving_min",
        "box_opening",
        "moving_max",
    ]
    check(device, "opening", x, 3, (0, 1, 2))
    check(device, "white_tophat", x, 5, (1, 2))
    assert "box_opening" not in kernels(device, "opening", x, 3, (0, 2))


@pytest.mark.parametrize("name", ["moving_max", pytest.param("opening", marks=pytest.mark.full)])
def test_nan_in_a_box(device, name):
    x = pixels((2, 61, 231), "float32")
    x[1, 60, 230] = np.inf
    with pytest.raises(ValueError, match=r"inf at index \(1, 60, 230\)"):
        getattr(tk, name)(put(x, device), 5, (1, 2))
    x[0, :9, 100:], x[1, 30, 0] = np.nan, -np.nan
    for policy in ("propagate", "omit"):
        assert any("box" in op for op in kernels(device, name, x, 5, (1, 2), nan_policy=policy))
        check(device, name, x, 5, (1, 2), nan_policy=policy)


def test_threads_share_one_image(device, monkeypatch):
    only_on(device, "cpu")
    monkeypatch.setenv("TVMKERN_NUM_THREADS", "5")
    x = pixels((1, 1201, 1103), "uint16")
    assert_array_equal(tk.opening(x, 15, (1, 2)), ndimage.grey_opening(x, (1, 15, 15)))


def test_without_its_module_the_windows_go_one_by_one(device, monkeypatch):
    """As from a bundle that an earlier release built."""
    find = loading.find

    def lacking_boxes(kernel, backend):
        if kernel.family == "box":
            raise tk.KernelNotBuiltError("not in the bundle")
        return find(kernel, backend)

    monkeypatch.setattr(loading, "find", lacking_boxes)
    x = data.noise((63, 233), "float32")
    assert kernels(device, "moving_max", x, 5, (0, 1)) == ["moving_max"] * 2
    check(device, "moving_max", x, 5, (0, 1))
