"""The Vulkan runtime: large arrays and grids, rounding, memory, threads and processes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tvmkern as tk
from tests.vulkan_support import backend, require, run

REDUCE_AND_SCAN = """
host = np.random.default_rng(0).random((3, 40000), np.float32)
x, exact = tk.asarray(host, "vulkan"), host.astype(np.float64)
np.testing.assert_allclose(tk.mean(x).numpy(), exact.mean(), 1e-5)
np.testing.assert_allclose(tk.cumsum(x, 1).numpy(), exact.cumsum(1), 1e-5)
"""


@pytest.fixture(autouse=True)
def vulkan():
    return backend()


def on_device(values, dtype=None):
    return tk.asarray(np.asarray(values, dtype), "vulkan")


def test_validation_layer_is_silent():
    from vulkan import vkEnumerateInstanceLayerProperties

    layer = "VK_LAYER_KHRONOS_validation"
    layers = [each.layerName for each in vkEnumerateInstanceLayerProperties()]
    require(layer in layers, "the validation layer is missing")
    script = """
from scipy import ndimage
assert (tk.opening(x, 31).numpy() == ndimage.grey_opening(host, (1, 31), mode="nearest")).all()
assert (tk.histogram(x, 7, (0, 1))[0].numpy() == np.histogram(host, 7, (0, 1))[0]).all()
small = tk.asarray(np.int16([32000, -5]), "vulkan")
for _ in range(100):  # several times round the ring of command buffers
    small = tk.saturating_add(small, 10)
assert small.numpy().tolist() == [32767, 995]
pieces = np.arange(3_000_000, dtype=np.uint32)
assert (tk.asarray(pieces, "vulkan").numpy() == pieces).all()
from tvmkern.runtime.devices import resolve
opened = resolve("vulkan").opened
if not opened._hardware.transfer_queues:  # its one queue stands in, so one thread must do
    os.environ["TVMKERN_NUM_THREADS"] = "1"
    own = opened._hardware.queue_family, 0
    opened._hardware = opened._hardware._replace(transfer_queues=(own,))
    resolve("vulkan").overlaps_copies = True
tk.interop.pieces.OVERLAPPED_BYTES = 1 << 20
rows = np.resize(host, (31, 40000))
np.testing.assert_allclose(tk.cumsum(rows, 1, device="vulkan"), rows.astype(float).cumsum(1), 1e-5)
assert opened._side_staging
opened.pool.release()

print("and now a mistake", flush=True)
from tvmkern.runtime.vulkan.driver import create
create("Semaphore", resolve("vulkan").hardware.open(), flags=1)
"""
    checks = "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"
    output = run(REDUCE_AND_SCAN + script, VK_INSTANCE_LAYERS=layer, VK_LAYER_ENABLES=checks)
    before, _, after = output.partition("and now a mistake")
    assert before == ""
    assert "VUID-VkSemaphoreCreateInfo-flags" in after


@pytest.mark.full
def test_shuffles(vulkan):
    """With the subgroups that this device has, which may be too small for `subgroup32`."""
    pytest.importorskip("tvm")
    require(vulkan.hardware.limits.subgroup >= 4, "the device has no subgroup shuffles")
    script = """
import dataclasses, functools
sys.modules["torch"] = None
from tvmkern.compiler.lower import Module, Spec, compile_module
from tvmkern.runtime import loading
from tvmkern.schedules import vulkan

narrow = dataclasses.replace(vulkan.dialect("portable"), warp=4)
vulkan.dialect = lambda arch: narrow

@functools.cache
def find(kernel, backend):
    module = Module.decode(compile_module(Spec(kernel, backend.targets[-1], {}, {})))
    print("subgroupShuffleXor" in module.source())
    return module, None

