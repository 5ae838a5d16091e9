"""What makes a definition a public operation."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial, wraps
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar, cast

from .. import dispatch, interop, plan_cache
from ..interop import pieces
from ..language.definition import Coefficients, Definition, LineOperand, Matching, Operand
from ..language.tracer import Tracer
from ..runtime.devices import Device

__all__ = [
    "OPERATIONS",
    "Axes",
    "Coefficients",
    "Dims",
    "LineOperand",
    "Matching",
    "Operand",
    "Out",
    "Where",
    "definition_of",
    "operation",
]


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


Out: TypeAlias = "SupportsDLPack | None"
Axes: TypeAlias = int | tuple[int, ...] | None
Where: TypeAlias = Device | str | None
Dims: TypeAlias = Hashable | Sequence[Hashable] | None

P = ParamSpec("P")
R = TypeVar("R")

OPERATIONS: dict[str, Callable[..., Any]] = {}
"""The public ones, by name."""


def operation(function: Callable[P, R], part_of: str | None = None) -> Callable[P, R]:
    """A function of tracers as a function of any kind of array.

    It is public, unless it is `part_of` one that is.
    """
    definition = Definition(function, part_of)

    def route(args: Sequence[Any], kwargs: Mapping[str, Any], key: Hashable) -> Any:
        kinds = set(map(type, (*args, *kwargs.values())))
        if Tracer in kinds:
            return definition.inline(*args, **kwargs)
        for kind in kinds:  # a line or a number that a user's kernel is being traced with
            if hasattr(kind, "_run_operation"):
                return kind._run_operation(public, args, kwargs)
        if kwargs.get("dim") is not None or any(map(interop.is_container, kinds)):
            return interop.call(definition, args, kwargs)
        if job := pieces.job_for(definition, args, kwargs):
            return job.result()
        return dispatch.call(definition, args, kwargs, key)

    compiling = partial(interop.in_torch_compile, definition)
    public = wraps(function)(plan_cache.repeating(definition, route, compiling))
    public._definition = definition  # type: ignore[attr-defined]
    if part_of is None:
        OPERATIONS[function.__name__] = public
    return cast("Callable[P, R]", public)


def definition_of(function: Any) -> Definition | None:
    return getattr(function, "_definition", None)
