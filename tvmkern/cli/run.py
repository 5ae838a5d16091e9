"""Run an operation or a kernel on .npy files."""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from ..building import named
from ..interop import pieces
from ..language import dtypes
from ..language.definition import Definition, alone
from ..operations.histograms import histogram
from ..operations.operation import OPERATIONS, definition_of
from ..operations.statistics import Stats
from ..store.files import replacing
from . import npy
from .flags import FLAGS, flag, in_flags
from .manual import Help

PIECE_BYTES = 1 << 25
"""A larger input is worked through in pieces, where those are independent."""
_FIELDS = ("min", "max", "mean", "std", "count", "range", "coefficient_of_variation")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-h", "--help", action=Help, nargs=0, help="show this; after OP, explain that operation"
    )
    parser.add_argument(
        "op", metavar="OP", help=f"module:function, {', '.join(sorted(OPERATIONS))}"
    )
    parser.add_argument(
        "inputs", metavar="IN.npy", type=Path, nargs="+", help="arrays saved by numpy.save"
    )
    parser.add_argument(
        "-o", "--output", metavar="OUT.npy", type=Path, help="by default, the result is printed"
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any argument, as a literal or a .npy file; may be repeated",
    )
    for name, settings in FLAGS.items():
        parser.add_argument(flag(name), default=argparse.SUPPRESS, **settings)


def _loaded(path: Path, output: Path | None) -> np.ndarray[Any, Any]:
    array = npy.load(path, output)
    try:
        dtypes.name_of(array.dtype)
    except TypeError as error:
        raise TypeError(f"{path}: {error}") from None
    return array


def _given(function: Callable[..., Any], options: argparse.Namespace) -> dict[str, Any]:
    """The arguments that flags give."""
    flags = {name: value for name, value in vars(options).items() if name in FLAGS}
    load = partial(_loaded, output=options.output)
    settings = named.settings_of(options.set, load)
    if unused := [name for name in flags if not named.takes(function, name)]:
        raise ValueError(f"{options.op} takes no {flag(unused[0])}")
    for name in settings:
        if name in ("out", "dim") or not named.takes(function, name):
            raise ValueError(f"{options.op} takes no --set {name}")
        if name in flags:
            raise ValueError(f"give {flag(name)} or --set {name}, not both")
    if "dtype" in flags:
        try:
            dtypes.name_of(flags["dtype"])
        except TypeError as error:
            raise TypeError(f"--{error}") from None
    return {name: load(x) if isinstance(x, Path) else x for name, x in flags.items()} | settings


def _check_complete(op: str, definition: Definition, lacking: Sequence[str], files: int) -> None:
    """`lacking` are the required parameters that no flag gives."""
    if "window" in lacking[files if definition.is_kernel else 0 :]:
        raise ValueError(f"{op} needs --window")
    takes_file = definition.lines.keys() & {*lacking[:files]}
    if not definition.is_kernel and (flags := [x for x in lacking if x in {*FLAGS} - takes_file]):
        raise ValueError(f"{op} needs {' and '.join(map(flag, flags))}")
    if not definition.is_kernel and files != len(lacking):
        raise ValueError(f"{op} takes {len(lacking)} input file(s), not {files}")
    if names := lacking[files:]:
        raise ValueError(
            f"{op} needs {', '.join(names)}; give each as a file, or --set {names[0]}="
        )


def _progress(each_piece: Iterable[Any], count: int) -> Iterable[Any]:
    from tqdm import tqdm

    return tqdm(each_piece, total=count, unit="piece", leave=False, disable=None, delay=1)  # type: ignore[no-any-return]


def _computed(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], output: Path | None
) -> Any:
    """The result; or None if it is one large array, and has been written to `output`."""
    definition = definition_of(function)
    assert definition is not None
    if (job := pieces.job_for(definition, args, kwargs, PIECE_BYTES)) is None:
        return function(*args, **kwargs)
    if output is None or job.trace.assemble is not alone or not job.trace.outputs[0].shape:
        return job.result(_progress)
    with replacing(output) as file:
        job.result(_progress, partial(npy.Writer, file))
    return None


def _called(
    function: Callable[..., Any], arrays: Sequence[Any], given: dict[str, Any], output: Path | None
) -> Any:
    # What a kernel's message names lies in the user's code, and is no flag.
    worded = in_flags if function in OPERATIONS.values() else str
    args, kwargs = named.arguments_of(function, arrays, given)
    try:
        with warnings.catch_warnings(record=True, action="default") as caught:
            result = _computed(function, args, kwargs, output)
    except (OverflowError, TypeError, ValueError) as error:
        raise ValueError(worded(str(error))) from None
    for each in caught:
        print(f"tvmkern run: warning: {worded(str(each.message))}", file=sys.stderr)
    return result


def _as_array(result: Any) -> np.ndarray[Any, Any]:
    """Several results become one array: a stack if they are alike and unnamed, else records."""
    if isinstance(result, list):
        return np.stack([_as_array(each) for each in result])
    if isinstance(result, Stats):
        columns = np.broadcast_arrays(*(getattr(result, name) for name in _FIELDS))
        return _records(_FIELDS, columns)
    if hasattr(result, "_fields"):
        return _records(result._fields, result)
    if isinstance(result, tuple) and len({(each.shape, each.dtype) for each in result}) > 1:
        return _records([f"f{place}" for place in range(len(result))], result)
    return np.asarray(result)


def _as_bins(counts: Any, edges: Any) -> np.ndarray[Any, Any]:
    return _records(("count", "low", "high"), np.broadcast_arrays(counts, edges[:-1], edges[1:]))


def _records(names: Sequence[str], columns: Sequence[Any]) -> np.ndarray[Any, Any]:
    """One for each place along the first axes that all share. A field holds its other axes."""
    sizes = zip(*(each.shape for each in columns), strict=False)
    shape = [each[0] for each in takewhile(lambda each: len({*each}) == 1, sizes)]
    fields = dict(zip(names, columns, strict=True))
    records = np.empty(shape, [(k, x.dtype, x.shape[len(shape) :]) for k, x in fields.items()])
    for name, column in fields.items():
        records[name] = column
    return records


def execute(options: argparse.Namespace) -> None:
    function = named.function_of(options.op)
    definition, given = definition_of(function), _given(function, options)
    assert definition is not None
    lacking = [name for name in named.required(function) if name not in given]
    _check_complete(options.op, definition, lacking, len(options.inputs))
    output = options.output and npy.destination(options.output)
    found = _called(function, [_loaded(x, output) for x in options.inputs], given, output)
    if found is None:
        return
    result = _as_bins(*found) if function is histogram else _as_array(found)
    if output:
        with replacing(output) as file:
            np.save(file, result)
    else:
        for name in result.dtype.names or ():
            print(f"{name}: {result[name]}")
        if not result.dtype.names:
            print(result)
