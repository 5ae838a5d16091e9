"""Run an operation on .npy files."""

from __future__ import annotations

import argparse
import inspect
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from .._api.operation import OPERATIONS
from .._api.statistics import Stats
from ..runtime.files import replacing

_FIELDS = ("min", "max", "mean", "std", "count", "range", "coefficient_of_variation")


def _integers(text: str) -> int | tuple[int, ...]:
    values = tuple(map(int, text.split(",")))
    return values if len(values) > 1 else values[0]


_integers.__name__ = "integer"  # argparse names the type in its message

_OPTIONS: dict[str, dict[str, Any]] = {
    "window": {"type": _integers, "metavar": "N", "help": "N, or N,M with two axes"},
    "axis": {"type": _integers, "metavar": "A", "help": "A, or A,B"},
    "device": {"metavar": "D", "help": "cpu (the default), cuda, vulkan, metal or auto"},
    "nan_policy": {"choices": ("raise", "propagate", "omit")},
    "keepdims": {"action": "store_true"},
    "dtype": {"metavar": "T"},
    "ddof": {"type": float},
    "initial": {"type": lambda text: int(text) if text.lstrip("-").isdecimal() else float(text)},
    "exclusive": {"action": "store_true"},
    "channels": {"type": int},
    "minlength": {"type": int},
    "bins": {"type": int},
    "range": {"type": float, "nargs": 2, "metavar": ("LOW", "HIGH")},
    "clamp": {"action": "store_true"},
    "tol": {"type": float},
    "max_iter": {"type": int},
    "smooth_window": {"type": int},
}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("op", metavar="OP", help=", ".join(_operations()))
    parser.add_argument("inputs", metavar="IN.npy", type=Path, nargs="+")
    parser.add_argument(
        "-o", "--output", metavar="OUT.npy", type=Path, help="by default, the result is printed"
    )
    for name, settings in _OPTIONS.items():
        parser.add_argument(_flag(name), default=argparse.SUPPRESS, **settings)


def _operations() -> list[str]:
    return sorted(name for name in OPERATIONS if not name.startswith("_"))


def _load(path: Path) -> np.ndarray[Any, Any]:
    with path.open("rb") as file:
        start = file.read(6)
    if start != np.lib.format.MAGIC_PREFIX:
        kind = {b"PK": "a .npz or zip archive, ", b"\x80": "a pickle, "}
        known = next((name for magic, name in kind.items() if start.startswith(magic)), "")
        raise ValueError(
            f"{path} is {known if start else 'empty, '}not a .npy file; save one array with numpy.save"
        )
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)  # type: ignore[no-any-return]
    except (ValueError, EOFError, SyntaxError, TokenError) as error:
        if "Python objects" in str(error):
            raise ValueError(f"{path} holds pickled Python objects, not numbers") from None
        raise ValueError(f"{path} is truncated or damaged ({error})") from None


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
    return np.asarray(np.rec.fromarrays(arrays, names=list(columns)))


def execute(options: argparse.Namespace) -> None:
    if options.op not in _operations():
        raise ValueError(f"unknown operation {options.op!r}; use one of {', '.join(_operations())}")
    function = OPERATIONS[options.op]
    parameters = inspect.signature(function).parameters
    given = {name: value for name, value in vars(options).items() if name in _OPTIONS}
    if unused := [name for name in given if name not in parameters]:
        raise ValueError(f"{options.op} takes no {_flag(unused[0])}")
    if "window" in parameters and "window" not in given:
        raise ValueError(f"{options.op} needs --window")
    if len(options.inputs) != (count := 1 if "x" in parameters else 2):
        raise ValueError(f"{options.op} takes {count} input file(s), not {len(options.inputs)}")
    if options.output and (options.output.is_dir() or not options.output.parent.is_dir()):
        raise ValueError(
            f"cannot write {options.output}: it is a folder, or its folder does not exist"
        )
    result = _as_array(options.op, function(*map(_load, options.inputs), **given))
    if options.output:
        with replacing(options.output) as file:
            np.save(file, result)
    else:
        for name in result.dtype.names or ():
            print(f"{name}: {result[name]}")
        if not result.dtype.names:
            print(result)
