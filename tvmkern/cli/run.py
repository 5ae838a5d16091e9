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
    if not path.is_file():
        raise ValueError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    with path.open("rb") as file:
        start = file.read(6)
    if start != np.lib.format.MAGIC_PREFIX:
        kind = {b"PK": "a .npz or zip archive, ", b"\x80": "a pickle, "}
        known = next((name for magic, name in kind.items() if start.startswith(magic)), "")
        known = known if start else "empty, "
        raise ValueError(f"{path} is {known}not a .npy file; save one array with numpy.save")
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)  # type: ignore[no-any-return]
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError) as error:
        if "Python objects" in str(error):
            raise ValueError(f"{path} holds pickled Python objects, not numbers") from None
        raise ValueError(f"{path} is truncated or damaged ({error})") from None


def _destination(path: Path) -> Path:
    """The file that the result replaces, behind any link."""
    if path.exists() and not path.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file")
    if not path.resolve().parent.is_dir():
        raise ValueError(f"cannot write {path}: its folder does not exist")
    return path.resolve()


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
    output = options.output and _destination(options.output)
    result = _as_array(options.op, function(*map(_load, options.inputs), **given))
    if output:
        with replacing(output) as file:
            np.save(file, result)
    else:
        for name in result.dtype.names or ():
            print(f"{name}: {result[name]}")
        if not result.dtype.names:
            print(result)
