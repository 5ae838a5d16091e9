"""Memory, copies and bundles, on the stand-in."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tvmkern as tk
from tests.conformance import data
from tests.conformance.harness import check
from tvmkern.cli import main
from tvmkern.runtime import devices, loading, metal
from tvmkern.runtime.metal import driver as driver_file
from tvmkern.runtime.metal import selfcheck

from .conftest import pretend_mac


@pytest.mark.parametrize(
    "call",
    [
        lambda device: tk.asarray(np.ones(3), device),
        lambda device: tk.sum(np.ones(3), device=device),
        lambda device: tk.mean(np.ones(3, np.int32), device=device),
    ],
    ids=["array", "input", "result"],
)
def test_float64_is_refused(device, call):
    with pytest.raises(TypeError, match="float64"):
        call(device)


@pytest.mark.parametrize("start", [1, 3, 16, 37])
def test_views_that_start_inside_a_buffer(device, start):
    x = data.noise((5000,), "uint8")
    resident, out = tk.asarray(x, device), tk.asarray(np.zeros_like(x), device)
    assert tk.sum(resident[start:]).numpy() == x[start:].sum()
    tk.saturating_add(resident[: start - 1 : -1], 100, out=out[start:])
    added = np.minimum(x[: start - 1 : -1], 155) + 100
    assert_array_equal(out[start:].numpy(), added)
    assert not out[:start].numpy().any()


def test_a_copy_goes_in_pieces(device, monkeypatch):
    monkeypatch.setattr(driver_file, "_COPY_BYTES", 1000)
    x = data.noise((1001,), "float32")
    assert_array_equal(tk.asarray(x, device)[7:].numpy(), x[7:])


@pytest.mark.parametrize("size", [1, 2, 4, 9])
@pytest.mark.parametrize("start", [4, 5, 7])
def test_a_copy_of_loose_bytes_leaves_their_neighbours(backend, start, size):
    block, wanted = backend.allocate(20, 0), np.arange(20, dtype=np.uint8)
    backend.upload(block.address, wanted, 0)
    wanted[start : start + size] += 100
    backend.upload(block.address + start, wanted[start : start + size], 0)
    for first, last in ((0, 20), (start, start + size)):
        found = np.empty(last - first, np.uint8)
        backend.download(found, block.address + first, 0)
        assert_array_equal(found, wanted[first:last])


def test_the_flag_is_cleared_for_the_next_call(device):
    x = np.float32([1, 2, np.inf, 4])
    with pytest.raises(ValueError, match="2"):
        tk.moving_max(x, 3, device=device)
    assert tk.moving_max(x[:2], 3, device=device).tolist() == [2, 2]


def test_running_out_of_memory_leaves_the_device_usable(device, backend, driver):
    for allocate in (driver.allocate, lambda nbytes: backend.allocate(nbytes, 0)):
        with pytest.raises(MemoryError):
            allocate(1 << 60)
    check(device, "sum", np.float32([1, 2, 3]))


def test_a_failure_of_the_gpu_loses_only_what_it_was_to_write(device, driver):
    x = tk.asarray(np.float32([1, 2, 3]), device)
    earlier = tk.sum(x)
    device.synchronize()
    driver.has_failed = True
    dropped = tk.sum(x[1:])
    with pytest.raises(tk.DeviceError, match="Timeout"):
        dropped.numpy()
    for use in (tk.Array.numpy, tk.sum):
        with pytest.raises(tk.DeviceError, match="was lost"):
            use(dropped)
    del dropped
    assert [float(each) for each in (earlier, tk.sum(x[1:]), tk.sum(x[2:]))] == [6, 5, 3]


def test_buffers_are_reused_and_given_back(device, backend):
    x = np.ones(100, np.float32)
    tk.sum(x, device=device)
    held = len(backend._buffers)
    for _ in range(2 * driver_file._BATCH):
        tk.sum(x, device=device)
    assert len(backend._buffers) == held
    backend._pool.release()
    assert len(backend._buffers) < held


def test_threads_share_the_device(device):
    def total(n):
        return tk.sum(np.ones(n, np.float32), device=device)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(total, range(100, 164))) == list(range(100, 164))


def test_a_bundle_runs_without_compiling(driver, monkeypatch, tmp_path):
    bundle = tmp_path / "bundle"
    ops = [f"--op={kernel.op}" for kernel in selfcheck.KERNELS]
    assert not main(
        ["build", "--target=metal", *ops, "--dtype=float32", "--dtype=uint8", f"--out={bundle}"]
    )
    monkeypatch.setenv("TVMKERN_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("TVMKERN_NO_COMPILE", "1")
    pretend_mac(monkeypatch, lambda: driver)
    with pytest.raises(tk.DeviceError, match="run: tvmkern build --target metal"):
        metal.discover()
    monkeypatch.setenv("TVMKERN_BUNDLE", str(bundle))
    monkeypatch.setitem(devices._found, "metal", metal.discover())
    assert tk.sum(np.float32([1, 2, 3]), device="metal") == 6
    assert bundle in loading.find(selfcheck.SUM, devices.resolve("metal"))[1].parents
