"""A plan: all that one call launches, as data. It serves every call whose operands lie alike.

Its steps find their operands in a list of addresses: those that the caller gives (inputs, results,
then scratch memory), followed by those of the plan's constants.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..language.kernel import Kernel
from ..store.module import Launches, Pointer, gatherer
from .backend import Backend, Program
from .context import Context, Runner
from .layout import Layout
from .streams import refuse_capture

_LOOK_EVERY = 4
"""Iterations between two looks at whether every line is done; a look stalls a GPU."""
_WITHOUT_CHECK = {
    "window": ("nan_policy='raise'", "pass nan_policy='propagate' or 'omit'"),
    "reduce": ("the check for an all-NaN slice", "use argmin or argmax, on data without NaN"),
    "take": ("the check of a computed index", "use np.take(y, index, mode='clip')"),
}
"""What each check is to the caller, and how to do without."""
LOOKING = (
    "a call whose plan depends on its data",
    "give histogram a range; bincount unsigned input, and a minlength above that dtype's largest "
    "value; and argmin or argmax an axis",
)


class RunModule(NamedTuple):
    """One module's launches."""

    kernel: Kernel
    launches: Launches
    layouts: tuple[Layout, ...]
    """Of its operands."""
    check: Any = None
    """What to report if the kernel's check fails. With None, the check is not waited for.

    For a kernel with several checks, a tuple of those.
    """
    fallback: RunModule | None = None
    """What to run then instead, on the same operands."""


class ForEachSlab(NamedTuple):
    """A plan on one piece of its operands after another."""

    body: LaunchPlan
    offsets: Sequence[Sequence[int]]
    """For each piece, how many bytes along each operand has moved."""
    workers: int = 1
    """So many of a CPU's threads take whole pieces, if the body's launches are for one thread."""
    worker_steps: Sequence[int] = ()
    """How many bytes apart their operands lie: each has scratch memory of its own."""


class Iterate(NamedTuple):
    """A plan whose first operands are states, which it updates into as many more.

    The two sets change places after each step. The last state tells which lines are done. The
    loop stops only an even number of steps early, so the set that it ends in is known beforehand.
    """

    body: LaunchPlan
    states: int
    lines: int
    max_iter: int


class CheckTotal(NamedTuple):
    """For a plan that guessed how many bins its data needs: whether its counts miss nothing."""

    counts: int
    total: int


Action = RunModule | ForEachSlab | Iterate | CheckTotal


class Step(NamedTuple):
    action: Action
    operands: tuple[Pointer, ...]


class LaunchPlan(NamedTuple):
    operands: int
    """How many inputs and results it has."""
    steps: tuple[Step, ...]
    scratch: tuple[int, ...]
    """The size in bytes of each intermediate's memory."""
    constants: tuple[np.ndarray[Any, Any], ...]

    def modules(self) -> Iterator[tuple[RunModule, int]]:
        """With how often each runs, counting one step of an iteration."""
        for action, _ in self.steps:
            if isinstance(action, RunModule):
                yield action, 1
            elif not isinstance(action, CheckTotal):
                times = len(action.offsets) if isinstance(action, ForEachSlab) else 1
                yield from ((run, times * count) for run, count in action.body.modules())

    @property
    def workers(self) -> int:
        """The most threads that take slabs side by side."""
        return max((x.workers for x, _ in self.steps if isinstance(x, ForEachSlab)), default=1)

    @property
    def constant_bytes(self) -> int:
        inner = (each.body for each, _ in self.steps if isinstance(each, ForEachSlab | Iterate))
        return sum(x.nbytes for x in self.constants) + sum(x.constant_bytes for x in inner)

    def bind(self, context: Context) -> Runner:
        """Ready it to be run many times, from any thread and on any stream of that device."""
        constants = [context.constant(data) for data in self.constants]
        fixed = [view.address for view in constants]
        steps = [(_bound(action, context), gatherer(operands)) for action, operands in self.steps]

        keep_for_replays = context.backend.keep_for_replays

        def run(addresses: list[int], stream: int) -> Any:
            if stream and constants:
                keep_for_replays(constants, stream)
            addresses += fixed
            for runner, gather in steps:
                if failed := runner([*gather(addresses)], stream):
                    return failed
            return None

        as_given = tuple(Pointer(slot, 0) for slot in range(self.operands + len(self.scratch)))
        return steps[0][0] if [step.operands for step in self.steps] == [as_given] else run


