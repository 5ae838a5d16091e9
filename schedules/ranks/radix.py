"""Radix selection, for lines too long for one thread or workgroup, or for the cache.

Each pass finds the next *digit* of the wanted keys. It counts that digit's values among the keys
that begin as a wanted one does, and then walks through the counts. A *job* is a line with up to two
of its ranks, and so has up to four *targets*. Targets that begin alike share their counters.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ..builder.formula import INNER, OUTER, Size, ceil_div, most, symbol
from ..builder.instantiate import instantiate
from ..builder.kernel import Buffer, Cell, Cells, KernelBuilder, Route
from ..builder.values import (
    Expr,
    both,
    cast,
    const,
    dtype_of,
    equal,
    itemsize,
    lanes_of,
    larger,
    limit,
    nonzero,
    select,
    smaller,
    splat,
    unsigned,
)
from ..forms.pointwise import stride
from ..fused.program import Program
from .keys import from_key, like, to_key

_SHIFT = symbol("shift")
"""Where the pass's digit lies in a key."""
_SHORTEST = 1 << 15
"""Up to this length bisection is quicker."""
_LENGTH_PER_DIGIT = 32
"""In each job. With less, the counters would take nearly as much memory as the line."""

Find = Callable[[Expr, Expr, Expr], Sequence[Expr]]
"""From a job, a target's first slot and a rank, what `walk` gives for that target's counts."""


def is_one_selection(program: Program) -> bool:
    return [stage.kind for stage in program.stages] == ["input", "input", "rank"]


