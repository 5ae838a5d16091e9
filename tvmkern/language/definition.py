"""A function written in the language, and the graph that a call of it gives."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Annotated, Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from .arguments import shares_memory
from .graph import Node, Shape, Value, nodes_of
from .tracer import Tracer

Operand: TypeAlias = Annotated[Any, "array"]
"""Marks a parameter that takes an array. The function's body sees a `Tracer`."""

LineOperand: TypeAlias = Annotated[Any, "line"]
"""Marks one that takes None, or a line along the call's axis: one for all, or one for each."""

Coefficients: TypeAlias = Annotated[Any, "coefficients"]
"""As `LineOperand`, but the body sees a list or a NumPy array as it is, so that it can prepare
the numbers in float64 whatever the device."""

Matching: TypeAlias = Annotated[Any, "matching"]
"""Marks one that may take an array whose elements go with the input's, such as a mask. The body
sees a `Tracer`; or None or True, which stand for no array."""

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
    axis: int | None = None
    """For a user's kernel, the axis that its lines lie along, counted from the end."""
    citations: Mapping[Node, Callable[[str], str]] = {}
    """For a node whose check may fail, what adds the user's own line to the message."""

    @property
    def warnings(self) -> list[str]:
        return [node.warning for node in nodes_of(self.outputs) if node.warning]


def _is_operand(line: Any, mark: Any) -> bool:
    if mark is LineOperand:
        return line is not None
    return shares_memory(line) and not isinstance(line, np.ndarray)


BY_HANDLE: WeakValueDictionary[str, Definition] = WeakValueDictionary()


class Definition:
    """The function returns a tracer, a tuple of them, or an `Assembled`."""

    is_kernel = False
    """Whether it is a user's function of one line."""
    lines: Mapping[str, Any] = {}
    """The parameters that may take further lines, each with its mark."""
    matching: Sequence[str] = ()
    """The parameters that are marked `Matching`."""

    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        self.function = function
        self.name = name or function.__name__
        """That of the public operation for which its modules are built."""
        self._register()
        annotations = function.__annotations__.items()
        self.operands = [each for each, kind in annotations if kind in (Operand, "Operand")]
        """They come first."""
        marks = {"LineOperand": LineOperand, "Coefficients": Coefficients}
        marked = {each: marks.get(kind, kind) for each, kind in annotations if each != "return"}
        self.lines = {each: kind for each, kind in marked.items() if kind in marks.values()}
        self.matching = [each for each, kind in marked.items() if kind in (Matching, "Matching")]

    def _register(self) -> None:
        self.handle = f"{self.name}.{os.urandom(16).hex()}"
        """Names it in this process alone, since a user's function may be another in the next."""
        BY_HANDLE[self.handle] = self

    @property
    def optional_arrays(self) -> list[str]:
        """The parameters besides its operands that may take an array."""
        return [*self.lines, *self.matching]

    def name_for_building(self, arrays: Container[str]) -> str | None:
        """How `tk.build` is told of a call with those arrays; None if `tvmkern build` serves it."""
        if self.is_kernel:
            return self.name
        return f"tk.{self.name}" if any(name in arrays for name in self.matching) else None

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.signature.parameters)

    def reads(self, name: str, array: Any) -> bool:
        """Whether an array that is given for a parameter is an operand, and not mere numbers."""
        if name in self.lines:
            return _is_operand(array, self.lines[name])
        return name in self.operands or name in self.matching

    def bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """A call's arrays and its other arguments, by name. An int beside an array is no array."""
        try:
            options = self.signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self.function.__name__}() {error}") from None
        names = [name for name in self.operands if type(options[name]) is not int]
        lines = [name for name, mark in self.lines.items() if _is_operand(options.get(name), mark)]
        given = [name for name in self.matching if options.get(name) is not None]
        further = lines + [name for name in given if options[name] is not True]
        return {name: options.pop(name) for name in (names or self.operands[:1]) + further}, options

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


class _Unassembled(Definition):
    """It takes a call's arrays and options as two mappings, and gives the outputs as they are."""

    def __init__(self, whole: Definition) -> None:
        self._whole, self.name, self.is_kernel = whole, whole.name, whole.is_kernel
        self.lines, self.matching = whole.lines, whole.matching

    def bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        return dict(*args), dict(kwargs)

    def trace(self, arrays: Mapping[str, ArrayType], options: Mapping[str, Any]) -> Trace:
        trace = self._whole.trace(arrays, options)
        return trace if trace.assemble is alone else trace._replace(assemble=together)


@lru_cache(maxsize=256)
def unassembled(definition: Definition) -> Definition:
    """One object for each, since plans are cached by it."""
    return _Unassembled(definition)
