"""Radix selection, for lines too long for one thread or workgroup, or for the cache.

Each pass finds the next byte of the wanted keys. It counts that byte's values among the keys that
begin as a wanted one does, and then walks through the counts. A *job* is a line with up to two of
its ranks, and so has up to four *targets*. Targets that begin alike share their counters.
"""

from __future__ import annotations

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

RADIX = 256
_SHIFT = symbol("shift")
"""Where the pass's byte lies in a key."""
_SHORTEST = 1 << 15
"""Up to this length bisection is quicker."""
_LENGTH_PER_JOB = 1 << 13
"""With less, the counters would take nearly as much memory as the line."""


def is_one_selection(program: Program) -> bool:
    return [stage.kind for stage in program.stages] == ["input", "input", "rank"]


class Radix:
    def __init__(self, program: Program) -> None:
        stage = program.stages[-1]
        (source, ranks), self._form = stage.row.inputs, stage.form
        self.name, self._ranks_name = program.inputs[source], program.inputs[ranks]
        self.dtype, self.n = program.graph.dtype_of(source), program.length(source)
        self._outputs = {index: name for (_, index), name in program.graph.output_names().items()}
        is_line = ranks in program.lengths
        self._ranks: Size = program.length(ranks) if is_line else 1
        self.targets = 4 if is_line else 2
        self.groups = ceil_div(2 * self._ranks, self.targets)
        """The jobs of each line."""
        self.jobs, self.slots = OUTER * INNER * self.groups, self.targets * RADIX
        self._bits = 8 * itemsize(self._form.dtype)
        self.word = "uint64" if self._bits == 64 else "uint32"
        self._key = self._form.dtype.replace("float", "int")
        self._sign = 0 if self._key.startswith("u") else 1 << (self._bits - 1)

    def route(self, when: Size, each_pass: Sequence[KernelBuilder]) -> Route:
        is_long = most(_SHORTEST + 1, _LENGTH_PER_JOB * self.groups) <= self.n
        shifts = range(self._bits - 8, -1, -8)
        launches = [k.given(shift=shift) for shift in shifts for k in each_pass]
        return Route("radix", is_long & when, launches)

    def _is_first(self, k: KernelBuilder) -> Expr:
        return k.let(equal(k.small(_SHIFT), self._bits - 8))

    def _found(self, k: KernelBuilder, *, is_next: bool) -> tuple[Buffer, Expr]:
        """The bytes found so far. Two arrays take turns, since a target reads its neighbours'."""
        count = self.jobs * self.targets
        start = k.size((_SHIFT // 8 + int(is_next)) % 2 * count)
        return k.temporary("prefixes", self.word, 2 * count), start

    def prefix(self, k: KernelBuilder, job: Expr, target: Expr | int) -> Expr:
        found, start = self._found(k, is_next=False)
        return k.let(select(self._is_first(k), 0, found[start + job * self.targets + target]))

    def slot(self, k: KernelBuilder, value: Expr, prefixes: Sequence[Expr]) -> Expr:
        """Among its job's counters, an element's; or a negative number if it has none."""
        term, lanes = self._form.term(k, value), lanes_of(value)
        key = k.let(cast(self.word, k.let(cast(unsigned(self._key), to_key(k, term)))))
        key = k.let((key ^ like(key, self._sign)) >> splat(k.size(_SHIFT, self.word), lanes))
        prefix, first = k.let(key >> like(key, 8)), splat(const(-RADIX, "int32"), lanes)
        for target, wanted in reversed([*enumerate(prefixes)]):
            first = k.let(select(equal(prefix, wanted), target * RADIX, first))
        if "float" in dtype_of(term):
            first = k.let(select(k.dialect.is_nan(term), -RADIX, first))
        return k.let(first + cast("int32", key & like(key, RADIX - 1)))

    def narrow(
        self, k: KernelBuilder, index: Expr, count: Callable[[Expr, Expr], Expr], at_once: int = 1
    ) -> None:
        """Find the next byte of one of all the jobs' targets, from `count(job, slot)`.

        It asks for `at_once` counts before it waits for any.
        """
        job, target = k.split(index, self.targets)
        line, group = k.split(job, k.size(self.groups))
        outer, inner = k.split(line, k.size(INNER))
        place, ranks = k.let(group * (self.targets // 2) + (target >> 1)), k.size(self._ranks)

        steps = [k.size(stride(self._ranks_name, axis)) for axis in range(3)]
        at = outer * steps[0] + smaller(place, ranks - 1) * steps[1] + inner * steps[2]
        wanted = smaller(larger(k.buffer(self._ranks_name, "int64")[at], 0), k.size(self.n))
        left = k.temporary("left", "int64", self.jobs * self.targets)
        rank = k.let(select(self._is_first(k), wanted + (target & 1), left[index]))

        prefix, first = self.prefix(k, job, target), const(0)
        for other in reversed(range(self.targets)):
            first = k.let(select(equal(self.prefix(k, job, other), prefix), other * RADIX, first))
        # The last byte that is in use takes any rank beyond the numbers.
        total, chosen = Cell(k, const(0)), Cells(k, [const(0), const(0)])
        with k.loop(0, const(RADIX), at_once) as least_byte:
            bytes_ = [k.let(least_byte + i) for i in range(at_once)]
            amounts = [k.let(count(job, k.let(first + byte))) for byte in bytes_]
            for byte, amount in zip(bytes_, amounts, strict=True):
                before = total.get()
                is_reached = k.let(both(amount > 0, before <= rank))
                pairs = zip([byte, before], chosen.get(), strict=True)
                chosen.set([select(is_reached, new, old) for new, old in pairs])
                total.set(before + amount)
        byte, before = chosen.get()
        left[index], (found, start) = rank - before, self._found(k, is_next=True)
        prefix = found[start + index] = k.let((prefix << like(prefix, 8)) | cast(self.word, byte))

        dtype, key = self._form.dtype, k.let(cast(self._key, prefix ^ like(prefix, self._sign)))
        (lowest,) = instantiate(k, [limit(dtype, largest=False)])
        term = k.let(select(nonzero(total.get()), from_key(k, key, dtype), lowest))
        for further, name in self._outputs.items():
            with k.when(both(equal(k.small(_SHIFT), 0), equal(target & 1, further), place < ranks)):
                k.buffer(name, dtype)[(outer * ranks + place) * k.size(INNER) + inner] = term