def _bound(action: Action, context: Context) -> Runner:
    if isinstance(action, RunModule):
        return _module_runner(action, context)
    if isinstance(action, ForEachSlab):
        return (_side_by_side_runner if action.workers > 1 else _slab_runner)(action, context)
    if isinstance(action, CheckTotal):
        return _total_runner(action, context.backend)
    return _iteration_runner(action, context)


@lru_cache(maxsize=1024)
def _program(backend: Backend, launches: Launches, watch: bool) -> Program:
    return backend.bind(launches, watch)


def _module_runner(run: RunModule, context: Context) -> Runner:
    watch = run.launches.checked and (run.check is not None or run.fallback is not None)
    program, check = _program(context.backend, run.launches, watch), run.check
    if not watch:
        return program
    backend, checks = context.backend, check if isinstance(check, tuple) else (check,)
    if run.fallback is not None:
        fallback = _module_runner(run.fallback, context)

        def attempt(addresses: list[int], stream: int) -> Any:
            if (stream and backend.is_capturing(stream)) or program([*addresses], stream):
                return fallback(addresses, stream)
            return None

        return attempt

    def checked(addresses: list[int], stream: int) -> Any:
        if stream:
            node = checks[0]
            advice = _WITHOUT_CHECK.get(node.op) or _WITHOUT_CHECK[node.kind]
            refuse_capture(backend, stream, *advice)
        flag = program(addresses, stream)
        return flag and (checks[flag - 1] if checks is check else check)

    return checked


def _total_runner(check: CheckTotal, backend: Backend) -> Runner:
    def run(addresses: list[int], stream: int) -> Any:
        refuse_capture(backend, stream, *LOOKING)
        counts = np.empty(check.counts, np.int64)
        backend.download(counts.view(np.uint8), addresses[0], stream)
        return None if counts.sum() == check.total else check

    return run


def _slab_runner(loop: ForEachSlab, context: Context) -> Runner:
    body = loop.body.bind(context)

    def run(addresses: list[int], stream: int) -> Any:
        for offsets in loop.offsets:
            if failed := body([*map(int.__add__, addresses, offsets)], stream):
                return failed
        return None

    return run


def _side_by_side_runner(loop: ForEachSlab, context: Context) -> Runner:
    from .cpu import threads  # importing the package loads no backend

    body = loop.body.bind(context)

    def run(addresses: list[int], stream: int) -> Any:
        failures: list[Any] = []

        def take(_: bytes, first: int, last: int, worker: int) -> None:
            own = [x + worker * step for x, step in zip(addresses, loop.worker_steps, strict=True)]
            try:
                for offsets in loop.offsets[first:last]:
                    if failures:
                        return
                    if failed := body([*map(int.__add__, own, offsets)], stream):
                        failures.append(failed)
            except BaseException as error:
                failures.insert(0, error)

        threads.share(take, b"", len(loop.offsets), loop.workers)
        if failures and isinstance(failures[0], BaseException):
            raise failures[0]
        return failures[0] if failures else None

    return run


def _iteration_runner(loop: Iterate, context: Context) -> Runner:
    body, backend, count = loop.body.bind(context), context.backend, loop.states

    def run(addresses: list[int], stream: int) -> Any:
        done, may_look = np.empty(loop.lines, np.uint8), not backend.is_capturing(stream)
        for left in reversed(range(loop.max_iter)):
            if failed := body([*addresses], stream):
                return failed
            addresses[: 2 * count] = addresses[count : 2 * count] + addresses[:count]
            if may_look and left and left % _LOOK_EVERY == 0:
                backend.download(done, addresses[count - 1], stream)
                if done.all():
                    break
        return None

    return run
