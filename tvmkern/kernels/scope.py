"""What is being traced: a kernel's call, and the steps of the loops inside it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..language import dtypes, functions, places
from ..language.graph import Node, Value, nodes_of
from ..language.tracer import Tracer
from .errors import Location, caller


@dataclass(frozen=True, eq=False)
class Scope:
    """A call, or a step. What is traced in it has no meaning outside."""

    first: Tracer
    """The call's first array."""
    axis: int
    """The one that the lines lie along, counted from the front."""
    home: str
    """The package of the kernel's function."""
    origins: dict[Node, Location] = field(default_factory=dict)
    """Where the user has written each node that may fail when the kernel runs."""
    seen: set[Value] = field(default_factory=set)
    parent: Scope | None = None

    @property
    def ndim(self) -> int:
        return self.first.ndim

    def note(self, x: Tracer) -> None:
        """Of a result that the user's function has just asked for."""
        for node in nodes_of([x.value], self.seen):
            self.seen.update(node.outputs)
            if node.is_checked and node.can_fail and (place := caller(self.home)):
                self.origins[node] = place

    def step(self) -> Scope:
        return replace(self, parent=self)

    def is_within(self, other: Scope) -> bool:
        return self is other or (self.parent is not None and self.parent.is_within(other))

    def is_line(self, x: Tracer) -> bool:
        return places.is_line(x.value, self.axis, self.ndim)

    def repeated(self, x: Tracer, length: int) -> Tracer:
        return places.repeated(x, self.axis, self.ndim, length)

    def table(self, host: np.ndarray[Any, Any]) -> Tracer:
        """One value, or one line, that is the same for all."""
        dtype = dtypes.name_of(host.dtype)
        if host.ndim:
            return functions.table(host, dtype, self.first, self.axis)
        return functions.uniform(host, dtype, self.ndim)


_current: ContextVar[Scope | None] = ContextVar("scope", default=None)


def is_tracing() -> bool:
    return _current.get() is not None


def current() -> Scope:
    if (scope := _current.get()) is None:
        raise escaped()
    return scope


def escaped() -> TypeError:
    return TypeError(
        "this line or value belongs to a kernel's call, or a loop's step, that has ended; "
        "return it from there, and do not keep it"
    )


@contextmanager
def entering(scope: Scope) -> Iterator[None]:
    token = _current.set(scope)
    try:
        yield
    finally:
        _current.reset(token)
