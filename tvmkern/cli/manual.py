"""`tvmkern run OP --help`, from that function's own docstring and signature."""

from __future__ import annotations

import argparse
import inspect
from collections.abc import Callable
from typing import Any

from ..building import named
from .flags import FLAGS, flag


class Help(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        if namespace.op is not None:
            try:
                parser = _parser_of(
                    f"{parser.prog} {namespace.op}", named.function_of(namespace.op)
                )
            except named.REFUSALS as error:
                parser.error(" ".join(str(error).split()))
        parser.print_help()
        parser.exit()


def _parser_of(command: str, function: Callable[..., Any]) -> argparse.ArgumentParser:
    text, *_ = (inspect.getdoc(function) or "").partition(">>>")
    parser = argparse.ArgumentParser(
        command,
        description=text,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
    )
    required, settings = named.required(function), []
    for name, parameter in inspect.signature(function).parameters.items():
        if name in FLAGS:
            meaning = FLAGS[name]["help"] + _default(name, parameter.default)
            parser.add_argument(
                flag(name), required=name in required, **FLAGS[name] | {"help": meaning}
            )
        elif name in required:
            parser.add_argument(name, metavar=f"{name.upper()}.npy")
        elif name not in ("out", "dim"):
            settings.append(f"{name}={parameter.default!r}")
    if settings:
        listed = ", ".join(settings).replace("%", "%%")
        parser.add_argument("--set", metavar="NAME=VALUE", help=f"any of {listed}")
    parser.add_argument("-o", metavar="OUT.npy", help="the result's file; by default it is printed")
    return parser


def _default(name: str, value: Any) -> str:
    if name == "axis" and value in (None, -1):
        return f" (default: {'all' if value is None else 'the last'})"
    if isinstance(value, float):
        return f" (default: {value:g})"
    return f" (default: {value})" if type(value) in (int, str) else ""
