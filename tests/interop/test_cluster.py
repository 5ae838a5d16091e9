"""Two worker processes on loopback, one of which dies with results in its memory."""

import os

import dask
import dask.array as da
import psutil
import pytest
from distributed import Client, Event, LocalCluster, wait

import tvmkern as tk
from tests import reference
from tests.conformance.data import walk
from tests.conformance.harness import assert_all_match

CALLS = [
    ("opening", 151),
    ("nanargmax", -1),
    ("stats", 0),
    ("cumsum", -1),
    ("histogram", 16),
]


def hold_back(block, block_id):
    """One chunk waits until the test has killed a worker."""
    if block_id == (1, 2):
        Event("reached").set()
        assert Event("killed").wait(300)
    return block


@pytest.mark.full
def test_results_survive_the_death_of_a_worker():
    x = walk((8, 600), "float32")
    lazy = da.from_array(x, (4, 100)).map_blocks(hold_back, meta=x[:0, :0])
    results = [getattr(tk, name)(lazy, option, device="cpu") for name, option in CALLS]
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        processes = client.run(os.getpid)
        assert len({os.getpid(), *processes.values()}) == 3
        results = dask.persist(*results)
        done, *_ = wait(client.futures_of(results[0]), 300, "FIRST_COMPLETED").done
        assert Event("reached").wait(300)
        psutil.Process(processes[client.who_has([done])[done.key][0]]).kill()
        Event("killed").set()
        found = dask.compute(*results)
    for each, (name, option) in zip(found, CALLS, strict=True):
        assert_all_match(each, reference.expected(name, x, option), name)
