"""How a window's terms lie in a tile's words: one in each, or several narrow integers together."""

from __future__ import annotations

from collections.abc import Sequence

from tvm import tirx

from ...builder.kernel import Cells
from ...builder.values import Expr, cast, const, dtype_of, itemsize, larger, select, smaller
from ...forms.stages import ReduceStage
from ...forms.windows import Windows
from ..workgroup import Workgroup

Registers = list[Expr]
"""A word, in the form that a stage computes on."""


def staged_type(windows: Windows) -> str:
    """Narrow integers are widened: a GPU has no narrow registers, and bytes would share banks."""
    return windows.term_type if itemsize(windows.term_type) >= 4 else "int32"


def packed_lanes(windows: Windows) -> int:
    """How many elements a word can hold. Only a plain minimum or maximum of them packs."""
    return max(4 // itemsize(windows.dtype), 1) if windows.is_plain_extreme else 1


class Words:
    """One term in each word."""

    lanes = 1

    def __init__(self, k: Workgroup, windows: Windows) -> None:
        self.k, self.windows, self.dtype = k, windows, staged_type(windows)

    def open(self, word: Expr) -> Registers:
        return [word]

    def close(self, registers: Registers) -> Expr:
        return registers[0]

    def join(self, stage: ReduceStage, *values: Registers) -> Registers:
        return [stage.join(self.k, *each) for each in zip(*values, strict=True)]

    def identity(self, stage: ReduceStage) -> Expr:
        return self.k.let(cast(self.dtype, stage.identity(self.k)[0]))

    def term(self, index: int, result: Expr, is_gap: Expr | None = None) -> Expr:
        """What stage `index` reduces, from the result of the stage before it."""
        narrow = self.k.let(cast(self.windows.term_type, result))
        return cast(self.dtype, self.windows.term(self.k, narrow, index, is_gap))

    def output(self, result: Expr, position: Expr) -> Expr:
        narrow = self.k.let(cast(self.windows.term_type, result))
        return self.windows.output(self.k, narrow, cast("int64", position))

    def lane(self, word: Expr, index: int) -> Expr:
        """What `output` needs of a word to give one element."""
        return word

    def with_lane(self, word: Expr, index: int, term: Expr) -> Expr:
        return cast(self.dtype, term)

    def of_lanes(self, terms: Sequence[Expr]) -> Expr:
        return cast(self.dtype, terms[0])

    def clip(self, stage: ReduceStage, words: Cells, firsts: Sequence[Expr], length: Expr) -> None:
        """Put the identity beyond a line's ends.

        `firsts` has the position of the first word, for each lane or for all of them.
        """
        k, terms = self.k, words.get()
        bounds = [self._inside(first, length, len(terms)) for first in firsts]
        with k.when(tirx.any(*((low > 0) | (high < len(terms)) for low, high in bounds))):
            words.set(self._padded(terms, bounds, self.identity(stage)))

    def _inside(self, first: Expr, length: Expr, count: int) -> tuple[Expr, Expr]:
        ends = (larger(-first, 0), smaller(cast(dtype_of(first), length) - first, count))
        low, high = (self.k.let(cast("int32", end)) for end in ends)
        return low, high

    def _padded(
        self, terms: Sequence[Expr], bounds: Sequence[tuple[Expr, Expr]], pad: Expr
    ) -> list[Expr]:
        ((low, high),) = bounds
        return [select((low <= i) & (high > i), x, pad) for i, x in enumerate(terms)]


class PackedWords(Words):
    """Each lane of a word belongs to another line, or to another tile of a line.

    Whatever lies below an integer in a register cannot change which of two is the smaller. So a
    word opens into shifted copies, which bring each lane to the top of a register or of a half.
    """

    def __init__(self, k: Workgroup, windows: Windows) -> None:
        super().__init__(k, windows)
        self.dtype, self.lanes = "uint32", packed_lanes(windows)
        self._bits = 32 // self.lanes
        self._signed = not windows.dtype.startswith("u")

    def open(self, word: Expr) -> Registers:
        shifts = range(0, 16 if self.k.dialect.pairs else 32, self._bits)
        return [self.k.let(word << const(shift, "uint32")) for shift in shifts]

    def close(self, registers: Registers) -> Expr:
        k = self.k
        if len(registers) == 1:
            return registers[0]
        if len(registers) == 2:
            return k.interleave(registers[1], registers[0], self._bits, upper=True)
        # Shifting each top byte in from the right is one instruction on most GPUs.
        eight, rest = const(8, "uint32"), const(24, "uint32")
        word = registers[0] >> rest
        for register in registers[1:]:
            word = k.let((word << eight) | (register >> rest))
        return word

    def join(self, stage: ReduceStage, *values: Registers) -> Registers:
        return [self._join(stage, *each) for each in zip(*values, strict=True)]

    def _join(self, stage: ReduceStage, first: Expr, *rest: Expr) -> Expr:
        k, kind = self.k, "int" if self._signed else "uint"
        if not k.dialect.pairs:
            whole = (k.let(cast(f"{kind}32", register)) for register in (first, *rest))
            return k.let(cast("uint32", stage.join(k, *whole)))
        name = f"tk_{'min' if stage.is_min else 'max'}_{kind}16x2"
        for register in rest:
            first = k.let(tirx.call_pure_extern("uint32", name, first, register))
        return first

    def _every_lane(self, field: int) -> Expr:
        return const(sum(field << shift for shift in range(0, 32, self._bits)), "uint32")

    def identity(self, stage: ReduceStage) -> Expr:
        field = cast("uint32", cast(f"uint{self._bits}", stage.identity(self.k)[0]))
        return self.k.let(self.k.let(field) * self._every_lane(1))

    def term(self, index: int, result: Expr, is_gap: Expr | None = None) -> Expr:
        return result

    def output(self, result: Expr, position: Expr) -> Expr:
        return result

    def lane(self, word: Expr, index: int) -> Expr:
        return cast(self.windows.dtype, word >> const(index * self._bits, "uint32"))

    def with_lane(self, word: Expr, index: int, term: Expr) -> Expr:
        field = const(2**self._bits - 1 << index * self._bits, "uint32")
        placed = cast("uint32", term) << const(index * self._bits, "uint32")
        return word ^ ((word ^ placed) & field)

    def of_lanes(self, terms: Sequence[Expr]) -> Expr:
        """Each step is one multiply-add."""
        word, *rest = (cast("uint32", cast(f"uint{self._bits}", x)) for x in reversed(terms))
        for field in rest:
            word = self.k.let(word * const(2**self._bits, "uint32") + field)
        return word

    def transposed(self, words: Sequence[Expr]) -> list[Expr]:
        """As many words as lanes, with the words and the lanes changing places."""
        found, distance = list(words), self.lanes // 2
        while distance:
            found = [
                self.k.interleave(
                    found[i & ~distance],
                    found[i | distance],
                    distance * self._bits,
                    upper=bool(i & distance),
                )
                for i in range(self.lanes)
            ]
            distance //= 2
        return found

    def _padded(
        self, terms: Sequence[Expr], bounds: Sequence[tuple[Expr, Expr]], pad: Expr
    ) -> list[Expr]:
        if len(bounds) == 1:
            return super()._padded(terms, bounds, pad)
        k, one = self.k, const(1, "uint32")

        def below(end: Expr) -> Expr:
            return (one << cast("uint32", smaller(larger(end, 0), len(terms)))) - one

        # A bit for each word inside the line; transposing puts every lane's bits side by side.
        inside = self.transposed([k.let(below(high) & ~below(low)) for low, high in bounds])
        padded = []
        for i, term in enumerate(terms):
            group, bit = divmod(i, self._bits)
            flags = (inside[group] >> const(bit, "uint32")) & self._every_lane(1)
            keep = k.let(flags * const(2**self._bits - 1, "uint32"))
            padded.append(pad ^ ((pad ^ term) & keep))
        return padded


def densest(k: Workgroup, windows: Windows) -> Words:
    return PackedWords(k, windows) if packed_lanes(windows) > 1 else Words(k, windows)
