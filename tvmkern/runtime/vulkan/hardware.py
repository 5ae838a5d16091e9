"""The physical devices: their real features and limits, and what those let them run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import vulkan as vk
from vulkan import ffi, lib

from ..._errors import DeviceError
from ...language import dtypes
from ...store.targets import Target
from .driver import call, chain, get, listed

_VULKAN_1_2, _VULKAN_1_3 = vk.VK_MAKE_VERSION(1, 2, 0), vk.VK_MAKE_VERSION(1, 3, 0)
_INSTALL_DRIVER = "install your GPU's Vulkan driver (Debian: mesa-vulkan-drivers)"
_ENUMERATE_PORTABILITY = 1
_REQUIRED = ("shaderInt64", "bufferDeviceAddress", "timelineSemaphore")
_FOR_ITEMSIZE: dict[int, tuple[str, ...]] = {
    1: ("shaderInt8", "storageBuffer8BitAccess"),
    2: ("shaderInt16", "storageBuffer16BitAccess"),
}
_FEATURES = (*_REQUIRED, *_FOR_ITEMSIZE[1], *_FOR_ITEMSIZE[2], "shaderFloat64")
_BEST_FIRST = (
    vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_OTHER,
    vk.VK_PHYSICAL_DEVICE_TYPE_CPU,
)
_ESTIMATED_UNITS = {vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: 48, vk.VK_PHYSICAL_DEVICE_TYPE_CPU: 2}


class Limits(NamedTuple):
    subgroup: int
    """The fewest threads that can shuffle among themselves."""
    shared_bytes: int
    threads: int


ARCHITECTURES = {"subgroup32": Limits(32, 48 * 1024, 1024), "portable": Limits(1, 32 * 1024, 256)}
"""What `schedules/vulkan.py` assumes of each, best first."""


class Hardware(NamedTuple):
    handle: Any
    name: str
    device_type: int
    features: frozenset[str]
    """Those that it has, of the ones that kernels may use."""
    limits: Limits
    units: int
    queue_family: int
    transfer_queues: tuple[tuple[int, int], ...]
    """The family and index of up to two queues that only copy, on engines of their own."""
    max_allocations: int
    max_buffer_bytes: int

    @property
    def targets(self) -> tuple[Target, ...]:
        return tuple(
            Target("vulkan", arch)
            for arch, needed in ARCHITECTURES.items()
            if all(has >= needs for has, needs in zip(self.limits, needed, strict=True))
        )

    @property
    def dtypes(self) -> tuple[str, ...]:
        needs = {name: _FOR_ITEMSIZE.get(size, ()) for name, size in dtypes.ITEMSIZE.items()}
        needs["float64"] = ("shaderFloat64",)
        return tuple(name for name in dtypes.ALL if self.features.issuperset(needs[name]))

    def open(self) -> Any:
        """A logical device with its queues, and with its features turned on."""
        structures = _feature_structures()
        for holder, name in _feature_fields(structures):
            setattr(holder, name, name in self.features)
        families = Counter([self.queue_family, *(family for family, _ in self.transfer_queues)])
        queues = [
            vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, pQueuePriorities=[1.0] * count)
            for family, count in families.items()
        ]
        # A device that has this extension may be opened only with it.
        subset = [*_extensions("Device", self.handle) & {"VK_KHR_portability_subset"}]
        info = vk.VkDeviceCreateInfo(
            pQueueCreateInfos=queues, ppEnabledExtensionNames=subset or None
        )
        return get("VkDevice", "vkCreateDevice", self.handle, chain(info, *structures), None)


def usable_hardware() -> list[Hardware]:
    """Best first. If there is none, a `DeviceError` says what each device lacks."""
    application = vk.VkApplicationInfo(pEngineName="tvmkern", apiVersion=_VULKAN_1_3)
    try:
        # The loader hides a driver that is layered on another interface, as MoltenVK is on Metal,
        # unless it is asked for those too.
        asked = [*_extensions("Instance") & {"VK_KHR_portability_enumeration"}]
        info = vk.VkInstanceCreateInfo(
            flags=_ENUMERATE_PORTABILITY * len(asked),
            pApplicationInfo=application,
            ppEnabledExtensionNames=asked or None,
        )
        instance = get("VkInstance", "vkCreateInstance", info, None)
        handles = listed("VkPhysicalDevice", "vkEnumeratePhysicalDevices", instance)
    except (DeviceError, MemoryError) as error:
        raise DeviceError(f"no driver answers ({error}); {_INSTALL_DRIVER}") from None
    found, problems = [], []
    for handle in handles:
        try:
            found.append(_describe(handle))
        except DeviceError as error:
            problems.append(f"{error}; update its driver, or use another device")
    if not found:
        call("vkDestroyInstance", instance, None)
        raise DeviceError("; ".join(problems) or f"no driver sees a device; {_INSTALL_DRIVER}")
    return sorted(found, key=lambda hardware: _BEST_FIRST.index(hardware.device_type))


def _describe(handle: Any) -> Hardware:
    basic = get("VkPhysicalDeviceProperties", "vkGetPhysicalDeviceProperties", handle)
    name, limits = ffi.string(basic.deviceName).decode(errors="replace"), basic.limits
    if basic.apiVersion < _VULKAN_1_2:
        raise DeviceError(f"{name} lacks Vulkan 1.2")
    floats = _properties(handle, vk.VkPhysicalDeviceFloatControlsProperties())
    features = read_features(handle)
    if not floats.shaderSignedZeroInfNanPreserveFloat64:
        features -= {"shaderFloat64"}
    missing = [feature for feature in _REQUIRED if feature not in features]
    if not floats.shaderSignedZeroInfNanPreserveFloat32:
        missing.append("shaderSignedZeroInfNanPreserveFloat32")
    if missing:
        raise DeviceError(f"{name} lacks {', '.join(missing)}")
    extensions = _extensions("Device", handle)
    threads = min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0])
    if basic.apiVersion >= _VULKAN_1_3:
        largest = _properties(handle, vk.VkPhysicalDeviceMaintenance4Properties()).maxBufferSize
    else:
        older = _properties(handle, vk.VkPhysicalDeviceMaintenance3Properties())
        largest = older.maxMemoryAllocationSize
    families = listed("VkQueueFamilyProperties", "vkGetPhysicalDeviceQueueFamilyProperties", handle)
    hardware = Hardware(
        handle,
        name,
        basic.deviceType,
        features,
        Limits(_subgroup(handle, extensions), limits.maxComputeSharedMemorySize, threads),
        _units(handle, extensions) or _ESTIMATED_UNITS.get(basic.deviceType, 8),
        _queue_family(families, name),
        transfer_queues(families),
        limits.maxMemoryAllocationCount,
        largest,
    )
    if not hardware.targets:
        least = ARCHITECTURES["portable"]
        raise DeviceError(
            f"{name} lacks workgroups of {least.threads} threads "
            f"with {least.shared_bytes} bytes of shared memory"
        )
    return hardware


def _extensions(scope: str, *handle: Any) -> set[str]:
    found = listed("VkExtensionProperties", f"vkEnumerate{scope}ExtensionProperties", *handle, None)
    return {ffi.string(each.extensionName).decode() for each in found}


def _properties(handle: Any, structure: Any) -> Any:
    query = chain(vk.VkPhysicalDeviceProperties2(), structure)
    call("vkGetPhysicalDeviceProperties2", handle, query)
    return structure


def _feature_structures() -> list[Any]:
    return [
        vk.VkPhysicalDeviceFeatures2(),
        vk.VkPhysicalDeviceVulkan11Features(),
        vk.VkPhysicalDeviceVulkan12Features(),
    ]


def _feature_fields(structures: list[Any]) -> Iterator[tuple[Any, str]]:
    """Each feature's name, with the structure that has it as a field."""
    for holder in (structures[0].features, *structures[1:]):
        yield from ((holder, name) for name in _FEATURES if hasattr(holder, name))


