"""The CUDA backend, in each device's primary context, which PyTorch and CuPy share."""

from __future__ import annotations

import ctypes
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_int, c_size_t, c_uint64, c_void_p
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..._errors import DeviceError
from ...language import dtypes
from ...store.module import Launch, Launches, Module
from ...store.targets import Target
from .. import streams
from ..backend import SIDE_STREAMS, Backend, Block, Program, side_stream
from ..background import Background
from ..pool import Pool, PooledBlock
from . import copies
from .driver import UPDATE_OR_REBUILD, Driver, LaunchConfig
from .graphs import Graphs

_MULTIPROCESSORS, _MAJOR, _MINOR = 16, 75, 76
_MAX_ARGUMENTS = 128
_OLDEST = 50
_SLEEPING_UNTIMED = 1 | 2
_NON_BLOCKING, _DEVICE_ORDINAL = 1, 9
_modules = sys.modules


def discover() -> list[Backend]:
    driver = Driver()
    count = driver.get(c_int, "cuDeviceGetCount")
    if not count:
        raise DeviceError("the driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES")
    return [Cuda(driver, index) for index in range(count)]


def images(module: Module) -> Iterator[bytes]:
    """Its machine code, if it has any, then its PTX. In format 1 they are one fat binary."""
    size = module.header.get("machine_code_bytes", len(module.code))
    if size:
        yield module.code[:size]
    if size < len(module.code):
        yield zlib.decompress(module.code[size:])


class _Arguments(threading.local):
    """Each thread's argument words, and the table of pointers to them that a launch takes."""

    def __init__(self) -> None:
        words = (c_uint64 * _MAX_ARGUMENTS)()
        start = ctypes.addressof(words)
        self.parts = (words, (c_void_p * _MAX_ARGUMENTS)(*range(start, start + 8 * len(words), 8)))


