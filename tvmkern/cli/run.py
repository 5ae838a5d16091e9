"""Run an operation on .npy files."""

from __future__ import annotations

import argparse
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..language import dtypes
from ..operations.operation import OPERATIONS, definition_of
from ..operations.statistics import Stats
from ..store.files import replacing
from . import npy

_FIELDS = ("min", "max", "mean", "std", "count", "range", "coefficient_of_variation")


def integers(text: str) -> int | tuple[int, ...]:
    """argparse quotes this name, and the next, when it refuses a value."""
    values = tuple(map(int, text.split(",")))
    return values if len(values) > 1 else values[0]


def number(text: str) -> int | float:
    """Integers stay exact, even beyond 2**53."""
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


_OPTIONS: dict[str, dict[str, Any]] = {
    "window": {"type": integers, "metavar": "N", "help": "N, or N,M with two axes"},
    "axis": {"type": integers, "metavar": "A", "help": "A, or A,B"},
    "device": {"metavar": "D", "help": "cpu (the default), cuda, vulkan, metal or auto"},
    "nan_policy": {"choices": ("raise", "propagate", "omit")},
    "keepdims": {"action": "store_true"},
    "dtype": {"metavar": "T"},
    "ddof": {"type": float},
    "initial": {"type": number},
    "exclusive": {"action": "store_true"},
    "channels": {"type": int},
    "minlength": {"type": int},
    "bins": {"type": int},
    "range": {"type": number, "nargs": 2, "metavar": ("LOW", "HIGH")},
    "clamp": {"action": "store_true"},
    "tol": {"type": float},
    "max_iter": {"type": int},
    "smooth_window": {"type": int},
}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("op", metavar="OP", help=", ".join(sorted(OPERATIONS)))
    parser.add_argument("inputs", metavar="IN.npy", type=Path, nargs="+")
    parser.add_argument(
        "-o", "--output", metavar="OUT.npy", type=Path, help="by default, the result is printed"
    )
    for name, settings in _OPTIONS.items():
        parser.add_argument(_flag(name), default=argparse.SUPPRESS, **settings)


def _in_flags(message: str) -> str:
    """A function's message, with the arguments that it names spelled as this command's flags."""
    names = "|".join(_OPTIONS)
    message = re.sub(
        rf"\b({names})=\(([^)]*)\)",
        lambda m: f"{m[1]}={m[2].replace(' ', '').rstrip(',')}",
        message,
    )
    message = re.sub(r"='(\w+)' or '(\w+)'", r"=\1 or \2", message)
    message = re.sub(rf"\b({names})='?([^\s']*)'?", lambda m: f"{_flag(m[1])} {m[2]}", message)
    return re.sub(rf"^({names})(?= )", lambda m: _flag(m[1]), message)


def _called(function: Callable[..., Any], inputs: Sequence[Path], options: dict[str, Any]) -> Any:
    arrays = [npy.load(path) for path in inputs]
    if "dtype" in options:
        try:
            dtypes.name_of(options["dtype"])
        except TypeError as error:
            raise TypeError(f"--{error}") from None
    for path, array in zip(inputs, arrays, strict=True):
        try:
            dtypes.name_of(array.dtype)
        except TypeError as error:
            raise TypeError(f"{path}: {error}") from None
    try:
        with warnings.catch_warnings(record=True, action="default") as caught:
            result = function(*arrays, **options)
    except (OverflowError, TypeError, ValueError) as error:
        raise ValueError(_in_flags(str(error))) from None
    for each in caught:
        print(f"tvmkern run: warning: {_in_flags(str(each.message))}", file=sys.stderr)
    return result


def _as_array(op: str, result: Any) -> np.ndarray[Any, Any]:
    """Several results become one array: records for statistics and histograms, else a stack."""
    if isinstance(result, list):
        return np.stack([_as_array(op, each) for each in result])
    if isinstance(result, Stats):
        return _records({name: getattr(result, name) for name in _FIELDS})
    if op == "histogram":
        counts, edges = result
        return _records({"count": counts, "low": edges[:-1], "high": edges[1:]})
    return np.asarray(result)


def _records(columns: dict[str, Any]) -> np.ndarray[Any, Any]:
    arrays = np.broadcast_arrays(*columns.values())
    formats = [each.dtype for each in arrays]
    return np.asarray(np.rec.fromarrays(arrays, formats=formats, names=list(columns)))


def execute(options: argparse.Namespace) -> None:
    if options.op not in OPERATIONS:
        raise ValueError(
            f"unknown operation {options.op!r}; use one of {', '.join(sorted(OPERATIONS))}"
        )
    function = OPERATIONS[options.op]
    definition = definition_of(function)
    assert definition is not None
    parameters = definition.signature.parameters
    given = {name: value for name, value in vars(options).items() if name in _OPTIONS}
    if unused := [name for name in given if name not in parameters]:
        raise ValueError(f"{options.op} takes no {_flag(unused[0])}")
    if "window" in parameters and "window" not in given:
        raise ValueError(f"{options.op} needs --window")
    if len(options.inputs) != (count := len(definition.operands)):
        raise ValueError(f"{options.op} takes {count} input file(s), not {len(options.inputs)}")
    output = options.output and npy.destination(options.output)
    result = _as_array(options.op, _called(function, options.inputs, given))
    if output:
        with replacing(output) as file:
            np.save(file, result)
    else:
        for name in result.dtype.names or ():
            print(f"{name}: {result[name]}")
        if not result.dtype.names:
            print(result)
