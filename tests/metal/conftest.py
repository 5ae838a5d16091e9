"""Makes `device` the stand-in, for one test at a time: nothing else ever sees it."""

import platform
import sys

import pytest

from tvmkern.runtime import devices, metal

from .standin import StandinDriver


def pretend_mac(patch, driver, release="15.1", machine="arm64"):
    patch.setattr(platform, "mac_ver", lambda: (release, ("", "", ""), machine))
    patch.setattr(metal, "Driver", driver)
    patch.setattr(metal, "_chip", lambda: "C++ stand-in")


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the stand-in needs Linux and g++")
    return StandinDriver(tmp_path_factory.mktemp("standin"))


@pytest.fixture(scope="session")
def backend(driver):
    """Found, and checked, as on a Mac."""
    with pytest.MonkeyPatch.context() as patch:
        pretend_mac(patch, lambda: driver)
        (found,) = metal.discover()
    found.is_software = True
    return found


@pytest.fixture
def device(backend, monkeypatch):
    monkeypatch.setitem(devices._found, "metal", [backend])
    return devices.describe(backend)