class Cuda(Backend):
    kind, dtypes, overlaps_copies = "cuda", dtypes.ALL, True

    def __init__(self, driver: Driver, index: int) -> None:
        self._driver, self.index = driver, index
        self._device = driver.get(c_int, "cuDeviceGet", index)
        name = ctypes.create_string_buffer(256)
        driver.call("cuDeviceGetName", name, len(name), self._device)
        self.name = name.value.decode()
        self.units, major, minor = (
            driver.get(c_int, "cuDeviceGetAttribute", attribute, self._device)
            for attribute in (_MULTIPROCESSORS, _MAJOR, _MINOR)
        )
        if 10 * major < _OLDEST:
            raise DeviceError(
                f"{self.name} is sm_{major}{minor}, and kernels need sm_{_OLDEST} or later; "
                "hide it with CUDA_VISIBLE_DEVICES, or use another device"
            )
        # A module for an older card runs through its PTX.
        self.targets = tuple(
            Target("cuda", f"sm_{n}") for n in range(10 * major + minor, _OLDEST - 1, -1)
        )
        self.capacity = driver.get(c_size_t, "cuDeviceTotalMem_v2", self._device)
        self._pool = Pool(self._allocate, self._free, self.capacity // 8)
        self._graphs, self._copies = (
            Graphs(driver, self._current, self._pool),
            copies.Copies(driver),
        )
        self._modules: dict[Module, c_void_p] = {}
        self._flags: list[ctypes.c_uint32] = []
        self._arguments, self._background = _Arguments(), Background()

    def obstacle(self, target: Target, toolchain: str | None) -> str | None:
        """Machine code needs a driver of the compiler's major version, and PTX of its minor too."""
        if toolchain is None:
            return None
        major, minor = map(int, toolchain.split("."))
        has_machine_code = target.arch[:-1] == self.targets[0].arch[:-1]
        if self._driver.version >= (major, 0 if has_machine_code else minor):
            return None
        has = ".".join(map(str, self._driver.version))
        cure = UPDATE_OR_REBUILD if major > 12 else "update NVIDIA's driver"
        if major == self._driver.version[0]:
            cure = f"update NVIDIA's driver, or build for {self.targets[0]}"
        return f"the driver is for CUDA {has}, and cannot run code from NVRTC {toolchain}; {cure}"

    @cached_property
    def _context(self) -> int:
        return self._driver.get(c_void_p, "cuDevicePrimaryCtxRetain", self._device)

    @contextmanager
    def _current(self) -> Iterator[Driver]:
        """Make this device's context current, and put back any that the caller had."""
        driver = self._driver
        previous = driver.get(c_void_p, "cuCtxGetCurrent")
        if previous != self._context:
            driver.call("cuCtxSetCurrent", c_void_p(self._context))
        try:
            yield driver
        finally:
            # With none, device 0 stays current, as it would after any CUDA runtime call.
            if previous != self._context and (previous or self.index):
                driver.call("cuCtxSetCurrent", c_void_p(previous))

    def current_stream(self) -> int:
        """PyTorch's or CuPy's current stream, if the caller has switched to one."""
        if side := side_stream.get():
            return self._side_streams[side]
        stream: int = 0
        if "torch" in _modules and (torch := _modules["torch"]) and torch.cuda._initialized:
            stream = torch._C._cuda_getCurrentRawStream(self.index)
        if "cupy" in _modules and not stream and (cupy := _modules["cupy"]):
            stream = cupy.cuda.get_current_stream(self.index).ptr
        return stream and streams.numbered(stream)

    def card_holding(self, address: int) -> int:
        """The index of the device whose memory that is."""
        return self._driver.get(c_int, "cuPointerGetAttribute", _DEVICE_ORDINAL, c_uint64(address))

    def is_capturing(self, stream: int) -> bool:
        return self._graphs.capturing(stream) is not None

    def keep_for_replays(self, owner: object, stream: int) -> bool:
        if graph := self._graphs.capturing(stream):
            graph.held[id(owner)] = owner
        return graph is not None

    def keep_alive(self, owner: object, stream: int) -> None:
        if self.keep_for_replays(owner, stream):
            return
        with self._current() as driver:
            event = c_void_p(driver.get(c_void_p, "cuEventCreate", _SLEEPING_UNTIMED))
            driver.call("cuEventRecord", event, c_void_p(stream))
        wait = partial(self._wait_holding, event, owner)
        if self._background.start():
            self._background.submit(wait)
        else:
            wait()

    def _wait_holding(self, event: c_void_p, _owner: object) -> None:
        with self._current() as driver, driver.beside_captures():
            driver.call("cuEventSynchronize", event)
            driver.call("cuEventDestroy_v2", event)

    def allocate(self, nbytes: int, stream: int) -> PooledBlock:
        if stream and (graph := self._graphs.capturing(stream)):
            return graph.pool.take(nbytes, stream)
        return self._pool.take(nbytes, stream)

    def outside_captures(self) -> Callable[[int, int], Block]:
        return self._pool.take

    def _allocate(self, nbytes: int) -> int:
        self._graphs.forget_ended()
        with self._current() as driver, driver.beside_captures():
            return driver.get(c_uint64, "cuMemAlloc_v2", c_size_t(nbytes))

    def _free(self, address: int) -> None:
        with self._current() as driver, driver.beside_captures():
            driver.call("cuMemFree_v2", c_uint64(address))

    @cached_property
    def _side_streams(self) -> list[int]:
        """The first is for copies that are made at once, while the caller's stream is captured."""
        with self._current() as driver:
            count = 1 + SIDE_STREAMS
            return [driver.get(c_void_p, "cuStreamCreate", _NON_BLOCKING) for _ in range(count)]

    def constant(self, host: np.ndarray[Any, Any], stream: int) -> Block:
        if not self.is_capturing(stream):
            return super().constant(host, stream)
        with self._current() as driver, driver.beside_captures():
            return super().constant(host, self._side_streams[0])

    def upload(self, address: int, host: np.ndarray[Any, Any], stream: int) -> None:
        """A graph gets a copy of what the array holds now."""
        with self._current() as driver:
            if self.is_capturing(stream):
                self.keep_for_replays(kept := self.constant(host, stream), stream)
                copies.enqueue(driver, "DtoD", address, kept.address, host.nbytes, stream)
            else:
                self._copies.copy(address, host, stream, to_host=False)

    def download(self, host: np.ndarray[Any, Any], address: int, stream: int) -> None:
        streams.refuse_download(self, stream)
        with self._current():
            self._copies.copy(address, host, stream, to_host=True)

    def synchronize(self) -> None:
        with self._current() as driver:
            driver.call("cuCtxSynchronize")

    def _function(self, module: Module, entry: str) -> c_void_p:
        with self._current() as driver, driver.beside_captures():
            if module not in self._modules:
                self._modules[module] = driver.load(images(module))
            return c_void_p(
                driver.get(c_void_p, "cuModuleGetFunction", self._modules[module], entry.encode())
            )

    @cached_property
    def _unread_flag(self) -> PooledBlock:
        return self._pool.take(4, 0)

    def _take_flag(self) -> ctypes.c_uint32:
        """A word of pinned host memory, which kernels write to directly."""
        try:
            return self._flags.pop()
        except IndexError:
            with self._current() as driver:
                return ctypes.c_uint32.from_address(
                    driver.get(c_void_p, "cuMemAllocHost_v2", c_size_t(4))
                )

    def _step(self, module: Module, launch: Launch) -> tuple[Any, ...]:
        layout, gather, tail = launch.packing()
        shape = ((launch.tasks, 1, 1), (module.entries[launch.entry]["threads"], 1, 1))
        default = ctypes.byref(LaunchConfig(*shape))
        return self._function(module, launch.entry), layout.pack_into, gather, tail, shape, default

    def _launch_in_context(self, config: Any, function: c_void_p, table: Any) -> None:
        with self._current() as driver:
            driver.call("cuLaunchKernelEx", config, function, table, None)

    def bind(self, launches: Launches, watch: bool) -> Program:
        steps = [self._step(launches.module, launch) for launch in launches.launches]
        arguments, scratch_bytes = self._arguments, launches.scratch_bytes
        allocate, take = self.allocate, self._pool.take
        launch, unread_flag = self._driver.library.cuLaunchKernelEx, self._unread_flag.address

        def enqueue(addresses: list[int], stream: int, flag: int = unread_flag) -> bool:
            scratch = (
                (allocate if stream else take)(scratch_bytes, stream) if scratch_bytes else None
            )
            addresses += (scratch.address if scratch else 0, flag)
            words, table = arguments.parts
            for function, pack, gather, tail, shape, default in steps:
                pack(words, 0, *gather(addresses), tail)
                config = ctypes.byref(LaunchConfig(*shape, 0, stream)) if stream else default
                # Asking for the context first would slow every call; it is nearly always ours.
                if launch(config, function, table, None):
                    self._launch_in_context(config, function, table)
            return False

        def enqueue_and_watch(addresses: list[int], stream: int) -> int:
            flag = self._take_flag()
            flag.value = 0
            enqueue(addresses, stream, ctypes.addressof(flag))
            with self._current() as driver:
                driver.call("cuStreamSynchronize", c_void_p(stream))
            raised = flag.value
            self._flags.append(flag)
            return raised

        if watch:
            return enqueue_and_watch
        if len(steps) != 1 or scratch_bytes or launches.checked:
            return enqueue
        function, pack, gather, tail, _, default = steps[0]

        def enqueue_one(addresses: list[int], stream: int) -> bool:
            """The commonest small call."""
            if stream:
                return enqueue(addresses, stream)
            addresses.append(0)
            words, table = arguments.parts
            pack(words, 0, *gather(addresses), tail)
            if launch(default, function, table, None):
                self._launch_in_context(default, function, table)
            return False

        return enqueue_one
