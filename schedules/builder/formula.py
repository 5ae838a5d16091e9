"""Integer formulas over a problem's sizes, which the runtime evaluates when it plans a launch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Union

Size = Union["Formula", int]


@dataclass(frozen=True, eq=False)
class Formula:
    """An operator applied to operands, or the operator "symbol" applied to a name."""

    operator: str
    operands: tuple[Formula | int | str, ...]

    def __add__(self, other: Size) -> Formula:
        return Formula("add", (self, other))

    __radd__ = __add__

    def __sub__(self, other: Size) -> Formula:
        return Formula("sub", (self, other))

    def __rsub__(self, other: Size) -> Formula:
        return Formula("sub", (other, self))

    def __mul__(self, other: Size) -> Formula:
        return Formula("mul", (self, other))

    __rmul__ = __mul__

    def __floordiv__(self, other: Size) -> Formula:
        return Formula("div", (self, other))

    def __rfloordiv__(self, other: Size) -> Formula:
        return Formula("div", (other, self))

    def __mod__(self, other: Size) -> Formula:
        return Formula("mod", (self, other))

    def __lt__(self, other: Size) -> Formula:
        return Formula("lt", (self, other))

    def __le__(self, other: Size) -> Formula:
        return Formula("le", (self, other))

    def __gt__(self, other: Size) -> Formula:
        return Formula("lt", (other, self))

    def __ge__(self, other: Size) -> Formula:
        return Formula("le", (other, self))

    def __and__(self, other: Size) -> Formula:
        return choose(self, other, 0)

    def __or__(self, other: Size) -> Formula:
        return choose(self, 1, other)

    def __bool__(self) -> bool:
        raise TypeError("a formula has no value until launch; use choose()")

    def equals(self, other: Size) -> Formula:
        return Formula("eq", (self, other))

    def divisible(self, divisor: Size) -> Formula:
        return (self % divisor).equals(0)


def symbol(name: str) -> Formula:
    """A size or scalar of the canonical problem, or a fact about the device."""
    return Formula("symbol", (name,))


def with_symbols(value: Size, known: Mapping[str, int]) -> Size:
    """With those numbers in the place of some symbols."""
    if not isinstance(value, Formula):
        return value
    if value.operator == "symbol":
        return known.get(str(value.operands[0]), value)
    operands = (x if isinstance(x, str) else with_symbols(x, known) for x in value.operands)
    return Formula(value.operator, tuple(operands))


def skew(operand: str) -> Formula:
    """How many bytes an operand starts past a 16-byte boundary."""
    return symbol(f"{operand}.skew")


def choose(condition: Size, then: Size, otherwise: Size) -> Formula:
    """Only the chosen side is evaluated, so the other may divide by zero."""
    return Formula("choose", (condition, then, otherwise))


def least(*values: Size) -> Formula:
    return reduce(lambda a, b: Formula("min", (a, b)), values[2:], Formula("min", values[:2]))


def most(*values: Size) -> Formula:
    return reduce(lambda a, b: Formula("max", (a, b)), values[2:], Formula("max", values[:2]))


def clamp(value: Size, low: Size, high: Size) -> Formula:
    """`low` wins where the bounds cross."""
    return most(least(value, high), low)


def ceil_div(a: Size, b: Size) -> Formula:
    return Formula("div", (a + b - 1, b))


def round_up(a: Size, multiple: Size) -> Formula:
    return ceil_div(a, multiple) * multiple


def gcd(a: Size, b: Size) -> Formula:
    return Formula("gcd", (a, b))


def log2_up(a: Size) -> Formula:
    return Formula("bit_length", (most(a, 1) - 1,))


def power_of_two(a: Size) -> Formula:
    """The smallest power of two that is at least `a`."""
    return Formula("shift", (1, log2_up(a)))


OUTER, N, INNER, BATCH = (symbol(name) for name in ("outer", "n", "inner", "batch"))
UNITS = symbol("units")
"""Threads on a CPU, multiprocessors on a GPU."""


class Table:
    """Formulas as a JSON list in which each distinct subformula stands once."""

    def __init__(self) -> None:
        self.rows: list[tuple[int | str, ...]] = []
        self._by_content: dict[tuple[int | str, ...], int] = {}
        self._by_identity: dict[Formula, int] = {}

    def add(self, value: Size) -> int:
        """The row that holds `value`."""
        if not isinstance(value, Formula):
            return self._row(("constant", int(value)))
        if value not in self._by_identity:
            operands = (x if isinstance(x, str) else self.add(x) for x in value.operands)
            self._by_identity[value] = self._row((value.operator, *operands))
        return self._by_identity[value]

    def _row(self, row: tuple[int | str, ...]) -> int:
        if row not in self._by_content:
            self._by_content[row] = len(self.rows)
            self.rows.append(row)
        return self._by_content[row]
