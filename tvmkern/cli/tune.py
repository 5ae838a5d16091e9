"""Search schedule parameters, and record the winners in a tuning log."""

from __future__ import annotations

import argparse
import math
import time
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

from .._errors import DeviceError
from ..building import named
from ..language import dtypes
from ..language.arguments import one_axis
from ..language.kernel import Kernel
from ..runtime import devices
from ..runtime.backend import Backend
from ..runtime.cpu.hardware import thread_count
from ..store import logs
from ..store.builder import build_all
from ..store.files import private_folder
from ..store.targets import Target
from ..tuning import candidates, kit, workloads
from ..tuning.meter import Meter
from ..tuning.search import Candidate, Outcome, search
from ..tuning.workloads import Origin, Workload
from . import npy


def _shape(text: str) -> tuple[int, ...]:
    return tuple(int(size) for size in text.replace("x", ",").split(","))


_shape.__name__ = "shape"  # argparse names the type in its message


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", default="auto", metavar="D")
    usual = ", ".join(candidates.DEFAULT_OPS)
    add("--op", action="append", default=[], help=f"or module:function; by default {usual}")
    add(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an argument of a module:function; a literal or a .npy file",
    )
    add("--dtype", action="append", default=[], metavar="T", help="by default float32 and uint8")
    add(
        "--shape",
        action="extend",
        nargs="+",
        type=_shape,
        default=[],
        metavar="N,M",
        help="by default, large ones of every regime",
    )
    add("--axis", type=int, default=-1, metavar="A", help="for --shape")
    add("--window", type=int, metavar="N", help="for --shape; by default a kernel's own, or 31")
    add(
        "--budget",
        type=float,
        default=math.inf,
        metavar="SECONDS",
        help="start no trial after this; the next run resumes",
    )
    add("--candidates", type=int, default=12, metavar="N", help="modules to try for each kernel")
    add("--log", type=Path, metavar="FILE", help="by default, the device's log in the cache")
    stage = parser.add_mutually_exclusive_group().add_argument
    stage("--prepare", type=Path, metavar="DIR", help="only build the candidates, into DIR")
    stage(
        "--measure",
        type=Path,
        metavar="DIR",
        help="only time the candidates in DIR; needs no compiler",
    )
    stage("--merge", type=Path, metavar="FILE", help="only add a log's records to this machine's")
    add("--target", metavar="KIND:ARCH", help="for --prepare; by default the device's")


def execute(options: argparse.Namespace) -> None:
    is_narrow = options.window is not None and options.window < 1
    if options.candidates < 1 or not options.budget > 0 or is_narrow:
        raise ValueError("--candidates, --budget and --window must be above 0")
    for shape in options.shape:
        one_axis(options.axis, len(shape))
        if min(shape) < 1:
            raise ValueError(f"--shape needs sizes of at least 1, not {shape}")
    if options.target and not options.prepare:
        raise ValueError("--target goes with --prepare; choose where to measure with --device")
    if options.log and not options.log.parent.is_dir():
        raise ValueError(f"cannot write {options.log}: its folder does not exist")
    if options.merge:
        _merge(options.merge, options.log)
    elif options.prepare:
        target = (
            Target.parse(options.target)
            if options.target
            else devices.resolve(options.device).targets[0]
        )
        kernels = _kernels(options, target)
        specs = [
            spec
            for kernel in kernels
            for spec in candidates.candidates(kernel, target, options.candidates)
        ]
        build_all(specs, thread_count())
        kit.write(options.prepare, target, specs, kernels)
        print(f"{len(specs)} candidates for {target} are in {options.prepare}")
    else:
        _tune(options, devices.resolve(options.device))


def _loads(options: argparse.Namespace) -> list[Workload]:
    return [Workload(shape, options.axis, options.window or 0) for shape in options.shape]


def _kernels(options: argparse.Namespace, target: Target) -> dict[Kernel, Origin]:
    users = [op for op in options.op if not named.operation_name(op)]
    types = [*map(dtypes.name_of, options.dtype or candidates.DEFAULT_DTYPES)]
    settings = named.settings_of(options.set, npy.load)
    length = options.shape[0][options.axis] if options.shape else named.LINE_LENGTH
    named.made_up_calls(users, types, settings, length)  # raises if they do not suit a kernel
    return candidates.kernels(options.op, types, target, options.set, _loads(options))


