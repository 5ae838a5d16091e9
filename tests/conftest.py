"""Options and fixtures for every test."""

import functools
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import tvmkern as tk
from tvmkern.runtime import devices

pytest.register_assert_rewrite("tests.conformance.harness")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        action="append",
        metavar="NAME",
        help="a device to test, such as cpu or cuda:1; repeatable; by default all that are present",
    )
    parser.addoption("--full", action="store_true", help="add the exhaustive and emulated runs")
    parser.addoption("--large", action="store_true", help="also test more than 2**32 elements")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: exhaustive or emulated; runs only with --full")
    config.addinivalue_line("markers", "smoke: runs on an emulated device even without --full")
    config.addinivalue_line("markers", "large: needs about 10 GiB; runs only with --large")
    config.addinivalue_line("markers", "posix: needs fork, signals, links or file modes")
    config.addinivalue_line("markers", "sanitize: a quick sample of each family and regime")


def _needs_full(item):
    """An emulated device that was not asked for by name gets only the smoke tests."""
    name = getattr(item, "callspec", None) and item.callspec.params.get("device_name")
    is_emulated = name and not item.config.getoption("--device") and name in _emulated()
    return item.get_closest_marker("full") or (is_emulated and not item.get_closest_marker("smoke"))


@functools.cache
def _emulated():
    return {str(backend) for backend in devices.usable() if backend.is_software}


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[x for x in items if _needs_full(x)])
        items[:] = [x for x in items if not _needs_full(x)]


def pytest_runtest_setup(item):
    if item.get_closest_marker("large") and not item.config.getoption("--large"):
        pytest.skip("needs --large")
    if item.get_closest_marker("posix") and os.name != "posix":
        pytest.skip("needs Linux or macOS")


def _present():
    found = tk.devices()
    names = [str(each) for each in found]
    required = os.environ.get("CI") == "true" and all(each.kind != "vulkan" for each in found)
    return [*names, "vulkan"] if required else names


def pytest_generate_tests(metafunc):
    if "device_name" in metafunc.fixturenames:
        names = metafunc.config.getoption("--device") or _present()
        metafunc.parametrize("device_name", names, scope="session")


@pytest.fixture(scope="session")
def device(device_name):
    """Each device under test. One that is missing fails, with the cause and the cure."""
    return devices.describe(devices.resolve(device_name))


@pytest.fixture(scope="session")
def spectra():
    """The measured spectra by name: raman_linescan, ftir_map and xrd_tio2."""
    folder = os.environ.get("TVMKERN_TEST_DATA")
    if not folder:
        pytest.skip("TVMKERN_TEST_DATA is not set")
    names = ("raman_linescan", "ftir_map", "xrd_tio2")
    return {name: np.load(Path(folder, f"{name}.npy")) for name in names}