def read_features(handle: Any) -> frozenset[str]:
    structures = _feature_structures()
    call("vkGetPhysicalDeviceFeatures2", handle, chain(*structures))
    return frozenset(name for holder, name in _feature_fields(structures) if getattr(holder, name))


def _subgroup(handle: Any, extensions: set[str]) -> int:
    subgroups = _properties(handle, vk.VkPhysicalDeviceSubgroupProperties())
    if not subgroups.supportedOperations & vk.VK_SUBGROUP_FEATURE_SHUFFLE_BIT:
        return 1
    if "VK_EXT_subgroup_size_control" in extensions:
        sizes = _properties(handle, vk.VkPhysicalDeviceSubgroupSizeControlProperties())
        return int(sizes.minSubgroupSize)
    return int(subgroups.subgroupSize)


def _units(handle: Any, extensions: set[str]) -> int | None:
    """The number of multiprocessors, where a vendor's extension tells it."""
    if "VK_NV_shader_sm_builtins" in extensions:
        nvidia = _properties(handle, vk.VkPhysicalDeviceShaderSMBuiltinsPropertiesNV())
        return int(nvidia.shaderSMCount)
    if "VK_AMD_shader_core_properties2" in extensions:
        amd = _properties(handle, vk.VkPhysicalDeviceShaderCoreProperties2AMD())
        return int(amd.activeComputeUnitCount)
    return None


def transfer_queues(families: Any) -> tuple[tuple[int, int], ...]:
    harmless = vk.VK_QUEUE_SPARSE_BINDING_BIT | lib.VK_QUEUE_PROTECTED_BIT
    for index, family in enumerate(families):
        if family.queueFlags & ~harmless == vk.VK_QUEUE_TRANSFER_BIT:
            return tuple((index, queue) for queue in range(min(family.queueCount, 2)))
    return ()


def _queue_family(families: Any, name: str) -> int:
    for index, family in enumerate(families):
        if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT:
            return index
    raise DeviceError(f"{name} lacks a compute queue")
