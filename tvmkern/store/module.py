"""A compiled module as a file, and the evaluation of its launch plan.

The file is a SHA-256 line over the rest, a JSON line, the code, and the compressed source. The
plan is data, so a module keeps working whatever later releases do to the schedules.
"""

from __future__ import annotations

import hashlib
import json
import math
import operator
import struct
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..language.kernel import Kernel
from .targets import Target

FORMAT = 2
"""The newest that this release reads. Only reductions and CUDA need more than format 1."""
SCRATCH_ALIGNMENT = 256

_OPERATORS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.floordiv,
    "mod": operator.mod,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "shift": operator.lshift,
    "min": min,
    "max": max,
    "gcd": math.gcd,
    "bit_length": int.bit_length,
}


class DamagedModuleError(Exception):
    """The file is not the module that was written."""


class Pointer(NamedTuple):
    """`offset` bytes from one of a call's addresses: its operands, then scratch, then the flag."""

    slot: int
    offset: int


def gatherer(pointers: Sequence[Pointer]) -> Callable[[list[int]], Sequence[int]]:
    """Finds where the pointers point among a call's addresses, as quickly as Python can."""
    if len(pointers) > 1 and not any(offset for _, offset in pointers):
        return operator.itemgetter(*(slot for slot, _ in pointers))
    return lambda addresses: [addresses[slot] + offset for slot, offset in pointers]


class Launch(NamedTuple):
    entry: str
    tasks: int
    """Workgroups on a GPU; on a CPU, iterations that `workers` threads share."""
    workers: int
    arguments: tuple[Pointer | int, ...]
    """Each is 64 bits wide. The pointers come first."""

    def packing(self) -> tuple[struct.Struct, Callable[[list[int]], Sequence[int]], bytes]:
        """`layout.pack(*gather(addresses), tail)` gives the arguments as quickly as Python can."""
        pointers = [each for each in self.arguments if isinstance(each, Pointer)]
        scalars = self.arguments[len(pointers) :]
        tail = struct.pack(f"{len(scalars)}q", *scalars)
        layout = struct.Struct(f"{len(pointers)}Q{len(tail)}s")
        return layout, gatherer(pointers), tail


class Launches(NamedTuple):
    """Everything that one call runs, in order."""

    module: Module
    regime: str
    launches: tuple[Launch, ...]
    scratch_bytes: int
    checked: bool
    """Whether a kernel may set the flag, a 32-bit word that must start as 0."""


class Module:
    def __init__(self, header: dict[str, Any], code: bytes, packed_source: bytes) -> None:
        self.header, self.code, self._packed_source = header, code, packed_source
        self.entries: dict[str, dict[str, Any]] = header["entries"]
        self.operands: list[str] = header["operands"]
        """Inputs, then outputs."""
        self.toolchain: str | None = header.get("toolchain")
        """The version of NVRTC that compiled it, which decides what drivers can run it."""

    @staticmethod
    def encode(header: dict[str, Any], code: bytes, source: str) -> bytes:
        line = json.dumps({"format": 1, "code_bytes": len(code), **header}, separators=(",", ":"))
        body = b"%s\n%s%s" % (line.encode(), code, zlib.compress(source.encode(), 5))
        return b"%s\n%s" % (hashlib.sha256(body).hexdigest().encode(), body)

    @staticmethod
    def decode(data: bytes) -> Module:
        checksum, _, body = data.partition(b"\n")
        if checksum != hashlib.sha256(body).hexdigest().encode():
            raise DamagedModuleError("its checksum does not match")
        line, _, rest = body.partition(b"\n")
        try:
            header = json.loads(line)
            if (version := header["format"]) > FORMAT:
                raise DamagedModuleError(f"its format {version} is newer than this release's")
            return Module(header, rest[: header["code_bytes"]], rest[header["code_bytes"] :])
        except (ValueError, KeyError, TypeError):
            raise DamagedModuleError("its header is not a module's") from None

    def expect(self, kernel: Kernel, target: Target) -> Module:
        """A whole module under another's name would pass its checksum, and misread its operands."""
        held = self.header.get("kernel"), self.header.get("target")
        if held != (str(kernel), str(target)):
            raise DamagedModuleError(f"it holds {held[0]} for {held[1]}")
        return self

    def source(self) -> str:
        return zlib.decompress(self._packed_source).decode()

    def plan(self, symbols: Mapping[str, float]) -> Launches | None:
        """The launches for a canonical problem, or None if no route serves it."""
        value = self._evaluator(symbols)
        route = next((route for route in self.header["routes"] if value(route["when"])), None)
        if route is None:
            return None
        places = {name: Pointer(slot, 0) for slot, name in enumerate(self.operands)}
        places["flag"], scratch_bytes = Pointer(len(self.operands) + 1, 0), 0
        for name, size in route["temporaries"].items():
            places[name] = Pointer(len(self.operands), scratch_bytes)
            scratch_bytes += -(-value(size) // SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT

        def argument(given: int | Sequence[Any]) -> Pointer | int:
            if isinstance(given, int):
                return value(given)
            slot, offset = places[given[0]]
            return Pointer(slot, offset + value(given[1]))

        launches = tuple(
            Launch(
                step["entry"],
                tasks,
                value(step["workers"]),
                tuple(map(argument, step["arguments"])),
            )
            for step in route["launches"]
            if (tasks := value(step["tasks"]))
        )
        return Launches(self, route["regime"], launches, scratch_bytes, self.header["checked"])

    def _evaluator(self, symbols: Mapping[str, float]) -> Callable[[int], int]:
        rows, types = self.header["formulas"], self.header["scalars"]
        known: dict[int, int] = {}

        def value(index: int) -> int:
            if index not in known:
                name, *operands = rows[index]
                if name == "constant":
                    result = operands[0]
                elif name == "symbol":
                    result = _word(symbols[operands[0]], types.get(operands[0], "int64"))
                elif name == "choose":
                    result = value(operands[1] if value(operands[0]) else operands[2])
                else:
                    result = int(_OPERATORS[name](*map(value, operands)))
                known[index] = result
            return known[index]

        return value


def _word(number: float, dtype: str) -> int:
    """A scalar as the signed 64-bit word that a kernel takes."""
    if dtype.startswith("float"):
        with np.errstate(over="ignore"):
            return int(np.array(number, dtype).view(dtype.replace("float", "int")))
    return (int(number) + 2**63) % 2**64 - 2**63
