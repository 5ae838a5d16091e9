"""The measuring process: it checks and times candidates, and may crash or hang on one.

Each request is a JSON line: a kernel, its origin, a workload, the default module and a candidate.
"""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.array import ArrayContext
from ..building.named import REFUSALS
from ..language import dtypes
from ..language.kernel import Kernel
from ..planning import calls
from ..planning.planner import Modules, Planner, Strides, problem_for
from ..runtime import devices
from ..runtime.backend import Backend
from ..runtime.layout import Layout, View
from ..store.module import Module
from .workloads import Origin, Workload, operation_for

_SAMPLES, _MOST_SAMPLES, _SAMPLE_SECONDS, _WARM_SECONDS = 3, 12, 0.008, 0.04
_COMPARED_BYTES, _STRETCHES = 1 << 24, 4
_ANOTHER_REGIME = {"problem": "another regime"}

Launch = tuple[Sequence[View], Strides, Mapping[str, float]]


class _Capture(Modules):
    """Keeps the operands and scalars of a kernel's last launch in a plan, and loads nothing."""

    launched: Launch | None = None

    def __init__(self, backend: Backend, kernel: Kernel) -> None:
        super().__init__(backend)
        self._kernel = kernel

    def launches(
        self, kernel: Kernel, operands: Sequence[View], strides: Strides, given: Mapping[str, float]
    ) -> Any:
        if kernel == self._kernel:
            self.launched = operands, strides, given


def _captured(backend: Backend, kernel: Kernel, origin: Origin, load: Workload) -> Launch | None:
    """None if the function refuses lines of that length, or launches other kernels for them."""
    capture = _Capture(backend, kernel)
    planner = Planner(capture)
    with suppress(*REFUSALS):
        trace = origin.trace(load)
        inputs = [planner.empty(Layout.dense(x.shape, x.dtype)) for x in trace.inputs]
        calls.plan_outputs(planner, trace, inputs)
    return capture.launched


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


def _skew(context: ArrayContext, dtype: str) -> int:
    """In elements. A large NumPy array starts 16 bytes into a cache line, so that vectors straddle
    two. Parameters that win on aligned memory can take nearly twice as long there."""
    return 16 // dtypes.ITEMSIZE[dtype] * (context.backend.kind == "cpu")


def _output(context: ArrayContext, planned: View) -> View:
    layout, skew = planned.layout.compact(), _skew(context, planned.dtype)
    return context.empty(Layout.dense((layout.size + skew,), layout.dtype)).seen_as(layout, skew)


def _input(context: ArrayContext, planned: View, number: int) -> View:
    """A table's own values, or else random ones that differ from those of the other inputs."""
    memory, offset = planned.owner, planned.address - planned.owner.address
    if memory.data is not None:
        whole = context.upload(memory.data)
    else:
        size, shift = memory.layout.size, 64 * number + _skew(context, planned.dtype)
        rounded = 1 << (size + shift - 1).bit_length()
        whole = _random(context, planned.dtype, rounded).seen_as(memory.layout, shift)
    return View(context.backend, whole.address + offset, planned.layout, whole.owner)


@lru_cache(maxsize=64)
def _module(path: str) -> Module:
    return Module.decode(Path(path).read_bytes())


class _Problem:
    """One workload on the device, and what the default module makes of it."""

    def __init__(self, backend: Backend, kernel: Kernel, launch: Launch, default: Module) -> None:
        self._context = context = _context(backend)
        self._may_cancel = kernel.family == "line"
        planned, self._strides, self._symbols = launch
        inputs = len(planned) - len(default.header["outputs"])
        self._outputs = [_output(context, view) for view in planned[inputs:]]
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
            return _ANOTHER_REGIME
        pairs = zip(self._results(call), self._expected, strict=True)
        if not all(_agree(*pair, self._may_cancel) for pair in pairs):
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


def _agree(found: np.ndarray[Any, Any], expected: np.ndarray[Any, Any], may_cancel: bool) -> bool:
    """Float sums may differ by their order of addition. The data is never negative, but where a
    kernel goes on to subtract, the error goes by the size of all results, and of the data."""
    if np.array_equal(found, expected):
        return True
    name = dtypes.name_of(found.dtype)
    if name not in dtypes.FLOATS:
        return False
    tolerance = {"float64": 2e-13, "float32": 2e-5}.get(name, 1e-2)
    found, expected = found.astype(float), expected.astype(float)
    scale = np.max(abs(expected), where=np.isfinite(expected), initial=1) if may_cancel else 0
    return np.allclose(found, expected, tolerance, tolerance * scale, equal_nan=True)


@lru_cache(maxsize=1)
def _problem(
    device: str, kernel: Kernel, origin: Origin | None, workload: Workload, default: str
) -> _Problem | None:
    backend = devices.resolve(device)
    origin = origin or operation_for(kernel, backend.kind)
    launch = origin and _captured(backend, kernel, origin, workload)
    return _Problem(backend, kernel, launch, _module(default)) if launch else None


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        shape, axis, window = request["workload"]
        workload = Workload(tuple(shape), tuple(axis) if type(axis) is list else axis, window)
        kernel, origin = Kernel(*request["kernel"]), request["origin"]
        origin = origin and Origin(origin[0], origin[1], tuple(origin[2]))
        try:
            with redirect_stdout(sys.stderr):  # a user's code may print
                problem = _problem(request["device"], kernel, origin, workload, request["default"])
            reply = problem.measure(_module(request["candidate"])) if problem else _ANOTHER_REGIME
        except Exception as error:
            print(
                json.dumps({"problem": f"{type(error).__name__}: {error}", "fatal": True}),
                flush=True,
            )
            return
        print(json.dumps(reply), flush=True)