loading.find = find
del sys.modules["torch"]
"""
    assert run(script + REDUCE_AND_SCAN).split() == ["True", "True"]


def test_array_beyond_the_binding_range():
    """lavapipe binds 128 MiB at most."""
    host = np.zeros(2**24 + 5, np.int64)
    host[[0, 2**23, -1]] = 3, 4, 5
    result = tk.saturating_add(on_device(host), 1)
    assert (result.numpy() == host + 1).all()


def test_more_workgroups_than_one_dimension_holds():
    host = np.arange(65537 * 256 + 3, dtype=np.uint32).astype(np.int16) >> 1
    x = on_device(host)[::-1]
    assert tk.explain(tk.saturating_add, x, 1).workgroup_size * 65535 < x.size
    assert (tk.saturating_add(x, 1).numpy() == host[::-1] + 1).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_division_is_rounded_correctly(dtype):
    rng = np.random.default_rng(0)
    totals = np.ldexp(rng.uniform(-1, 1, 20000), rng.integers(-60, 60, 20000)).astype(dtype)
    totals[:5] = 3, 0, np.inf, np.nan, np.finfo(dtype).max / 8
    rows = np.zeros((len(totals), 3), dtype)
    rows[:, 0] = totals
    np.testing.assert_array_equal(tk.mean(on_device(rows), 1).numpy(), totals / 3)


def test_constant_data_has_no_spread():
    levels = np.float32([1, 3, 7, 1000001, -0.375])
    stats = tk.stats(on_device(np.repeat(levels[:, None], 3, 1)), 1)
    assert (stats.mean.numpy() == levels).all()
    assert (stats.std.numpy() == 0).all()


def held_bytes(vulkan):
    return sum(buffer.size for buffer in vulkan.opened.memory.buffers)


def test_memory_goes_back_to_the_driver(vulkan):
    vulkan.opened.pool.release()
    before = held_bytes(vulkan)
    blocks = [vulkan.allocate(size, 0) for size in (1, 5000, 2**20, 2**26) * 4]
    assert held_bytes(vulkan) >= before + 2**28
    del blocks
    vulkan.opened.pool.release()
    assert held_bytes(vulkan) <= before + vulkan.opened.memory.slab_bytes


def test_small_blocks_share_allocations(vulkan):
    before = len(vulkan.opened.memory.buffers)
    blocks = [vulkan.allocate(100, 0) for _ in range(10000)]
    assert len(vulkan.opened.memory.buffers) <= before + 1
    assert np.diff(sorted(block.address for block in blocks)).min() >= 100


def test_repeated_calls_take_no_more_memory(vulkan):
    x = on_device([1, 2, 6], np.float32)
    addresses = {tk.mean(x)._view.address for _ in range(1000)}
    assert len(addresses) == 1


def test_out_of_memory_is_survived(vulkan):
    with pytest.raises(MemoryError):
        vulkan.allocate(2 * vulkan.opened.memory.capacity, 0)
    with pytest.raises(MemoryError):
        tk.saturating_add(on_device(np.ones((2**21, 1), "i2")), on_device(np.ones(2**21, "i2")))
    assert tk.mean(on_device([1, 2, 6], np.float32)).numpy() == 3


def test_threads_keep_their_own_results_and_flags():
    def work(number):
        for step in range(10):
            host = np.full(50, number + step, np.float32)
            if number % 2:
                host[number] = np.nan
                with pytest.raises(ValueError, match=rf"\b{number}\b"):
                    tk.opening(on_device(host), 3)
            else:
                assert tk.mean(tk.opening(on_device(host), 3)).numpy() == number + step

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))


@pytest.mark.posix
def test_process_is_left_as_it_was_and_a_fork_is_refused():
    script = """
import ctypes, signal, subprocess

def state():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    subnormal = float(np.float32(1e-38) / np.float32(4))
    rounding = ctypes.CDLL(None).fegetround()
    return subprocess.check_output("env"), os.sched_getaffinity(0), handlers, subnormal, rounding

before = state()
x = tk.asarray(np.float32([1, 2, 6]), "vulkan")
assert tk.mean(x).numpy() == tk.mean(x).numpy() == 3
assert state() == before
if not os.fork():
    signal.alarm(60)
    for attempt in (lambda: tk.mean(x), x.numpy, lambda: tk.asarray([1], "vulkan")):
        try:
            attempt()
        except tk.DeviceError as error:
            print(error)
    sys.exit()
assert os.wait()[1] == 0
assert tk.mean(x).numpy() == 3
"""
    assert run(script).count("start processes with 'spawn'") == 3


def test_exit_with_work_in_flight():
    script = """
import atexit, threading
atexit.register(lambda: print(tk.mean(x).numpy()))
x = tk.asarray(np.ones(300_000, np.float32), "vulkan")
tk.mean(x)

def forever():
    while True:
        tk.mean(x)

threading.Thread(target=forever, daemon=True).start()
tk.mean(x)
"""
    assert run(script) == "1.0\n"
