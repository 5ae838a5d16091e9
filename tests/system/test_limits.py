"""Requests far beyond real use, and the bounds on pooled device memory."""

import ctypes
import threading

import numpy as np
import pytest

import tvmkern as tk
from tvmkern.runtime import devices, streams
from tvmkern.runtime.cuda.driver import LaunchConfig
from tvmkern.runtime.pool import Pool

from .sandbox import wait_until


def test_a_huge_window_is_the_whole_axis():
    for window in (10**12, 10**30):
        assert tk.moving_min(np.float32([[3, 1, 2], [6, 5, 4]]), window).tolist() == [
            [1] * 3,
            [4] * 3,
        ]


def test_a_value_that_needs_too_many_bins_is_refused():
    with pytest.raises(ValueError, match=str(2**28)):
        tk.bincount(np.int64([10**12]))


def test_repeated_calls_take_no_more_device_memory(device, monkeypatch):
    def calls(rounds):
        for _ in range(rounds):
            tk.sum(x), tk.saturating_add(x[:100], 1)
        device.synchronize()

    if device.kind == "cpu":
        pytest.skip("the CPU has no pool")
    x, grown, grow = tk.asarray(np.ones(1 << 20, np.uint8), device), [], Pool._grow
    calls(10)
    monkeypatch.setattr(Pool, "_grow", lambda pool, size: grown.append(size) or grow(pool, size))
    calls(200 if devices.resolve(device).is_software else 50_000)
    assert not grown


class Driver:
    """Memory of a fixed size, to stand under a pool."""

    def __init__(self, capacity):
        self.capacity, self.blocks, self.allocations = capacity, {}, 0

    def allocate(self, nbytes):
        if sum(self.blocks.values()) + nbytes > self.capacity:
            raise MemoryError
        self.allocations += 1
        self.blocks[self.allocations] = nbytes
        return self.allocations


def test_a_pool_reuses_blocks_only_on_their_stream():
    driver = Driver(1 << 30)
    pool = Pool(driver.allocate, driver.blocks.pop, 1 << 30)
    for i in range(100_000):
        pool.take(4000, stream=i % 2)
    assert driver.allocations == 2


def test_a_pool_gives_back_idle_blocks_before_it_fails():
    driver = Driver(1 << 20)
    pool = Pool(driver.allocate, driver.blocks.pop, 1 << 30)
    pool.take(600_000, 0)
    held = pool.take(700_000, 0)
    with pytest.raises(MemoryError):
        pool.take(600_000, 0)
    assert list(driver.blocks) == [held.address]


def test_a_pool_keeps_little_more_than_its_limit():
    driver = Driver(1 << 70)
    pool = Pool(driver.allocate, driver.blocks.pop, 1 << 20)
    for nbytes in range(1000, 1 << 18, 1000):
        pool.take(nbytes, 0)
        assert sum(driver.blocks.values()) <= (1 << 20) + (1 << 18)
    with pytest.raises(MemoryError):
        pool.take(1 << 64, 0)


@pytest.mark.parametrize("is_used_again", [True, False])
def test_a_pool_that_no_longer_grows_keeps_to_its_limit(is_used_again):
    driver = Driver(1 << 30)
    pool = Pool(driver.allocate, driver.blocks.pop, 1 << 20)
    blocks = [pool.take(1 << 18, 0) for _ in range(40)]
    del blocks
    if is_used_again:
        pool.take(1 << 18, 0)
        assert sum(driver.blocks.values()) <= (1 << 20) + (1 << 18)
    wait_until(lambda: sum(driver.blocks.values()) == 1 << 20)


def test_the_per_thread_stream_is_another_on_each_thread():
    numbers = []
    for _ in range(3):
        thread = threading.Thread(target=lambda: numbers.append(streams.numbered(2)))
        thread.start()
        thread.join()
    assert len({*numbers, streams.numbered(2), streams.numbered(2)}) == 4
    handles = {ctypes.c_void_p(n).value for n in numbers}
    handles |= {LaunchConfig(stream=n).stream for n in numbers} | {*map(streams.handle_of, numbers)}
    assert handles == {2}


def test_many_bins_count_as_numpy_does(device):
    x = np.random.default_rng(0).random(10_000, np.float32)
    for bins, limits in ((200_001, None), (3_000_001, (0, 1))):
        found, wanted = tk.histogram(x, bins, limits, device=device), np.histogram(x, bins, limits)
        assert all(map(np.array_equal, found, wanted))
