"""Finding Vulkan devices, and what happens when something is missing."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tvmkern as tk
from tests.vulkan_support import backend, run
from tvmkern.runtime import devices

ASK_FOR_VULKAN = """
assert all(device.kind != "vulkan" for device in tk.devices())
assert tk.asarray([1.0], "cpu").numpy() == 1
try:
    tk.asarray([1.0], "vulkan")
except tk.DeviceError as error:
    print(error)
"""


@pytest.fixture
def hardware():
    backend()
    from tvmkern.runtime.vulkan import hardware

    return hardware


def hide(monkeypatch, hardware, *features):
    """Find the devices again, as if they lacked these features."""
    read = hardware.read_features
    monkeypatch.setattr(hardware, "read_features", lambda handle: read(handle) - {*features})
    monkeypatch.delitem(devices._found, "vulkan")


def test_missing_package():
    message = run("sys.modules['vulkan'] = None" + ASK_FOR_VULKAN)
    assert re.search(r"package vulkan is not installed; run: pip install .tvmkern\[vulkan", message)


@pytest.mark.posix
def test_missing_loader(hardware):
    no_loader = """
import _cffi_backend
class FFI(_cffi_backend.FFI):
    def dlopen(self, name):
        raise OSError(name)
_cffi_backend.FFI = FFI
"""
    assert "loader, libvulkan, was not found; install it" in run(no_loader + ASK_FOR_VULKAN)


def test_missing_driver(hardware, tmp_path):
    nothing = str(tmp_path / "none.json")
    message = run(ASK_FOR_VULKAN, VK_DRIVER_FILES=nothing, VK_ICD_FILENAMES=nothing)
    assert "install your GPU's Vulkan driver" in message


def test_missing_feature(monkeypatch, hardware):
    hide(monkeypatch, hardware, "bufferDeviceAddress")
    with pytest.raises(tk.DeviceError, match="lacks bufferDeviceAddress; update its driver"):
        tk.asarray([1.0], "vulkan")


def test_device_with_no_optional_type(monkeypatch, hardware):
    hide(monkeypatch, hardware, "shaderFloat64", "shaderInt8", "storageBuffer16BitAccess")
    x = tk.asarray(np.float32([1, 2, 6]), "vulkan")
    assert {*map(str, x.device.dtypes)} == {"int32", "int64", "uint32", "uint64", "float32"}
    assert tk.mean(x).numpy() == 3
    with pytest.raises(TypeError, match="float64"):
        tk.asarray(np.ones(3), "vulkan")
    with pytest.raises(TypeError, match="float64"):
        tk.mean(np.ones(3, np.int32), device="vulkan")


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ((32, 49152, 1024), ["subgroup32", "portable"]),
        ((64, 65536, 1024), ["subgroup32", "portable"]),
        ((16, 65536, 1024), ["portable"]),
        ((32, 32768, 1024), ["portable"]),
        ((32, 49152, 512), ["portable"]),
        ((32, 16384, 1024), []),
    ],
)
def test_limits_choose_the_targets(hardware, limits, expected):
    device = backend().hardware._replace(limits=hardware.Limits(*limits))
    assert [target.arch for target in device.targets] == expected


def test_schedules_assume_the_limits_that_are_checked(hardware):
    pytest.importorskip("tvm")
    from tvmkern.schedules.vulkan import dialect

    for arch, limits in hardware.ARCHITECTURES.items():
        assumed = dialect(arch)
        assert (assumed.warp, assumed.shared_bytes, assumed.max_threads) == limits


def test_a_portability_driver_is_listed(hardware, tmp_path):
    """MoltenVK's manifest has this key, for which the loader hides it unless it is asked."""
    manifests = [*Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")]
    if not manifests:
        pytest.skip("lavapipe is not installed")
    manifest = json.loads(manifests[0].read_text())
    manifest["file_format_version"], manifest["ICD"]["is_portability_driver"] = "1.0.1", True
    (path := tmp_path / "icd.json").write_text(json.dumps(manifest))
    script = "print(tk.asarray(np.uint8([7]), 'vulkan').numpy())"
    assert run(script, VK_DRIVER_FILES=str(path), VK_ICD_FILENAMES=str(path)) == "[7]\n"


@pytest.mark.parametrize(
    ("families", "expected"),
    [
        ([(0b1111, 16), (0b1100, 2), (0b1110, 8), (0b101100, 7)], ((1, 0), (1, 1))),
        ([(0b111, 1), (0b100100, 1), (0b100, 1)], ((2, 0),)),
        ([(0b111, 1), (0b110, 4)], ()),
    ],
)
def test_only_queues_that_just_copy_are_taken_for_transfers(hardware, families, expected):
    described = [SimpleNamespace(queueFlags=flags, queueCount=count) for flags, count in families]
    assert hardware.transfer_queues(described) == expected


def test_transfer_queues_are_opened_and_share_the_buffers(hardware, monkeypatch):
    from tvmkern.runtime.vulkan import driver, memory

    def asked(ctype, name, handle, info, *_):
        if name == "vkCreateDevice":
            queues = info.pQueueCreateInfos[0 : info.queueCreateInfoCount]
            raise LookupError([(each.queueFamilyIndex, each.queueCount) for each in queues])
        families = info.pQueueFamilyIndices[0 : info.queueFamilyIndexCount]
        raise LookupError(info.sharingMode, sorted(families))

    card = backend().hardware._replace(queue_family=0, transfer_queues=((1, 0), (1, 1)))
    buffers = memory.Memory(None, card)
    for module in (hardware, driver):
        monkeypatch.setattr(module, "get", asked)
    with pytest.raises(LookupError, match=re.escape("[(0, 1), (1, 2)]")):
        card.open()
    with pytest.raises(LookupError, match=re.escape("(1, [0, 1])")):
        buffers.buffer(64, memory.DEVICE_LOCAL)
