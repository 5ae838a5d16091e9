"""`tk.Array`, and which kind of array a result is."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tvmkern as tk

from . import data
from .harness import check, only_on
from .layouts import LAYOUTS

X = data.noise((4, 5, 6), "uint8")
VIEWS = {
    "index": lambda x: x[1],
    "element": lambda x: x[-1, np.int64(2), 3],
    "slices": lambda x: x[1:3, ::2, -2:],
    "backwards": lambda x: x[::-1, 3:0:-2],
    "ellipsis": lambda x: x[..., 2],
    "new_axes": lambda x: x[None, :, None, 1],
    "nothing": lambda x: x[:, 9:],
    "T": lambda x: x.T,
    "transpose": lambda x: x.transpose(1, -1, 0),
    "transpose_by_tuple": lambda x: x.transpose((2, 0, 1)),
    "reshape": lambda x: x.reshape(2, -1, 3),
    "reshape_by_tuple": lambda x: x.reshape((120,)),
    "reshape_of_a_slice": lambda x: x[::2].reshape(2, 3, 10),
    "reshape_that_copies": lambda x: x.T.reshape(30, 4),
    "reshape_to_rank_zero": lambda x: x[:1, :1, 2:3].reshape(()),
}


class Foreign:
    """An array of some library that tvmkern knows only by DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_attributes(device):
    x = tk.asarray(X, device)
    assert (x.shape, x.dtype, x.ndim, x.size, len(x)) == ((4, 5, 6), np.uint8, 3, 120, 4)
    assert x.device == device
    assert repr(x) == f"tk.Array(shape=(4, 5, 6), dtype=uint8, device='{device}')"
    assert [row.numpy().tolist() for row in x] == X.tolist()
    assert (int(x[1, 2, 3]), float(x[0, 0, :1])) == (X[1, 2, 3], X[0, 0, 0])


@pytest.mark.parametrize("view", VIEWS)
def test_views_equal_numpy(device, view):
    found, wanted = VIEWS[view](tk.asarray(X, device)), np.asarray(VIEWS[view](X))
    assert_array_equal(found.numpy(), wanted, strict=True)
    assert int(tk.sum(found)) == wanted.sum()


@pytest.mark.parametrize("view", VIEWS)
def test_views_share_memory_where_numpy_does(device, view):
    x = tk.asarray(np.zeros_like(X), device)
    found = VIEWS[view](x)
    tk.saturating_add(found, 1, out=found)
    assert x.numpy().sum() == (0 if view == "reshape_that_copies" else found.size)


def test_a_view_keeps_its_memory_alive(device):
    view = tk.saturating_add(tk.asarray(X, device), 0)[1:]
    gc.collect()
    others = [tk.saturating_add(tk.asarray(X, device), 255) for _ in range(4)]
    assert_array_equal(view.numpy(), X[1:])
    assert all(each.numpy().min() == 255 for each in others)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_there_and_back(device, layout):
    x = LAYOUTS[layout](data.noise((3, 4, 5), "float32"))
    resident = tk.asarray(x, device)
    assert resident.to(device) is resident is tk.asarray(resident, device)
    assert resident.to("cpu").device.kind == "cpu"
    assert_array_equal(resident.to("cpu").numpy(), x)


def test_every_dtype_is_held_or_refused_by_name(device):
    for dtype in data.DTYPES:
        x = data.noise((7,), dtype)
        if dtype in device.dtypes:
            assert_array_equal(tk.asarray(x, device).numpy(), x, strict=True)
        else:
            with pytest.raises(TypeError, match=dtype):
                tk.asarray(x, device)


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda x: x[4], IndexError),
        (lambda x: x[0, 0, 0, 0], IndexError),
        (lambda x: x[..., ...], IndexError),
        (lambda x: x[::0], ValueError),
        (lambda x: x.reshape(7, -1), ValueError),
        (lambda x: x.transpose(0, 0, 1), ValueError),
        (bool, ValueError),
    ],
)
def test_misuse(device, misuse, error):
    with pytest.raises(error):
        misuse(tk.asarray(X, device))


def test_a_result_has_the_kind_of_its_input(device):
    x = tk.asarray(X, device)
    for found in (tk.sum(x), tk.opening(x, 3), *tk.minmax(x), tk.sum(x, device=device)):
        assert (type(found), found.device) == (tk.Array, device)
    assert tk.sum(x).shape == ()
    assert type(tk.opening(X, 3, device=device)) is np.ndarray
    assert type(tk.sum(X, device=str(device))) is np.uint64


def test_a_bool_is_any_byte_but_zero(device):
    x = np.uint8([0, 1, 2, 255] * 50).view(bool)
    assert check(device, "count_nonzero", x) == check(device, "sum", x) == [150]


def test_the_cpu_shares_memory_with_numpy(device):
    only_on(device, "cpu")
    x = tk.asarray(X, device)
    for shared in (x.numpy(), np.asarray(x), np.from_dlpack(x), np.from_dlpack(x.T[1:])):
        assert np.shares_memory(shared, X)
    assert not np.shares_memory(np.array(x), X)
    assert not np.shares_memory(np.from_dlpack(x, copy=True), X)
    assert_array_equal(np.from_dlpack(x[::-1]), X[::-1])
    assert not tk.asarray(LAYOUTS["read_only"](X), device).numpy().flags.writeable


@pytest.mark.parametrize("layout", ["contiguous", "rotated", "reversed", "misaligned", "read_only"])
def test_any_dlpack_array_gives_a_tk_array(device, layout):
    only_on(device, "cpu")
    x = LAYOUTS[layout](data.noise((3, 4, 5), "float32"))
    found = tk.max(Foreign(x), 1)
    assert type(found) is tk.Array
    assert_array_equal(found.numpy(), x.max(1))
    assert np.shares_memory(tk.asarray(Foreign(x), device).numpy(), x) == x.flags.aligned


def test_a_gpu_array_moves_only_when_asked(device):
    only_on(device, "cuda", "vulkan", "metal")
    x = tk.asarray(X, device)
    assert tk.asarray(x) is x
    with pytest.raises(TypeError, match=r"\.numpy\(\)"):
        np.asarray(x)
    for mixed in (
        lambda: tk.sum(x, device="cpu"),
        lambda: tk.saturating_add(x, X),
        lambda: tk.saturating_add(tk.asarray(X, "cpu"), x),
        lambda: tk.opening(x, 3, out=np.empty_like(X)),
        lambda: tk.opening(X, 3, out=x),
    ):
        with pytest.raises(tk.DeviceError, match=str(device)):
            mixed()
    if device.kind != "cuda":
        with pytest.raises(BufferError, match=r"\.numpy\(\)"):
            np.from_dlpack(x)
