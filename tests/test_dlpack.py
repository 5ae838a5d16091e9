"""DLPack on the host. It needs no more than NumPy, so that it can run on the oldest one."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tvmkern as tk


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32"])
def test_memory_is_shared_both_ways(dtype):
    x = np.arange(24).reshape(2, 3, 4).astype(dtype).transpose(2, 0, 1)[1:]
    for source in (x, Foreign(x), Foreign(tk.asarray(x, "cpu"))):
        back = np.from_dlpack(tk.asarray(source, "cpu"))
        assert_array_equal(back, x, strict=True)
    assert np.shares_memory(tk.asarray(Foreign(x), "cpu").numpy(), x)
    assert np.shares_memory(np.from_dlpack(tk.asarray(x, "cpu")), x)


def test_a_read_only_array_is_never_exposed_to_writing():
    x = np.arange(5)
    x.flags.writeable = False
    shared = np.from_dlpack(tk.asarray(x, "cpu"))
    assert_array_equal(shared, x)
    assert not (shared.flags.writeable and np.shares_memory(shared, x))


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="it cannot say writable")
def test_a_foreign_array_takes_a_result():
    out = np.zeros(2, np.uint8)
    tk.saturating_add(np.uint8([1, 255]), 1, out=Foreign(out))
    assert out.tolist() == [2, 255]


def test_the_producer_lives_as_long_as_the_array():
    x = np.arange(5)
    alive, shared = weakref.ref(x), tk.asarray(Foreign(x), "cpu")[1:]
    del x
    gc.collect()
    assert alive() is not None
    del shared
    assert alive() is None


def test_another_dtype_is_named():
    with pytest.raises(TypeError, match="complex64"):
        tk.sum(Foreign(np.ones(3, np.complex64)))
