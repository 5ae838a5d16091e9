"""The `tvmkern` command."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Sequence
from io import TextIOWrapper
from typing import Any, NoReturn

from .. import __version__
from .._errors import BundleError, DeviceError, KernelNotBuiltError
from ..building.named import REFUSALS
from . import build, info, run, tune

_COMMANDS = {"build": build, "info": info, "run": run, "tune": tune}
_USER_ERRORS = (
    BundleError,
    DeviceError,
    KernelNotBuiltError,
    MemoryError,
    OSError,
    *REFUSALS,
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # argparse would take -inf, -1e3 and -2,-1 for flags.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, TextIOWrapper):  # a Windows code page lacks most letters of paths
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _Parser(
        prog="tvmkern", description="Fast exact kernels for spectra, images and arrays."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        command.configure(
            commands.add_parser(
                name, help=command.__doc__, description=command.__doc__, conflict_handler="resolve"
            )
        )
    options = parser.parse_args(arguments)
    try:
        _COMMANDS[options.command].execute(options)
    except _USER_ERRORS as error:
        print(f"tvmkern {options.command}: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        print(
            f"tvmkern {options.command}: needs the package {error.name}; install it",
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
