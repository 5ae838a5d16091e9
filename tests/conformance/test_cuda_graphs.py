"""Calls that a CUDA graph captures and replays."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tvmkern as tk
from tests.system.sandbox import wait_until
from tvmkern.runtime import devices

from . import data
from .harness import only_on

_SHAPE = (301, 1015)
_SHIFT = np.linspace(100, 3200, _SHAPE[1], dtype=np.float32)


@tk.kernel
def _peak(y, shift):
    peaks = tk.white_tophat(y, 31, nan_policy="omit")
    return np.take(shift, np.argmax(peaks), mode="clip")


CALLS = {
    "sum": tk.sum,
    "cumsum": tk.cumsum,
    "median": lambda x: tk.median(x, 1),
    "histogram": lambda x: tk.histogram(x, 17, (-1, 1))[0],
    "opening": lambda x: tk.opening(x, (5, 9), (0, 1), nan_policy="propagate"),
    "filter": lambda x: tk.savgol_filter(x, 11, 3),
    "iteration": lambda x: tk.imor_baseline(x, 31, max_iter=20, nan_policy="propagate"),
    "kernel": lambda x: _peak(x, _SHIFT),
}


@pytest.fixture
def torch(device):
    only_on(device, "cuda")
    torch = pytest.importorskip("torch")
    with torch.cuda.device(device.index):
        yield torch


def noise(torch, seed):
    return torch.from_numpy(data.noise(_SHAPE, "float32", seed)).cuda()


@pytest.mark.parametrize("wrap", [lambda x: x, tk.asarray], ids=["tensor", "tk"])
@pytest.mark.parametrize("name", CALLS)
def test_a_replay_gives_what_a_call_gives(torch, name, wrap):
    x, call = noise(torch, 0), CALLS[name]
    for seed in (1, 2):  # the second capture takes a cached plan
        graph, given = torch.cuda.CUDAGraph(), wrap(x)
        with torch.cuda.graph(graph):
            found = call(given)
        x.copy_(noise(torch, seed))
        wanted = call(x).cpu()
        graph.replay()
        torch.cuda.synchronize()
        assert_array_equal(torch.from_dlpack(found).cpu(), wanted)


def test_a_replay_shares_no_scratch_with_calls(torch):
    ones, twos = (torch.full((1 << 22,), n, dtype=torch.uint8, device="cuda") for n in (1, 2))
    graph, captured, other = torch.cuda.CUDAGraph(), torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.graph(graph, stream=captured):
        total = tk.sum(ones)
    replays, calls = [], []
    for _ in range(300):
        with torch.cuda.stream(other):
            graph.replay()
            replays.append(total.clone())
        with torch.cuda.stream(captured):
            calls.append(tk.sum(twos))
    torch.cuda.synchronize()
    assert ({*map(int, replays)}, {*map(int, calls)}) == ({1 << 22}, {2 << 22})


def test_a_graph_gives_its_memory_back(torch, device):
    graphs, x = devices.resolve(device)._graphs, noise(torch, 0)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        tk.sum(x)
    number = max(graphs._by_capture)
    graphs.forget_ended()
    assert number in graphs._by_capture
    del graph
    gc.collect()
    wait_until(lambda: graphs.forget_ended() or number not in graphs._by_capture)


def test_a_refused_call_leaves_the_capture_whole(torch):
    x, graph = noise(torch, 0), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(tk.DeviceError, match="nan_policy='propagate'"):
            tk.opening(x, 5)
        found = tk.max(x)
    graph.replay()
    assert found == x.max()


def test_cupy_captures_too(device):
    only_on(device, "cuda")
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Device(device.index), cupy.cuda.Stream(non_blocking=True) as stream:
        x, total = cupy.zeros(1 << 22, cupy.int32), cupy.zeros((), cupy.int64)
        stream.begin_capture()
        tk.sum(x, out=total)
        graph = stream.end_capture()
        x.fill(3)
        graph.launch(stream)
        assert int(total) == 3 << 22


def test_torch_compile_may_use_graphs(torch):
    compiled = torch.compile(lambda x: tk.sum(x * 2, 0), fullgraph=True, mode="reduce-overhead")
    for seed in range(4):
        x = noise(torch, seed)
        assert torch.equal(compiled(x), tk.sum(x * 2, 0))
