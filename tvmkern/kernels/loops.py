"""`tk.recur` and `tk.iterate`: traced inside a kernel, and Python's loops on NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..language import arguments, loops
from ..language.tracer import Tracer
from .errors import unsupported
from .host import has_traced, plain
from .line import Line, broadcast, common_length, lifted
from .scope import current, entering, escaped, is_tracing
from .states import Kind, Structure, kind_of, settled

Advance = Callable[[Sequence[Any]], Sequence[Any]]
"""A step from a flat list of states to the next."""


def recur(step: Callable[..., Any], start: Any, *lines: Any, reverse: bool = False) -> Any:
    """The line of states that `state = step(state, *elements)` passes through, from `start`.

    The elements come from `lines`, one from each. A state is a value, or a tuple of them, which
    gives a tuple of lines. With `reverse` the steps go from the last element to the first.

    >>> @tk.kernel
    ... def smooth(y, a):
    ...     return tk.recur(lambda s, v: s + a * (v - s), y[0], y)
    >>> smooth([[0.0, 8.0, 8.0], [4.0, 4.0, 0.0]], 0.5).tolist()
    [[0.0, 4.0, 6.0], [4.0, 4.0, 2.0]]
    """
    if not lines:
        raise TypeError("tk.recur needs a line to step along: tk.recur(step, start, y)")
    structure, order = Structure(start, "tk.recur"), slice(None, None, -1 if reverse else 1)
    is_traced = _is_traced(start, *lines)
    inputs = [lifted(x) if is_traced else _on_host(x) for x in lines]
    if any(x.ndim != 1 for x in inputs):
        raise TypeError("tk.recur steps along lines; a step can use a value without being given it")

    def advance(states: Sequence[Any], elements: Sequence[Any]) -> Sequence[Any]:
        return _values(structure.flat(step(structure.built(states), *elements)))

    run = _traced_recur if is_traced else _plain_recur
    found = run(
        advance, _values(structure.flat(start)), [x[order] if reverse else x for x in inputs]
    )
    return structure.built([x[order].copy() if reverse else x for x in found])


def iterate(step: Callable[[Any], tuple[Any, Any]], state: Any, max_iter: int) -> Any:
    """The last state of `state, done = step(state)`, repeated until `done` or `max_iter` times.

    A state is a line, a value, or a tuple of them. Each line stops on its own.

    >>> @tk.kernel
    ... def halved(y):
    ...     return tk.iterate(lambda y: (y / 2, y.max() / 2 < 1), y, 50)
    >>> halved([[1.0, 0.5], [6.0, 2.0]]).tolist()
    [[0.5, 0.25], [0.75, 0.25]]
    """
    if has_traced(max_iter):
        raise unsupported("a computed max_iter", "count the steps in the state, and set `done`")
    if (most := arguments.integer("max_iter", plain(max_iter))) < 0:
        raise ValueError(f"max_iter must be at least 0, not {most}")
    structure = Structure(state, "tk.iterate")

    def advance(states: Sequence[Any]) -> tuple[Sequence[Any], Any]:
        result = step(structure.built(states))
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError("a step of tk.iterate must return a pair: (state, done)")
        if result[1] is None or np.size(result[1]) != 1 or np.ndim(result[1]) > 1:
            raise TypeError("`done` must be one value; reduce a line with np.all or np.any")
        return structure.flat(result[0]), result[1]

    run = _traced_iterate if _is_traced(state) else _plain_iterate
    return structure.built(run(advance, structure.flat(state), most))


def _is_traced(*operands: Any) -> bool:
    if has_traced(operands) and not is_tracing():
        raise escaped()
    return is_tracing()


def _values(states: Sequence[Any]) -> Sequence[Any]:
    if any(kind_of(x).length is not None for x in states):
        raise unsupported("a line as a state of tk.recur", "use a tuple of values, or tk.iterate")
    return states


# On NumPy arrays


def _on_host(x: Any) -> Any:
    if np.ndim(x) > 1:
        raise TypeError("tk.recur works on one line; call it inside a function with @tk.kernel")
    return np.asarray(x)


def _plain_kinds(
    advance: Advance, before: Sequence[Any], after: Sequence[Any] | None
) -> list[Kind]:
    """Those of a traced loop, from the states around the last step. A loop that has ended before
    its dtypes settled takes more steps, only to learn them."""
    kinds = [kind_of(x) for x in before]
    if after is not None and kinds == [kind_of(x) for x in after]:
        return kinds
    with np.errstate(all="ignore"):
        return settled(advance, before if after is None else after)


def _plain_recur(advance: Callable[..., Any], states: Sequence[Any], lines: Sequence[Any]) -> Any:
    history, elements = [states], [x.dtype.type(1) for x in lines]
    for elements in zip(*np.broadcast_arrays(*lines), strict=True):  # type: ignore[assignment]
        history.append(advance(history[-1], elements))
    before, after = history[-2:] if len(history) > 1 else (states, None)
    kinds = _plain_kinds(partial(advance, elements=elements), before, after)
    return [np.array([x[k] for x in history[1:]], kind.dtype) for k, kind in enumerate(kinds)]


def _plain_iterate(advance: Callable[..., Any], states: Sequence[Any], most: int) -> list[Any]:
    def on_copies(states: Sequence[Any]) -> Any:
        return advance([x.copy() if isinstance(x, np.ndarray) else x for x in states])

    before, after = states, None
    for _ in range(most):
        before = states
        states, done = on_copies(states)
        after = states
        if done:
            break
    kinds = _plain_kinds(lambda states: on_copies(states)[0], before, after)
    return [kind.holding(x) for kind, x in zip(kinds, states, strict=True)]


# Traced


def _as_kind(kind: Kind, x: Any) -> Tracer:
    y = lifted(x, kind.dtype).astype(kind.dtype)
    if y.ndim and kind.length is None:
        raise ValueError("a state that has been a line must stay one")
    return y.tracer if kind.length is None else broadcast(y, kind.length).tracer


def _seen(kinds: Sequence[Kind], tracers: Sequence[Tracer]) -> list[Line]:
    return [
        Line(x, int(kind.length is not None), is_weak=kind.is_weak)
        for kind, x in zip(kinds, tracers, strict=True)
    ]


def _traced_kinds(advance: Advance, starts: Sequence[Any]) -> tuple[list[Kind], list[Kind]]:
    """What the step's states settle to, and the kinds that can also hold the starts."""

    def fresh(states: Sequence[Any]) -> list[Line]:
        kinds = [kind_of(x) for x in states]
        return _seen(kinds, [*map(_as_kind, kinds, states)])

    with entering(current().step()):
        kinds = settled(lambda states: advance(fresh(states)), starts)
    return kinds, [kind.widened_for(kind_of(x)) for kind, x in zip(kinds, starts, strict=True)]


