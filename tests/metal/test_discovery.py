"""Metal is offered only on a Mac that passes the self-check; otherwise the error has the cure."""

import subprocess
import sys

import pytest

import tvmkern as tk
from tvmkern.runtime import devices, metal
from tvmkern.runtime.metal.driver import Driver

from .conftest import pretend_mac
from .standin import StandinDriver

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="is about systems without Metal")


def test_elsewhere_it_is_missing_and_loads_nothing():
    code = (
        "import sys, tvmkern as tk\n"
        "assert 'metal' not in [device.kind for device in tk.devices()]\n"
        "assert not {'tvm', 'tvm_ffi'} & {*sys.modules}\n"
        "tk.asarray([1], 'metal')"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "DeviceError: metal is not available: it needs macOS" in done.stderr


@pytest.mark.parametrize(
    ("release", "machine", "cure"),
    [
        ("14.6", "arm64", "update to macOS 15"),
        ("15.1", "x86_64", "use an arm64 Python"),
        ("26.0", "arm64", "libtvm_runtime.dylib.*install apache-tvm=="),
    ],
)
def test_a_mac_that_cannot_run_it(monkeypatch, release, machine, cure):
    pretend_mac(monkeypatch, Driver, release, machine)
    with pytest.raises(tk.DeviceError, match=cure):
        metal.discover()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["-O1", "-ffast-math"], "self-check failed: a compensated sum"),
        (["-Dprecise=0"], "self-check cannot run: Metal failed: .*error"),
    ],
    ids=["the pragma is ignored", "the source is refused"],
)
def test_a_mac_that_fails_the_self_check_is_not_offered(monkeypatch, tmp_path, options, reason):
    pretend_mac(monkeypatch, lambda: StandinDriver(tmp_path, options))
    monkeypatch.setattr(
        devices, "_found", {k: v for k, v in devices._found.items() if k != "metal"}
    )
    with pytest.raises(tk.DeviceError, match=reason):
        tk.asarray([1], "metal")
    assert "metal" not in [device.kind for device in tk.devices()]
