"""The language's loops: along a line, and over a whole line again and again."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .graph import LITERALS, Iteration, Node, Value, nodes_of
from .places import along, is_line, repeated
from .tracer import Tracer, where

States = Sequence[Tracer]


def iterate(
    step: Callable[[States], tuple[States, Tracer]], starts: States, axis: int, max_iter: int
) -> States:
    """Repeat `states, done = step(states)` at most `max_iter` times. Each line stops on its own.

    A state is a line or a value, and a step keeps its dtype and length. `done` is a value. Neither
    that nor a start is a mere number, which must be made a `table` of the others' rank.
    """
    ndim, states = starts[0].ndim, [_state(x.value, x.order) for x in starts]
    updates, done = step(states)
    was_done = _state(done.value, done.order)
    steps = _changing([x.value for x in states], [x.value for x in (*updates, done)])
    if any(node.can_fail for node in steps):
        # A line that has stopped waits for the others. Its start is known to pass the checks.
        updates, done = step([where(was_done, *pair) for pair in zip(starts, states, strict=True)])
    if [x.dtype for x in updates] != [x.dtype for x in starts]:
        raise TypeError("a step must keep its state's dtype")
    kept = [where(was_done, *pair) for pair in zip(states, updates, strict=True)]
    loop = _loop([*states, was_done], [*kept, was_done | done], max_iter)
    node = Node("iterate", (*(x.value for x in starts), *loop.captured), (axis,), {"loop": loop})
    lengths = [x.shape[axis] if is_line(x.value, axis, ndim) else None for x in starts]
    return [
        Tracer(along(node, axis, ndim, length, x.dtype), x.order)
        for x, length in zip(starts, lengths, strict=True)
    ]


def recur(
    step: Callable[[States], States], starts: States, axis: int, ndim: int, length: int
) -> States:
    """The lines of states that `states = step(states)` passes through, from the values `starts`.

    The step sees, as lines, the states before each place. It may only map them together with
    other lines of that `length` and with values, or `take` at them. It keeps their dtypes.
    """
    lines = [repeated(x, axis, ndim, length) for x in starts]
    states = [_state(x.value, x.order) for x in lines]
    updates = [
        x if is_line(x.value, axis, ndim) else repeated(x, axis, ndim, length) for x in step(states)
    ]
    if [x.dtype for x in updates] != [x.dtype for x in starts]:
        raise TypeError("a step must keep its state's dtype")
    loop = _loop(states, updates, length)
    node = Node("recur", (*(x.value for x in starts), *loop.captured), (axis,), {"loop": loop})
    return [Tracer(along(node, axis, ndim, length, x.dtype), x.order) for x in updates]


def _state(like: Value, order: Sequence[int]) -> Tracer:
    return Tracer(Node("state").give(like.shape, like.dtype, like.varies), order)


def _changing(states: Sequence[Value], updates: Sequence[Value]) -> list[Node]:
    """The nodes that depend on the states."""
    changing = dict.fromkeys(state.node for state in states)
    for node in nodes_of(updates):
        if any(x.node in changing for x in node.inputs):
            changing[node] = None
    return [*changing]


def _loop(states: States, updates: States, steps: int) -> Iteration:
    before, after = (tuple(x.value for x in each) for each in (states, updates))
    changing = _changing(before, after)
    read = dict.fromkeys([*(x for node in changing for x in node.inputs), *after])
    captured = (x for x in read if x.node not in changing and x.node.op not in LITERALS)
    return Iteration(before, after, tuple(captured), steps)