def _traced_recur(advance: Callable[..., Any], starts: Sequence[Any], lines: Sequence[Line]) -> Any:
    scope, length = current(), common_length(lines)
    sources = [broadcast(x, length).tracer for x in lines]

    def with_elements(states: Sequence[Any]) -> Any:
        return advance(states, [Line(x, 0) for x in sources])

    def step(states: Sequence[Tracer]) -> list[Tracer]:
        with entering(scope.step()):
            return [*map(_as_kind, carried, with_elements(_seen(carried, states)))]

    kinds, carried = _traced_kinds(with_elements, starts)
    firsts = [*map(_as_kind, carried, starts)]
    found = loops.recur(step, firsts, scope.axis, scope.ndim, length)
    return [Line(x.astype(kind.dtype), 1) for kind, x in zip(kinds, found, strict=True)]


def _traced_iterate(advance: Callable[..., Any], starts: Sequence[Any], most: int) -> list[Line]:
    scope = current()

    def step(states: Sequence[Tracer]) -> tuple[list[Tracer], Tracer]:
        with entering(scope.step()):
            updates, done = advance(_seen(carried, states))
            value = lifted(done)[0] if np.ndim(done) else lifted(done)
            return [*map(_as_kind, carried, updates)], value.astype(bool).tracer

    kinds, carried = _traced_kinds(lambda states: advance(states)[0], starts)
    found = loops.iterate(step, [*map(_as_kind, carried, starts)], scope.axis, most)
    return _seen(kinds, [x.astype(kind.dtype) for kind, x in zip(kinds, found, strict=True)])
