"""A function written in the language, and the graph that a call of it gives."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple, TypeAlias

from .graph import Node, Shape, Value, nodes_of
from .tracer import Tracer

Operand: TypeAlias = Annotated[Any, "array"]
"""Marks a parameter that takes an array. The function's body sees a `Tracer`."""

PLACEMENT = ("out", "device", "dim")
"""Parameters that say where a call's arrays are. The function's body has no use for them."""


def _nothing(*arrays: Tracer) -> Sequence[Tracer]:
    return ()


class Assembled(NamedTuple):
    """A result that is more than arrays: `assemble(*arrays)`, once those have been computed."""

    assemble: Callable[..., Any]
    arrays: Sequence[Tracer]
    derive: Callable[..., Sequence[Tracer]] = _nothing
    """From those arrays, all that the result can compute later. A bundle must provide for it."""


def alone(array: Any) -> Any:
    return array


def together(*arrays: Any) -> tuple[Any, ...]:
    return arrays


class ArrayType(NamedTuple):
    """All that tracing knows of an operand."""

    shape: Shape
    dtype: str
    order: Sequence[int] = ()
    """Its axes as they lie in memory, from slowest to fastest; by default C's."""


class Trace(NamedTuple):
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    assemble: Callable[..., Any]
    """Makes the call's result from an array for each output."""
    derive: Callable[..., Sequence[Tracer]] = _nothing

    @property
    def warnings(self) -> list[str]:
        return [node.warning for node in nodes_of(self.outputs) if node.warning]


class Definition:
    """The function returns a tracer, a tuple of them, or an `Assembled`."""

    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        self.function = function
        self.name = name or function.__name__
        """That of the public operation for which its modules are built."""
        annotations = function.__annotations__.items()
        self.operands = [each for each, kind in annotations if kind in (Operand, "Operand")]
        """They come first."""

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """A call's arrays and its other arguments, by name. An int beside an array is no array."""
        try:
            options = self.signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self.function.__name__}() {error}") from None
        names = [name for name in self.operands if type(options[name]) is not int]
        return {name: options.pop(name) for name in names or self.operands[:1]}, options

    def trace(self, arrays: Mapping[str, ArrayType], options: Mapping[str, Any]) -> Trace:
        """Raises whatever the function has against its arguments."""
        tracers = {
            name: Tracer(Node("input").give(shape, dtype), order)
            for name, (shape, dtype, order) in arrays.items()
        }
        result = self.function(**tracers, **options)
        if isinstance(result, Tracer):
            result = Assembled(alone, [result])
        elif not isinstance(result, Assembled):
            result = Assembled(together, result)
        inputs, outputs = (tuple(x.value for x in xs) for xs in (tracers.values(), result.arrays))
        return Trace(inputs, outputs, result.assemble, result.derive)

    def inline(self, *args: Any, **kwargs: Any) -> Any:
        """A call from another definition, whose graph it joins."""
        result = self.function(*args, **kwargs)
        return result.assemble(*result.arrays) if isinstance(result, Assembled) else result
