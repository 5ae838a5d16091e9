"""Calls inside `torch.compile`, as the custom operator `tvmkern::call`.

Only a function that is being compiled imports this. Dynamo reads `call` and `_restored` as
bytecode, and takes `_in_graph` whole. That binds the arguments as any call does, and leaves the
operator in the graph with the call's tensors, and a name for all else.
"""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from .. import dispatch
from ..arrays import tensors
from ..language import dtypes
from ..language.definition import BY_HANDLE, PLACEMENT, ArrayType, Definition, Trace, unassembled
from ..language.graph import UNKNOWN


class _Call(NamedTuple):
    definition: Definition
    arrays: Mapping[str, Any]
    """With None for each tensor."""
    options: Mapping[str, Any]

    def filled(self, given: Sequence[Any]) -> dict[str, Any]:
        rest = iter(given)
        return {name: next(rest) if x is None else x for name, x in self.arrays.items()}

    def trace(self, types: Sequence[ArrayType]) -> Trace:
        from . import type_of

        arrays = self.filled(types)
        typed = {k: x if isinstance(x, ArrayType) else type_of(x) for k, x in arrays.items()}
        return self.definition.trace(typed, {**_without(self.options, PLACEMENT)})


_calls: dict[str, _Call] = {}


def _without(options: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: x for name, x in options.items() if name not in names}


