"""The measuring process: it checks and times candidates, and may crash or hang on one.

Each request is a JSON line with a kernel, a workload, the default module and a candidate.
"""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.array import ArrayContext
from ..language import dtypes
from ..language.definition import ArrayType
from ..language.kernel import Kernel
from ..operations.operation import OPERATIONS, definition_of
from ..planning import calls
from ..planning.planner import Modules, Planner, Strides, problem_for
from ..runtime import devices
from ..runtime.backend import Backend
from ..runtime.layout import Layout, View
from ..store.module import Module
from .workloads import Workload, operation_for, options_for

_SAMPLES, _MOST_SAMPLES, _SAMPLE_SECONDS, _WARM_SECONDS = 3, 12, 0.008, 0.04
_COMPARED_BYTES, _STRETCHES = 1 << 24, 4


class _Capture(Modules):
    """Keeps the operands and scalars of a kernel's last launch in a plan, and loads nothing."""

    launched: tuple[Sequence[View], Strides, Mapping[str, float]]

    def __init__(self, backend: Backend, kernel: Kernel) -> None:
        super().__init__(backend)
        self._kernel = kernel

    def launches(
        self, kernel: Kernel, operands: Sequence[View], strides: Strides, given: Mapping[str, float]
    ) -> Any:
        if kernel == self._kernel:
            self.launched = operands, strides, given


def _captured(backend: Backend, kernel: Kernel, workload: Workload) -> _Capture:
    op, capture = operation_for(kernel), _Capture(backend, kernel)
    definition, planner = definition_of(OPERATIONS[op]), Planner(capture)
    assert definition is not None
    arrays = dict.fromkeys(definition.operands, ArrayType(workload.shape, kernel.dtype))
    trace = definition.trace(arrays, options_for(op, kernel.dtype, workload))
    inputs = [planner.empty(Layout.dense(workload.shape, kernel.dtype)) for _ in arrays]
    calls.plan_outputs(planner, trace, inputs)
    return capture


@lru_cache(maxsize=2)
def _random(context: ArrayContext, dtype: str, size: int) -> View:
    """A block of prime length, repeated: a whole random array would take longer than the trials."""
    generator, block = np.random.default_rng(0), min(size, 4_000_037)
    values = (
        generator.random(block)
        if dtype in dtypes.FLOATS
        else generator.integers(0, 2 if dtype == "bool" else 128 if dtype == "int8" else 256, block)
    )
    return context.upload(np.resize(values.astype(dtypes.to_numpy(dtype)), size))


_context = lru_cache(maxsize=1)(ArrayContext)


def _input(context: ArrayContext, planned: View, number: int) -> View:
    """A table's own values, or else random ones that differ from those of the other inputs."""
    memory, offset = planned.owner, planned.address - planned.owner.address
    if memory.data is not None:
        whole = context.upload(memory.data)
    else:
        size, shift = memory.layout.size, 64 * number
        rounded = 1 << (size + shift - 1).bit_length()
        whole = _random(context, planned.dtype, rounded).seen_as(memory.layout, shift)
    return View(context.backend, whole.address + offset, planned.layout, whole.owner)


@lru_cache(maxsize=64)
def _module(path: str) -> Module:
    return Module.decode(Path(path).read_bytes())


class _Problem:
    """One workload on the device, and what the default module makes of it."""

    def __init__(
        self, backend: Backend, kernel: Kernel, workload: Workload, default: Module
    ) -> None:
        self._context = context = _context(backend)
        planned, self._strides, self._symbols = _captured(backend, kernel, workload).launched
        inputs = len(planned) - len(default.header["outputs"])
        self._outputs = [context.empty(view.layout.compact()) for view in planned[inputs:]]
        self._operands = [
            _input(context, x, i) for i, x in enumerate(planned[:inputs])
        ] + self._outputs
        self.regime, self._call = self._bind(default)
        self._expected = self._results(self._call)

    def _bind(self, module: Module) -> tuple[str | None, Any]:
        backend, addresses = self._context.backend, [view.address for view in self._operands]
        problem = problem_for(module, backend, self._operands, self._strides, self._symbols)
        launches = module.plan(problem)
        if launches is None:
            return None, lambda: None
        program = backend.bind(launches, False)
        return launches.regime, lambda: program(addresses.copy(), self._context.stream)

    def _stretches(self) -> list[View]:
        """All of a small output; of a large one, both ends and stretches in between."""
        found = []
        for view in self._outputs:
            size = view.layout.size
            length = min(size, _COMPARED_BYTES // _STRETCHES // dtypes.ITEMSIZE[view.dtype])
            starts = {(size - length) * i // (_STRETCHES - 1) for i in range(_STRETCHES)}
            found += [
                view.seen_as(Layout.dense((length,), view.dtype), start) for start in sorted(starts)
            ]
        return found

    def _results(self, call: Any) -> list[np.ndarray[Any, Any]]:
        for view in self._stretches():  # so that a kernel that writes nothing is found out
            self._context.backend.upload(
                view.address, np.full(view.layout.nbytes, 0xA5, np.uint8), self._context.stream
            )
        call()
        return [self._context.read(view) for view in self._stretches()]

    def measure(self, module: Module) -> dict[str, Any]:
        regime, call = self._bind(module)
        if regime is None or regime != self.regime:
            return {"problem": "another regime"}
        if not all(map(_agree, self._results(call), self._expected)):
            return {"problem": "wrong result"}
        return {"regime": regime, "seconds": self._settled(call)}

    def _settled(self, call: Any) -> float:
        """A GPU is slow for a while after a pause, so sampling lasts until the times level off."""
        start, times = time.perf_counter(), [self._time(call, 1)]
        while len(times) <= _MOST_SAMPLES:
            times.append(self._time(call, max(int(_SAMPLE_SECONDS / times[-1]), 1)))
            last = times[1:][-_SAMPLES:]
            warm = time.perf_counter() - start > _WARM_SECONDS
            if warm and len(last) == _SAMPLES and max(last) < 1.03 * min(last):
                break
        return statistics.median(last)

    def _time(self, call: Any, repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        self._context.backend.synchronize()
        return (time.perf_counter() - start) / repeats


def _agree(found: np.ndarray[Any, Any], expected: np.ndarray[Any, Any]) -> bool:
    """Float sums may differ by their order of addition. The data is never negative."""
    if np.array_equal(found, expected):
        return True
    name = dtypes.name_of(found.dtype)
    tolerance = {"float64": 2e-13, "float32": 2e-5}.get(name, 1e-2)
    return name in dtypes.FLOATS and np.allclose(
        found.astype(float), expected.astype(float), tolerance, 0
    )


@lru_cache(maxsize=1)
def _problem(device: str, kernel: Kernel, workload: Workload, default: str) -> _Problem:
    return _Problem(devices.resolve(device), kernel, workload, _module(default))


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        shape, axis, window = request["workload"]
        workload = Workload(tuple(shape), axis, window)
        try:
            problem = _problem(
                request["device"], Kernel(*request["kernel"]), workload, request["default"]
            )
            reply = problem.measure(_module(request["candidate"]))
        except Exception as error:
            print(
                json.dumps({"problem": f"{type(error).__name__}: {error}", "fatal": True}),
                flush=True,
            )
            return
        print(json.dumps(reply), flush=True)
