"""Requests far beyond real use, and the bounds on pooled device memory."""

import numpy as np
import pytest

import tvmkern as tk
from tvmkern.runtime import devices
from tvmkern.runtime.pool import Pool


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
