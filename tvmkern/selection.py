"""Choosing kernels by the operations, dtypes and example calls that users know.

Nothing lists what a function launches. It is traced on made-up arrays, in each way that may give
another graph, and `survey` tells what each graph needs.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any, NamedTuple, get_args

import numpy as np

from . import survey
from .interop import partial_results
from .language import dtypes
from .language.definition import ArrayType, Definition, LineOperand, Trace
from .language.functions import stored
from .language.kernel import Kernel
from .language.primitives import PRIMITIVES
from .language.tracer import Tracer
from .operations.operation import OPERATIONS, definition_of
from .operations.windows import Policy
from .runtime.metal import selfcheck
from .store.bundle import RETIRED, TELLTALES
from .store.targets import Target

_SHAPE = (6, 8)
_CHOICES: dict[tuple[str, str], Sequence[Mapping[str, Any]]] = {
    ("window", "int"): [{"window": 3}],
    ("window", "Sizes"): [{"window": 3}, {"window": (3, 3), "axis": (0, 1)}],
    ("window_length", "int"): [{"window_length": 5, "polyorder": 2}],
    ("mode", "SavgolMode"): [{}, {"mode": "nearest"}],
    ("weights", "Coefficients"): [{"weights": (1, 2, 1)}],
    ("sigma", "float"): [{"sigma": 1}],
    ("q", "Shares"): [
        *({"q": q} for q in (0.5, (0.5,), np.float32(0.5))),
        {"q": 0, "method": "lower"},
    ],
    ("bins", "int | ArrayLike"): [{}, {"bins": (0, 1)}],
    ("density", "bool"): [{}, {"density": True}],
    ("lam", "float"): [{"lam": 1}],
    ("poly_order", "int"): [{}, {"poly_order": 5}],
    ("nan_policy", "Policy"): [{"nan_policy": policy} for policy in get_args(Policy)],
    ("axis", "Axes"): [{}, {"axis": -1}],
    ("axis", "int | None"): [{}, {"axis": -1}],
}
"""For each kind of parameter, by its name and annotation, values that may lead to other kernels."""
_OF_SHAPE = ("window", "axis", "keepdims", "channels", "window_length", "polyorder", "x_data")
"""The options of an operation that go with its example's shape."""
_SHORT_LINE = 1 << 12
"""Any kernel on lines of this length is fused."""
_MOST_VARIED = 3
"""With up to so many other arrays, every mix of shared and matching lines is traced."""


class Example(NamedTuple):
    """A call, of whose arrays only the shapes and dtypes are known."""

    definition: Definition
    arrays: Mapping[str, ArrayType]
    options: Mapping[str, Any]

    def trace(self) -> Trace:
        """With what the result's own properties may compute later, such as a `Stats`' range."""
        trace = self.definition.trace(self.arrays, self.options)
        later = trace.derive(*(stored(Tracer(value)) for value in trace.outputs))
        return trace._replace(outputs=(*trace.outputs, *(each.value for each in later)))


class Needs(NamedTuple):
    """What a call needs, on arrays of any shape and layout."""

    name: str
    dtypes: frozenset[str]
    """Those without which a device cannot serve it."""
    kernels: frozenset[Kernel]

    def lacking(self, target: Target) -> list[str]:
        return sorted(self.dtypes - {*target.dtypes})

    def on(self, target: Target) -> list[Kernel]:
        if lacking := self.lacking(target):
            raise TypeError(f"{target} has no {lacking[0]}, which this call of {self.name} needs")
        return _completed(self.kernels, target)


# By name


def select(ops: Sequence[str], types: Sequence[str], target: Target) -> list[Kernel]:
    """The kernels that those operations need on those dtypes. An empty list stands for all.

    A `dtype=` argument is provided for if it is among the dtypes too.
    """
    inner = {*PRIMITIVES, *RETIRED} - {*OPERATIONS}
    if unknown := [op for op in ops if op not in OPERATIONS and op not in inner]:
        raise unknown_operation(unknown[0])
    chosen, needed = checked_dtypes(types), set()
    for op in ops or OPERATIONS:
        if (op := RETIRED.get(op, op)) in inner:
            needed |= {k for k in select([], [], target) if k.op == op and k.dtype in chosen}
        else:
            found = (each for dtype in chosen for each in _of_operation(op, dtype, chosen))
            needed.update(*(each.kernels for each in found if not each.lacking(target)))
    if not needed:
        raise ValueError(
            f"{target} has no kernel for {', '.join(ops) or 'any operation'} on {', '.join(types)}"
        )
    return _completed(needed, target)


def unknown_operation(name: str) -> ValueError:
    names = ", ".join(sorted(OPERATIONS))
    return ValueError(f"unknown operation {name!r}; use module:function, or one of {names}")


def checked_dtypes(types: Sequence[str]) -> tuple[str, ...]:
    """An empty list stands for all."""
    if unknown := [dtype for dtype in types if dtype not in dtypes.ALL]:
        raise ValueError(f"unknown dtype {unknown[0]!r}; use one of {', '.join(dtypes.ALL)}")
    return tuple(types or dtypes.ALL)


def successors(held: Sequence[Kernel], target: Target) -> list[Kernel]:
    """The kernels that serve, today, every call that those of a bundle served when it was built."""
    needed = {kernel for kernel in held if kernel.text or kernel.op in PRIMITIVES}
    # An opening alone does not show that a bundle was meant for `white_tophat`.
    for op in TELLTALES.keys() - {"white_tophat"}:
        if types := [kernel.dtype for kernel in held if kernel.op == TELLTALES[op]]:
            needed.update(select([op], types, target))
    return sorted(needed)


