"""A stand-in for NVIDIA's driver. It has memory and the rules of capture, but runs no kernel.

Copies are queued, and are made only once something waits for them.
"""
# ruff: noqa: N802, N815

import ctypes
import os
import threading
from dataclasses import dataclass, field
from itertools import count

from tvmkern.runtime.cuda.driver import Driver

_INVALID_VALUE, _CAPTURE_UNSUPPORTED, _RELAXED = 1, 900, 2
_ATTRIBUTES = {16: 132, 75: 9, 76: 0}
_ANSWERS = {"cuDeviceGet": 0, "cuDeviceTotalMem_v2": 1 << 34, "cuCtxGetCurrent": 0}


@dataclass
class Graph:
    number: int
    words: set = field(default_factory=set)
    """All the 64-bit arguments of its launches."""
    launches: int = 0
    copies: list = field(default_factory=list)
    destructors: list = field(default_factory=list)

    def replay_copies(self):
        for copy in self.copies:
            ctypes.memmove(*copy)

    def destroy(self):
        for function, argument in self.destructors:
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(function)(argument)


class Library:
    def __init__(self):
        self.memory, self.graphs, self.spoilt, self.calls = {}, {}, False, []
        self.latest = Graph(0)
        """What was launched outside any capture."""
        self._numbers, self._mode, self._objects = count(100), 0, {}
        self._queued, self._made, self._events, self._lock = [], 0, {}, threading.RLock()

    def driver(self):
        driver = Driver.__new__(Driver)
        driver.library, driver._process, driver.version = self, os.getpid(), (99, 0)
        return driver

    def begin_capture(self, stream):
        self.graphs[stream] = graph = Graph(next(self._numbers))
        return graph

    def end_capture(self, stream):
        del self.graphs[stream]
        assert not self.spoilt

    def blocks_in(self, graph):
        return {start for start in self.memory if start in graph.words}

    def __getattr__(self, name):
        def call(*arguments):
            self.calls.append(name)
            plain = [getattr(x, "_obj", getattr(x, "value", x)) or 0 for x in arguments]
            results = [x._obj for x in arguments if hasattr(x, "_obj")]
            with self._lock:
                return self._answer(name, results, plain[name in _TAKES_RESULT :]) or 0

        return call

    def _answer(self, name, results, given):
        is_unsafe = name in _UNSAFE and self.graphs and self._mode != _RELAXED
        waits_for_capture = name == "cuCtxSynchronize" or (
            name in ("cuStreamSynchronize", "cuEventRecord") and given[-1] in self.graphs
        )
        if is_unsafe or (self.graphs and waits_for_capture):
            self.spoilt = True
            return _CAPTURE_UNSUPPORTED
        if name.startswith("cuMemcpy"):
            *copy, stream = given
            (self.graphs[stream].copies if stream in self.graphs else self._queued).append(copy)
        elif handler := getattr(type(self), f"_{name}", None):
            return handler(self, results, *given)
        elif name in _TAKES_RESULT:
            results[0].value = _ANSWERS.get(name, next(self._numbers))
        return None

    def _finish(self, upto):
        for copy in self._queued[self._made : upto]:
            ctypes.memmove(*copy)
        self._made = max(self._made, upto)

    def _cuDeviceGetAttribute(self, results, attribute, _):
        results[0].value = _ATTRIBUTES[attribute]

    def _cuMemAlloc_v2(self, results, nbytes):
        block = ctypes.create_string_buffer(nbytes + 256)
        results[0].value = start = ctypes.addressof(block) + 255 & -256
        self.memory[start] = block

    _cuMemAllocHost_v2 = _cuMemAlloc_v2

    def _cuMemFree_v2(self, _, start):
        del self.memory[start]

    def _cuPointerGetAttribute(self, _, attribute, address):
        is_known = any(0 <= address - ctypes.addressof(x) < len(x) for x in self.memory.values())
        return 0 if is_known else _INVALID_VALUE

    def _cuStreamSynchronize(self, *_):
        self._finish(len(self._queued))

    _cuCtxSynchronize = _cuStreamSynchronize

    def _cuEventRecord(self, _, event, stream):
        self._events[event] = len(self._queued)

    def _cuEventSynchronize(self, _, event):
        self._finish(self._events.get(event, 0))

    def _cuThreadExchangeStreamCaptureMode(self, results, _):
        self._mode, results[0].value = results[0].value, self._mode

    def _cuStreamIsCapturing(self, results, stream, *_):
        if graph := self.graphs.get(stream):
            for result, value in zip(results, (1, graph.number, stream), strict=False):
                result.value = value

    _cuStreamGetCaptureInfo_v2 = _cuStreamIsCapturing

    def _cuUserObjectCreate(self, results, argument, function, references, flags):
        assert references == flags == 1
        results[0].value = number = next(self._numbers)
        self._objects[number] = function, argument

    def _cuGraphRetainUserObject(self, _, graph, number, *flags):
        self.graphs[graph].destructors.append(self._objects.pop(number))

    def _cuLaunchKernelEx(self, _, config, function, table, extra):
        graph = self.graphs.get(config.stream, self.latest)
        words = (ctypes.c_uint64 * len(table)).from_address(table[0])
        graph.words |= set(words)
        graph.launches += 1
        words[:] = [0] * len(words)


_UNSAFE = ("cuMemAlloc_v2", "cuMemAllocHost_v2", "cuMemFree_v2", "cuStreamSynchronize")
_TAKES_RESULT = (
    *_ANSWERS,
    *("cuDeviceGetAttribute", "cuDevicePrimaryCtxRetain", "cuPointerGetAttribute"),
    *("cuMemAlloc_v2", "cuMemAllocHost_v2", "cuEventCreate", "cuStreamCreate"),
    *("cuModuleLoadData", "cuModuleGetFunction", "cuUserObjectCreate"),
)
