"""The two-level form in which every reduction is written.

A slice is cut into runs. `within` reduces each run, in narrow and cheap arithmetic that is safe
for so few elements; `across` merges the runs' results in wide or compensated arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import tvm_ffi
from tvm import ir, te, tirx

from .reducers import Reducer, Values, below
from .scalars import Expr, bits, cast, element_type, widen
from .scope import Scope


class Slices:
    """The slices `x[o, :, c]`. Its expressions speak of one slice, one run and one element."""

    def __init__(self, x: te.Tensor, scope: Scope) -> None:
        self.x, self.dtype, self.run, self._scope = x, element_type(x), scope.run, scope
        self.outer, self.n, self.inner = self.x.shape
        self.runs = (self.n + (self.run - 1)) // self.run
        self._o, self._b, self._k, self._c = (te.var(name, "int64") for name in "obkc")
        self._stages: list[tuple[Reducer, Expr, Expr]] = []

        self.raw = self.x(self._o, self._b * self.run + self._k, self._c)
        self.element = widen(self.raw)
        """The element, in a type that can be computed with."""

        narrow = "int16" if bits(self.dtype) <= 16 else "int32"
        self.offset = _stage([self.run], lambda k: cast(narrow, k), "offset")(self._k)
        """The element's place in its run."""

        sizes = _stage(
            [self.runs],
            lambda b: cast("int32", tirx.min(self.n - b * self.run, self.run)),
            "length",
        )
        self.length = sizes(self._b)
        """How many elements the run has."""

        self._positions = _stage(
            [self.runs, self.run + 1], lambda b, k: b * self.run + k, "position"
        )

    def position(self, offset: Expr) -> Expr:
        """The place in the slice of the run's element at `offset`."""
        return self._positions(self._b, cast("int64", offset))

    def within(self, reducer: Reducer, value: Expr, tag: str = "run") -> Expr:
        """`value` reduced over the elements of the run."""
        for known_reducer, known_value, result in self._stages:
            if known_reducer is reducer and tvm_ffi.structural_equal(known_value, value):
                return result

        def run(o: Expr, b: Expr, c: Expr) -> Values:
            k = below(tirx.min(self.n - b * self.run, self.run))
            return reducer(self._at([value], o, c, b, k.var), k)

        tensor = _stage([self.outer, self.runs, self.inner], run, tag, reducer)
        result = tensor(self._o, self._b, self._c)
        self._stages.append((reducer, value, result))
        return result

    def guard(self, condition: Expr) -> Expr:
        """A condition that few runs meet. An expression may have one."""
        shape = [self.outer, self.runs, self.inner]
        tensor = _stage(shape, lambda o, b, c: self._at([condition], o, c, b)[0], "guard")
        return tensor(self._o, self._b, self._c)

    def again(self, reducer: Reducer, value: Expr) -> Expr:
        """As `within`, for a result that is used only where the guard holds."""
        return self.within(reducer, value, "rerun")

    def across(self, reducer: Reducer, *values: Expr) -> Values:
        """`values` reduced over the runs of the slice."""
        b = below(self.runs)

        def total(o: Expr, _: Expr, c: Expr) -> Values:
            return reducer(self._at(values, o, c, b.var), b)

        tensors = _stage([self.outer, 1, self.inner], total, "total", reducer)
        return [tensor(self._o, tirx.const(0, "int64"), self._c) for tensor in _listed(tensors)]

    def before(self, reducer: Reducer, *values: Expr) -> Values:
        """`values` reduced over the runs before this one."""

        def total(o: Expr, b: Expr, c: Expr) -> Values:
            earlier = below(b)
            return reducer(self._at(values, o, c, earlier.var), earlier)

        tensors = _stage([self.outer, self.runs, self.inner], total, "total", reducer)
        return [tensor(self._o, self._b, self._c) for tensor in _listed(tensors)]

    def so_far(self, reducer: Reducer, value: Expr) -> Expr:
        """`value` reduced over the run up to this element; without it if `exclusive` is set."""
        exclusive = self._scope.scalar("exclusive", "int64")

        def prefix(o: Expr, j: Expr, c: Expr) -> Values:
            k = below(j % self.run + 1 - exclusive)
            return reducer(self._at([value], o, c, j // self.run, k.var), k)

        tensor = _stage(self.x.shape, prefix, "prefix", reducer)
        return tensor(self._o, self._b * self.run + self._k, self._c)

    def per_slice(self, name: str, value: Expr, tag: str = "") -> te.Tensor:
        """An output with one value for each slice."""
        shape = [self.outer, tirx.const(1, "int64"), self.inner]
        return te.compute(shape, lambda o, _, c: self._at([value], o, c)[0], name, tag)

    def results(self, *values: Expr) -> list[te.Tensor]:
        """The primitive's results, where each has one value for each slice."""
        return [self.per_slice(*named) for named in zip(self._scope.names, values, strict=True)]

    def per_element(self, name: str, value: Expr) -> te.Tensor:
        """An output with one value for each element."""
        return te.compute(
            self.x.shape,
            lambda o, j, c: self._at([value], o, c, j // self.run, j % self.run)[0],
            name,
        )

    def _at(self, values: Values, *indices: Expr) -> list[Expr]:
        places = dict(zip((self._o, self._c, self._b, self._k), indices, strict=False))
        substitute = (ir.Var, lambda var: places.get(var, var))
        return [tvm_ffi.structural_map(tirx.convert(value), substitute) for value in values]


def _stage(
    shape: Sequence[Expr], body: Callable[..., Expr], tag: str, reducer: Reducer | None = None
) -> te.Tensor:
    extents = [tirx.const(x, "int64") if isinstance(x, int) else x for x in shape]
    return te.compute(extents, body, tag, tag, attrs=reducer.attrs if reducer else None)


def _listed(tensors: te.Tensor | Sequence[te.Tensor]) -> Sequence[te.Tensor]:
    return [tensors] if isinstance(tensors, te.Tensor) else tensors