def _merge(source: Path, log: Path | None) -> None:
    records = list(logs.read(source))
    if not records:
        raise ValueError(f"{source} holds no usable tuning record")
    for (device, target), group in groupby(records, lambda each: (each["device"], each["target"])):
        path = log or logs.user_log(device, Target.parse(target))
        logs.record(path, list(group))
        print(f"{device} ({target}): merged into {path}")


def _tune(options: argparse.Namespace, backend: Backend) -> None:
    from tqdm import tqdm  # the other commands run without it

    deadline: float = time.monotonic() + options.budget
    if not options.measure:
        target = backend.targets[0]
        origins = _kernels(options, target)
        kernels = [kernel for kernel in origins if kernel.dtypes <= {*backend.dtypes}]

        def compiled(kernel: Kernel) -> list[Candidate]:
            specs = candidates.candidates(kernel, target, options.candidates)
            build_all(specs, thread_count())
            return [Candidate(spec.path, spec.tuned) for spec in specs]

        supply: Callable[[Kernel], list[Candidate]] = compiled
    else:
        target, prepared, origins = kit.read(options.measure)
        if target not in backend.targets:
            raise DeviceError(
                f"{options.measure} is for {target}, which {backend} cannot run; choose --device"
            )
        kernels, supply = list(prepared), prepared.__getitem__
        for origin in origins.values():  # a user's function and files must be here too
            named.function_of(origin.op)
            named.settings_of(origin.settings, npy.load)

    log = options.log or logs.user_log(backend.name, target)
    journal = private_folder("tuning_progress") / logs.file_name(backend.name, target)
    meter = Meter(str(backend), journal, origins)
    outcomes: list[Outcome] = []
    try:
        for index, kernel in enumerate(kernels, 1):
            if time.monotonic() > deadline:
                break
            kind = "cpu" if backend.is_software else backend.kind
            loads, tried = _loads(options) or workloads.defaults(kernel, kind), supply(kernel)
            with tqdm(
                total=len(loads) * len(tried),
                desc=f"{kernel} ({index}/{len(kernels)})",
                unit="trial",
                leave=False,
                disable=None,
            ) as bar:

                def tick(bar: tqdm = bar) -> bool:
                    bar.update()
                    return time.monotonic() <= deadline

                found = list(search(meter, kernel, tried, loads, tick))
            outcomes += found
            if winners := [_record(backend, target, each) for each in found if each.parameters]:
                logs.record(log, winners)
    finally:
        meter.close()
        _print(outcomes)
    if time.monotonic() > deadline:
        print("The budget is spent; run the same command again to go on.")
    else:
        meter.finish()
    print(f"{sum(bool(each.parameters) for each in outcomes)} regime(s) improved; the log is {log}")


def _record(backend: Backend, target: Target, outcome: Outcome) -> logs.Record:
    return {
        "format": logs.FORMAT,
        "device": backend.name,
        "target": str(target.hardware),
        "kernel": str(outcome.kernel),
        "regime": outcome.regime,
        "parameters": outcome.parameters,
        "seconds": float(f"{outcome.seconds:.4g}"),
        "default_seconds": float(f"{outcome.default_seconds:.4g}"),
        "workloads": outcome.workloads,
    }


def _print(outcomes: Sequence[Outcome]) -> None:
    width = max((len(str(each.kernel)) for each in outcomes), default=30) + 2
    print(f"{'kernel':{width}}{'regime':14}{'before':>11}{'after':>11}{'gain':>7}  parameters")
    for kernel, regime, _, parameters, after, before, rejected in outcomes:
        chosen = " ".join(f"{name}={value}" for name, value in parameters.items()) or "defaults"
        print(
            f"{kernel!s:{width}}{regime:14}{before * 1e3:8.3f} ms{after * 1e3:8.3f} ms"
            f"{before / after:6.2f}x  {chosen}"
        )
        for reason in rejected:
            print(f"  rejected {reason}")