def _completed(kernels: Iterable[Kernel], target: Target) -> list[Kernel]:
    needed = {kernel for kernel in kernels if kernel.dtypes <= {*target.dtypes}}
    if target.kind == "metal":  # a Mac is not offered as a device until these have run
        needed.update(selfcheck.KERNELS)
    return sorted(needed | survey.copies(*set[str]().union(*map(survey.operand_types, needed))))


@cache
def _of_operation(op: str, dtype: str, results: Sequence[str]) -> list[Needs]:
    """For each choice of options with which it takes the dtype."""
    definition, found = definition_of(OPERATIONS[op]), []
    assert definition is not None
    arrays = dict.fromkeys(definition.operands, ArrayType(_SHAPE, dtype))
    examples = [Example(definition, arrays, each) for each in _choices(definition, results)]
    working = dtypes.working_type(dtypes.mean_type(dtype))
    if definition.lines and dtype != working:  # it converts first, so one call shows the difference
        with suppress(TypeError):
            return [_needs(examples[0]), *_of_operation(op, working, results)]
    for example in (*examples, *_with_further_lines(examples[0], dtype)):
        with suppress(TypeError):
            found.append(_needs(example))
    return found


def _with_further_lines(example: Example, dtype: str) -> Iterator[Example]:
    """With each as an array: of the input's dtype, and of those that a list or a mask has."""
    definition, arrays, options = example
    for name, mark in definition.lines.items():
        rest = {key: x for key, x in options.items() if key != name}
        for each in {dtype, *(("float64", "int64", "bool") if mark is LineOperand else ())}:
            yield Example(definition, {**arrays, name: ArrayType(_SHAPE, each)}, rest)


def _choices(definition: Definition, results: Sequence[str] = ()) -> Iterator[dict[str, Any]]:
    parameters = inspect.signature(definition.function).parameters
    choices = [_CHOICES.get((name, each.annotation), [{}]) for name, each in parameters.items()]
    if "dtype" in parameters:
        choices.append([{}, *({"dtype": result} for result in results)])
    for chosen in product(*choices):
        yield {name: value for part in chosen for name, value in part.items()}


def _needs(example: Example) -> Needs:
    """Of the one graph that it gives."""
    trace = example.trace()
    kernels = survey.reachable(trace)
    if not example.definition.is_kernel:  # Dask never splits a kernel's lines
        kernels.update(partial_results.kernels(trace))
    types = {x.dtype for x in (*trace.inputs, *trace.outputs)}
    types.update(*(kernel.dtypes for kernel in survey.first_choice(trace)))
    return Needs(example.definition.name, frozenset(types), frozenset(kernels))


# By example


def needs_of(example: Example) -> Needs:
    """Raises whatever the function has against the example's arguments."""
    own = _needs(example)
    kernels = {*own.kernels}
    others = _kernel_calls if example.definition.is_kernel else _operation_calls
    for other in others(example):
        # A user's function may have anything against shapes that they did not choose.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            kernels |= _needs(other).kernels
    return own._replace(kernels=frozenset(kernels))


def _operation_calls(example: Example) -> Iterator[Example]:
    definition, arrays, options = example
    small = {name: ArrayType(_SHAPE, x.dtype) for name, x in arrays.items()}
    kept = {name: x for name, x in options.items() if name not in _OF_SHAPE}
    for choice in _choices(definition):
        if "nan_policy" in kept or choice.get("nan_policy", "raise") == "raise":
            rest = {name: x for name, x in choice.items() if name not in arrays}
            yield Example(definition, small, rest | kept)


def _kernel_calls(example: Example) -> Iterator[Example]:
    """On one line, and on rows and columns, whose other arrays are shared or matching lines."""
    definition, arrays, options = example
    axis = options.get("axis", -1)
    given = {
        name: x.shape[axis if len(x.shape) > 1 else 0] for name, x in arrays.items() if x.shape
    }
    _, *others = given
    mixes = [*product((True, False), repeat=len(others))] if len(others) <= _MOST_VARIED else []
    mixes = mixes or [
        tuple(len(arrays[name].shape) > 1 for name in others),
        *((each,) * len(others) for each in (True, False)),
    ]
    for lengths, keepdims in product(_lengths(given), (False, True)):
        for along, mix in [
            (0, (False,) * len(given)),
            *product((0, 1), [(True, *x) for x in mixes]),
        ]:
            shaped = {
                name: ArrayType(((n, 2), (2, n))[along] if is_whole else (n,), arrays[name].dtype)
                for (name, n), is_whole in zip(lengths.items(), mix, strict=True)
            }
            placed = {"axis": along, "keepdims": keepdims}
            yield Example(definition, {**arrays, **shaped}, {**options, **placed})


def _lengths(given: Mapping[str, int]) -> list[dict[str, int]]:
    """The example's own, and those that may give another graph, or be fused where it is not.

    Lines that are as long as the first stay so, or have one element and broadcast.
    """
    first, *others = given
    n = given[first]

    def resized(length: int) -> dict[str, int]:
        return {name: length if own == n else own for name, own in given.items()}

    found = [resized(0), resized(1)]
    for length in (n,) if 1 < n <= _SHORT_LINE else (n, _SHORT_LINE):
        found.append(usual := resized(length))
        found += [usual | {x: length if usual[x] == 1 else 1} for x in others if given[x] in (1, n)]
    return found
