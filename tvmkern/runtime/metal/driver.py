"""TVM's Metal runtime, reached through tvm_ffi without importing TVM's compiler."""

from __future__ import annotations

import ctypes
import importlib.util
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._errors import DeviceError
from ...store.cache import TVM_VERSION
from ..layout import address_of

_EXISTS, _TOTAL_MEMORY = 0, 14
_COPY_BYTES = 1 << 26
"""Each thread keeps a staging buffer as large as its largest copy."""
_BATCH = 256
"""Launches wait in one command buffer until something synchronises, so this many at most."""


class Buffer(NamedTuple):
    tensor: Any
    handle: ctypes.c_void_p


class Driver:
    """The Mac's one GPU. TVM's command stream has no lock, so every call here takes `lock`."""

    device_type = "metal"
    libraries: tuple[str, ...] = ("libtvm_runtime.dylib", "libtvm_runtime_metal.dylib")

    def __init__(self) -> None:
        try:
            import tvm_ffi  # first: TVM's libraries link against its library

            package = importlib.util.find_spec("tvm")
            if package is None or package.origin is None:
                raise ImportError("No module named 'tvm'")
            for name in self.libraries:
                ctypes.CDLL(str(Path(package.origin).with_name("lib") / name), ctypes.RTLD_GLOBAL)
        except (ImportError, OSError) as error:
            raise DeviceError(
                f"TVM's Metal runtime cannot be loaded ({error}); install apache-tvm=={TVM_VERSION}"
            ) from None
        self._ffi, self.lock, self._queued = tvm_ffi, threading.RLock(), 0
        self._unconfirmed: set[int] = set()
        self.lost: set[int] = set()
        """The numbers of the buffers that a failed launch was to write."""
        self._device, self._byte = tvm_ffi.device(self.device_type, 0), tvm_ffi.dtype("uint8")
        if not self._attribute(_EXISTS):
            raise DeviceError("macOS offers this process no GPU; run it outside any sandbox or VM")
        self.memory = self._attribute(_TOTAL_MEMORY)

    @contextmanager
    def _calling(self) -> Iterator[None]:
        with self.lock:
            try:
                yield
            except RuntimeError as error:
                lines = str(error).strip().splitlines() or ["no message"]
                cause = next((line for line in lines if "error:" in line), lines[0])
                if "GPUError" in str(error):
                    self._start_afresh()
                raise DeviceError(f"Metal failed: {cause.strip()}") from None

    def _start_afresh(self) -> None:
        """Once the GPU has failed, TVM's stream drops every launch and fails every copy for good.

        So it is replaced. Whatever the launches since the last success were to write is lost.
        """
        with suppress(RuntimeError):  # the old stream's handlers must have run before it goes
            self._ffi.get_global_func("runtime.Device_StreamSync")(self._device, 0)
        self._ffi.get_global_func(f"{self.device_type}.ResetGlobalState")()
        self.lost |= self._unconfirmed
        self._queued, self._unconfirmed = 0, set()

    def _call(self, name: str, *arguments: Any) -> Any:
        with self._calling():
            return self._ffi.get_global_func(name)(*arguments)

    def _attribute(self, which: int) -> int:
        return int(self._call("runtime.GetDeviceAttr", self._device.dlpack_device_type(), 0, which))

    def allocate(self, nbytes: int) -> Buffer:
        """It is freed when dropped, which must happen under `lock`."""
        try:
            shape = self._ffi.Shape([nbytes])
            tensor = self._call(
                "runtime.TVMTensorAllocWithScope", shape, self._byte, self._device, None
            )
        except DeviceError:
            raise MemoryError(f"Metal cannot allocate {nbytes} bytes") from None
        return Buffer(tensor, ctypes.c_void_p(tensor.data_ptr()))

    def copy(self, buffer: Buffer, offset: int, host: np.ndarray[Any, Any], *, up: bool) -> None:
        """To or from a flat array of bytes, after all queued work.

        On macOS a copy must be of whole 4-byte words, so loose bytes go in the word around them.
        """
        head = min(-offset % 4, host.size)
        tail = host.size - (host.size - head) % 4
        with self.lock:
            self._copy_words(buffer, offset + head, host[head:tail], up)
            for place, loose in ((offset, host[:head]), (offset + tail, host[tail:])):
                if not loose.size:
                    continue
                word, skew = np.empty(4, np.uint8), place % 4
                self._copy_words(buffer, place - skew, word, up=False)
                if up:
                    word[skew : skew + loose.size] = loose
                    self._copy_words(buffer, place - skew, word, up=True)
                else:
                    loose[:] = word[skew : skew + loose.size]
            self._unconfirmed.clear()  # a copy waits for the queue, and reports its failure

    def _copy_words(
        self, buffer: Buffer, offset: int, host: np.ndarray[Any, Any], up: bool
    ) -> None:
        name = "runtime.TVMTensorCopyFromBytes" if up else "runtime.TVMTensorCopyToBytes"
        for start in range(0, host.nbytes, _COPY_BYTES):
            size = min(host.nbytes - start, _COPY_BYTES)
            shape, place = self._ffi.Shape([size]), offset + start
            view = self._call(
                "runtime.TVMTensorCreateView", buffer.tensor, shape, self._byte, place
            )
            self._call(name, view, ctypes.c_void_p(address_of(host) + start), size)

    def load(self, code: bytes) -> Any:
        return self._call(f"ffi.Module.load_from_bytes.{self.device_type}", code)

    def function(self, module: Any, entry: str) -> Callable[..., None]:
        """Apple's compiler runs here."""
        with self._calling():
            return module.get_function(entry)  # type: ignore[no-any-return]

    def launch(
        self,
        function: Callable[..., None],
        buffers: Sequence[Buffer],
        integers: Sequence[int],
        written: Sequence[int],
    ) -> None:
        """The last two integers are the number of threadgroups and their size."""
        with self._calling():
            self._unconfirmed.update(written)
            function(*(buffer.handle for buffer in buffers), *integers)
            self._queued += 1
            if self._queued == _BATCH:
                self.synchronize()

    def synchronize(self) -> None:
        with self.lock:
            self._queued = 0
            self._call("runtime.Device_StreamSync", self._device, 0)
            self._unconfirmed.clear()
