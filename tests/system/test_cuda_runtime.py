"""The CUDA backend's memory, copies and captures, on a simulated driver. No GPU is needed."""

import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tvmkern as tk
from tvmkern import plan_cache
from tvmkern.interop.pieces import overlap
from tvmkern.runtime import context, cuda, devices, staging

from .simulated_cuda import Library

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="there is no CUDA on macOS")
STREAM = 77


@pytest.fixture
def card(monkeypatch):
    library = Library()
    backend = cuda.Cuda(library.driver(), 0)
    monkeypatch.setitem(devices._found, "cuda", [backend])
    backend.current_stream = lambda: STREAM
    return library


@contextmanager
def capturing(card):
    yield card.begin_capture(STREAM)
    card.end_capture(STREAM)


def on_card(shape, dtype="uint8"):
    return tk.asarray(np.zeros(shape, dtype), "cuda")


def address(x):
    return x.__cuda_array_interface__["data"][0]


@pytest.mark.parametrize(("size", "pieces"), [(1001, 1), ((1 << 24) + 1001, 5)])
def test_a_large_copy_goes_in_pieces(card, size, pieces):
    x = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    assert_array_equal(tk.asarray(x, "cuda").numpy(), x)
    assert card.calls.count("cuMemcpyHtoDAsync_v2") == pieces
    assert card.calls.count("cuMemcpyDtoHAsync_v2") == pieces


def test_side_streams_share_a_staging_buffer_for_each_direction(card, monkeypatch):
    backend, found = devices.resolve("cuda"), {}
    del backend.current_stream
    monkeypatch.setenv("TVMKERN_NUM_THREADS", "3")
    x = np.random.default_rng(0).integers(0, 256, (7, staging.HALF_BYTES + 1), np.uint8)

    def there_and_back(row):
        found[row] = backend.current_stream(), tk.asarray(x[row], "cuda").numpy()

    overlap.for_each(backend, range(len(x)), there_and_back)
    assert all(stream and np.array_equal(x[row], back) for row, (stream, back) in found.items())
    assert len(found) == len(x)
    assert card.calls.count("cuMemAllocHost_v2") == 2
    assert card.calls.count("cuMemcpyHtoDAsync_v2") == 2 * len(x)


def test_a_capture_refuses_pieces_before_any_begins(card):
    with capturing(card), pytest.raises(tk.DeviceError, match="a copy to the host waits"):
        overlap.for_each(devices.resolve("cuda"), [0], pytest.fail)


def test_a_graph_owns_its_scratch_until_it_is_destroyed(card):
    x = on_card(1 << 22)
    tk.sum(x)
    with capturing(card) as graph:
        tk.sum(x)
    owned = card.blocks_in(graph) - {address(x)}
    assert len(owned) == 2  # the partial sums, and the result
    with capturing(card) as second:
        for _ in range(5):
            tk.sum(x)
    assert len(card.blocks_in(second) - {address(x)}) == 2
    tk.sum(x)
    assert not owned & (card.blocks_in(card.latest) | card.blocks_in(second))
    graph.destroy()
    with capturing(card) as third:
        tk.sum(x)
    assert card.blocks_in(third) - {address(x)} == owned


def test_a_result_outlives_its_graph(card):
    x = on_card(1 << 22)
    with capturing(card) as graph:
        total = tk.sum(x)
    graph.destroy()
    with capturing(card) as second:
        tk.sum(x)
    assert address(total) not in card.blocks_in(second)


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_graph_keeps_its_constants(card, is_warm):
    x, edges = on_card(1000), np.uint8([0, 3, 200])
    if is_warm:
        tk.histogram(x, edges)
    with capturing(card) as graph:
        tk.histogram(x, edges)
    held = {start: card.memory[start].raw for start in card.blocks_in(graph)}
    plan_cache.plans.clear()
    context._constant.cache_clear()
    others = [tk.asarray(np.full(n, 9, np.uint8), "cuda") for n in (3, 256, 1024, 2048) * 8]
    assert not held.keys() & map(address, others)
    assert any(any(data) for data in held.values())


def test_an_upload_is_replayed_with_the_values_that_it_had(card):
    line = np.arange(5.0)
    with capturing(card) as graph:
        x = tk.asarray(line, "cuda")
    line[:] = 0
    graph.replay_copies()
    assert x.numpy().tolist() == [0, 1, 2, 3, 4]


@tk.kernel
def _peak(y):
    return y[np.argmax(y)]


@pytest.mark.full
@pytest.mark.parametrize(
    ("call", "cure"),
    [
        (lambda x: tk.moving_max(x, 3), "nan_policy='propagate'"),
        (lambda x: tk.nanargmax(x, 1), "use argmin or argmax"),
        (lambda x: tk.histogram(x), "give histogram a range"),
        (_peak, "mode='clip'"),
        (tk.Array.numpy, "after the replay"),
    ],
)
def test_a_call_that_waits_names_one_that_does_not(card, call, cure):
    x = on_card((7, 100), "float32")
    with capturing(card), pytest.raises(tk.DeviceError, match=f"cannot capture it.*{cure}"):
        call(x)


def test_an_array_from_another_stream_is_captured_without_a_wait(card):
    x = on_card(100)
    x._view.owner.stream = 0
    with capturing(card) as graph:
        tk.sum(x)
    assert address(x) in graph.words


def lent(x, **changes):
    return SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__ | changes, base=x)


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1, 1::2], np.s_[2, 3], np.s_[:0]])
def test_the_array_interface_shares_memory_both_ways(card, view):
    x = tk.asarray(np.arange(20, dtype=np.int16).reshape(4, 5), "cuda")[view]
    interface = x.__cuda_array_interface__
    assert (interface["typestr"], interface["stream"]) == ("<i2", STREAM)
    assert tk.asarray(lent(x)).__cuda_array_interface__ == interface
    assert not hasattr(tk.asarray([1], "cpu"), "__cuda_array_interface__")


def test_the_array_interface_waits_for_the_stream_that_it_names(card):
    x = on_card(100)
    for stream, waits in ((None, 0), (STREAM, 0), (1, 2)):
        card.calls.clear()
        assert type(tk.sum(lent(x, stream=stream))) is tk.Array
        assert card.calls.count("cuCtxSynchronize") == waits


def test_the_array_interface_is_checked(card):
    x = on_card(100, "int16")
    for changes, error, cause in (
        ({"mask": x}, TypeError, "mask"),
        ({"typestr": ">i2"}, TypeError, "byte-swapped"),
        ({"typestr": "<c8"}, TypeError, "complex64"),
        ({"strides": (3,)}, ValueError, "aligned"),
    ):
        with pytest.raises(error, match=cause):
            tk.sum(lent(x, **changes))
    with pytest.raises(ValueError, match="read-only"):
        tk.cumsum(x, out=lent(x, data=(address(x), True)))