def call(definition: Definition, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    out, others = kwargs.get("out"), {name: x for name, x in kwargs.items() if name != "out"}
    result = _restored(_in_graph(definition.handle, *args, **others))
    if out is None:
        return result
    if not isinstance(result, torch.Tensor):
        raise TypeError("out is for a single result")
    if out.shape != result.shape or out.dtype != result.dtype:
        raise ValueError("out must have the result's shape and dtype")
    return out.copy_(result)


class _Fields(NamedTuple):
    """A `Stats`, which a graph cannot hold."""

    min: Any
    max: Any
    mean: Any
    std: Any
    size: Any


def _portable(result: Any) -> Any:
    if isinstance(result, list):
        return [*map(_portable, result)]
    return _Fields(*vars(result).values()) if type(result).__name__ == "Stats" else result


def _restored(result: Any) -> Any:
    import tvmkern

    if isinstance(result, list):
        return [_restored(each) for each in result]
    return tvmkern.Stats(*result) if isinstance(result, _Fields) else result


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _in_graph(handle: str, *args: Any, **kwargs: Any) -> Any:
    definition = BY_HANDLE[handle]
    arrays, options = definition.bind(*_constant((args, kwargs)))
    given = [x for x in arrays.values() if isinstance(x, torch.Tensor)]
    for x in given:
        tensors.refuse_gradient(x)
    others = {name: None if isinstance(x, torch.Tensor) else x for name, x in arrays.items()}
    name = f"{handle}.{hashlib.sha256(pickle.dumps((others, options))).hexdigest()[:16]}"
    _calls[name] = this = _Call(definition, others, options)
    results = torch.ops.tvmkern.call(given, name)
    trace = this.trace([_type(x) for x in given])
    if len(results) > 1 and hasattr(trace.assemble, "func"):  # a `Stats` holds a count
        trace = this.trace([_type(x, guarded=True) for x in given])
    return _portable(trace.assemble(*results))


def _constant(x: Any) -> Any:
    """An option with the value that it has now. With another, PyTorch compiles again."""
    if isinstance(x, torch.SymInt | torch.SymFloat | torch.SymBool):
        return guard_scalar(x)
    if isinstance(x, dict):
        return {name: _constant(each) for name, each in x.items()}
    return type(x)(map(_constant, x)) if type(x) in (tuple, list) else x


def _hint(length: Any) -> int:
    """A length as it is in this call, with no promise about the next."""
    return int(length.node.hint if isinstance(length, torch.SymInt) else length)


def _type(x: Any, *, guarded: bool = False) -> ArrayType:
    return ArrayType((*map(int if guarded else _hint, x.shape),), dtypes.name_of(x.dtype))


@torch.library.custom_op("tvmkern::call", mutates_args=())  # type: ignore[untyped-decorator]
def _operator(arrays: list[torch.Tensor], name: str) -> list[torch.Tensor]:
    this = _calls[name]
    detached = this.filled([x.detach() for x in arrays])
    found = dispatch.call(unassembled(this.definition), [detached], this.options)
    return [each.contiguous() for each in (found if isinstance(found, tuple) else [found])]


@_operator.register_fake  # type: ignore[untyped-decorator]
def _results(arrays: list[torch.Tensor], name: str) -> list[torch.Tensor]:
    this, types = _calls[name], [_type(x) for x in arrays]
    trace = this.trace(types)
    shapes: list[list[Any]] = [[*y.shape] for y in trace.outputs]
    for axis in range(-max(x.ndim for x in arrays), 0):
        _follow(this, trace, arrays, axis, shapes)
    home, new_size = max(arrays, key=lambda x: x.is_cuda), torch.library.get_ctx().new_dynamic_size
    return [
        home.new_empty(
            [new_size() if type(n) is int and n == UNKNOWN else n for n in shape],
            dtype=getattr(torch, y.dtype),
        )
        for y, shape in zip(trace.outputs, shapes, strict=True)
    ]


def _follow(
    this: _Call, trace: Trace, arrays: Sequence[Any], axis: int, shapes: Sequence[list[Any]]
) -> None:
    """Put an axis's symbolic length into the results' shapes, wherever they grow as it does.

    If they depend on it in any other way, or may, its length becomes a constant of the graph.
    """
    ndim = max(x.ndim for x in arrays)
    has_lines = this.definition.is_kernel or any(
        name in this.arrays for name in this.definition.lines
    )
    is_line = [has_lines and x.ndim == 1 < ndim for x in arrays]
    along = trace.axis or this.options.get("axis", -1) % ndim - ndim if has_lines else None
    spans = [x.ndim >= -axis and not line for x, line in zip(arrays, is_line, strict=True)]
    lengths = [x.shape[axis] for x, is_in in zip(arrays, spans, strict=True) if is_in]
    symbols = [n for n in lengths if isinstance(n, torch.SymInt)]
    if axis == along:
        symbols += [x.shape[0] for x, line in zip(arrays, is_line, strict=True) if line]
    elif symbols and (changes := _changes(this, trace, arrays, spans, axis)) is not None:
        n, hint = symbols[0], _hint(symbols[0])
        for output, place in changes:
            shapes[output][place] = shapes[output][place] // hint * n
        return
    for n in symbols:
        guard_scalar(n)


def _changes(
    this: _Call, trace: Trace, arrays: Sequence[Any], spans: Sequence[bool], axis: int
) -> list[tuple[int, int]] | None:
    """Each result's axis that is proportional to that of the inputs. None if others change."""
    types = [_type(x) for x in arrays]
    n = max(x.shape[axis] for x, is_in in zip(types, spans, strict=True) if is_in)

    def longer(x: ArrayType) -> ArrayType:
        shape = [*x.shape]
        shape[axis] += shape[axis] == n
        return x._replace(shape=(*shape,))

    try:
        other = this.trace([longer(x) if s else x for x, s in zip(types, spans, strict=True)])
    except ValueError:
        return None
    if [len(y.shape) for y in trace.outputs] != [len(y.shape) for y in other.outputs]:
        return None
    changes = [
        (output, place, new - old)
        for output, pair in enumerate(zip(trace.outputs, other.outputs, strict=True))
        for place, (old, new) in enumerate(zip(*(y.shape for y in pair), strict=True))
        if old != new
    ]
    is_proportional = all(trace.outputs[y].shape[at] == step * n for y, at, step in changes)
    return [each[:2] for each in changes] if is_proportional else None