class Radix:
    def __init__(self, program: Program, digit_bits: int = 8) -> None:
        stage, self.digit_bits, self.digits = program.stages[-1], digit_bits, 1 << digit_bits
        (source, ranks), self._form = stage.row.inputs, stage.form
        self.name, self._ranks_name = program.inputs[source], program.inputs[ranks]
        self.dtype, self.n = program.graph.dtype_of(source), program.length(source)
        self._outputs = {index: name for (_, index), name in program.graph.output_names().items()}
        is_line = ranks in program.lengths
        self._ranks: Size = program.length(ranks) if is_line else 1
        self.targets = 4 if is_line else 2
        self.groups = ceil_div(2 * self._ranks, self.targets)
        """The jobs of each line."""
        self.jobs, self.slots = OUTER * INNER * self.groups, self.targets * self.digits
        self._bits = 8 * itemsize(self._form.dtype)
        self.shifts = range(0, self._bits, digit_bits)[::-1]
        """Of each pass's digit. The first may have fewer bits than the rest."""
        self.first_digits = 1 << (self._bits - self.shifts[0])
        self.word = "uint64" if self._bits == 64 else "uint32"
        self._key = self._form.dtype.replace("float", "int")
        self._sign = 0 if self._key.startswith("u") else 1 << (self._bits - 1)

    def route(self, when: Size, each_pass: Sequence[KernelBuilder]) -> Route:
        is_long = most(_SHORTEST + 1, _LENGTH_PER_DIGIT * self.digits * self.groups) <= self.n
        launches = [k.given(shift=shift) for shift in self.shifts for k in each_pass]
        return Route("radix", is_long & when, launches)

    def is_first(self, k: KernelBuilder) -> Expr:
        return k.let(equal(k.small(_SHIFT), self.shifts[0]))

    def _found(self, k: KernelBuilder, *, is_next: bool) -> tuple[Buffer, Expr]:
        """The digits found so far. Two arrays take turns, since a target reads its neighbours'."""
        count = self.jobs * self.targets
        start = k.size((_SHIFT // self.digit_bits + int(is_next)) % 2 * count)
        return k.temporary("prefixes", self.word, 2 * count), start

    def prefix(self, k: KernelBuilder, job: Expr, target: Expr | int) -> Expr:
        found, start = self._found(k, is_next=False)
        return k.let(select(self.is_first(k), 0, found[start + job * self.targets + target]))

    def slot(self, k: KernelBuilder, value: Expr, prefixes: Sequence[Expr]) -> Expr:
        """Among its job's counters, an element's; or a negative number if it has none."""
        term, lanes = self._form.term(k, value), lanes_of(value)
        key = k.let(cast(self.word, k.let(cast(unsigned(self._key), to_key(k, term)))))
        key = k.let((key ^ like(key, self._sign)) >> splat(k.size(_SHIFT, self.word), lanes))
        prefix, first = (
            k.let(key >> like(key, self.digit_bits)),
            splat(const(-self.digits, "int32"), lanes),
        )
        for target, wanted in reversed([*enumerate(prefixes)]):
            first = k.let(select(equal(prefix, wanted), target * self.digits, first))
        if "float" in dtype_of(term):
            first = k.let(select(k.dialect.is_nan(term), -self.digits, first))
        return k.let(first + cast("int32", key & like(key, self.digits - 1)))

    def narrow(self, k: KernelBuilder, index: Expr, find: Find) -> None:
        """Find the next digit of one of all the jobs' targets."""
        job, target = k.split(index, self.targets)
        line, group = k.split(job, k.size(self.groups))
        outer, inner = k.split(line, k.size(INNER))
        place, ranks = k.let(group * (self.targets // 2) + (target >> 1)), k.size(self._ranks)

        steps = [k.size(stride(self._ranks_name, axis)) for axis in range(3)]
        at = outer * steps[0] + smaller(place, ranks - 1) * steps[1] + inner * steps[2]
        wanted = smaller(larger(k.buffer(self._ranks_name, "int64")[at], 0), k.size(self.n))
        left = k.temporary("left", "int64", self.jobs * self.targets)
        rank = k.let(select(self.is_first(k), wanted + (target & 1), left[index]))

        prefix, first = self.prefix(k, job, target), const(0)
        for other in reversed(range(self.targets)):
            first = k.let(
                select(equal(self.prefix(k, job, other), prefix), other * self.digits, first)
            )
        digit, before, total = find(job, first, rank)
        left[index], (found, start) = rank - before, self._found(k, is_next=True)
        prefix = k.let((prefix << like(prefix, self.digit_bits)) | cast(self.word, digit))
        found[start + index] = prefix

        dtype, key = self._form.dtype, k.let(cast(self._key, prefix ^ like(prefix, self._sign)))
        (lowest,) = instantiate(k, [limit(dtype, largest=False)])
        term = k.let(select(nonzero(total), from_key(k, key, dtype), lowest))
        if self._form.is_spoilt_by_nan:  # the first pass counts every number
            numbers = k.temporary("numbers", "int64", self.jobs * self.targets)
            numbers[index] = count = k.let(select(self.is_first(k), total, numbers[index]))
            (nan,) = instantiate(k, [const(math.nan, dtype)])
            term = k.let(select(count < k.size(self.n), nan, term))
        for further, name in self._outputs.items():
            with k.when(both(equal(k.small(_SHIFT), 0), equal(target & 1, further), place < ranks)):
                k.buffer(name, dtype)[(outer * ranks + place) * k.size(INNER) + inner] = term


def walk(
    k: KernelBuilder, digits: int, count: Callable[[Expr], Expr], rank: Expr, at_once: int = 1
) -> list[Expr]:
    """The digit whose elements include that of a rank, how many come before those, and how many
    there are in all. It asks for `at_once` counts before it waits for any.

    The last digit that is in use takes any rank beyond the numbers.
    """
    total, chosen = Cell(k, const(0)), Cells(k, [const(0), const(0)])
    with k.loop(0, const(digits), at_once) as first:
        some = [k.let(first + i) for i in range(at_once)]
        for digit, amount in zip(some, [k.let(count(digit)) for digit in some], strict=True):
            before = total.get()
            is_reached = k.let(both(amount > 0, before <= rank))
            pairs = zip([digit, before], chosen.get(), strict=True)
            chosen.set([select(is_reached, new, old) for new, old in pairs])
            total.set(before + amount)
    return [*chosen.get(), total.get()]
