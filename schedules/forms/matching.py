"""The checks that every form is made of: shapes, reduce axes, and what each stage reads."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tvm import ir, te, tirx

from ..builder.instantiate import is_supported
from ..builder.kernel import FLAG
from ..builder.nodes import Inliner, call_name, loop_variables, operands, same
from ..builder.values import HALVES, Expr, dtype_of
from .stages import ReduceStage, element_type, results, upstream

Places = Mapping[te.Tensor, Sequence[Expr | int]]
"""The stages that a template supplies, each with the only indices at which it may be read."""

_SHAPE = ("outer", "n", "inner")
_LAUNCH_SIZES = (*_SHAPE, "batch", "units")
_OWN_BUFFERS = (FLAG, "partial", "state", "counters")
"""How the names of the templates' own buffers begin."""


class MismatchError(ValueError):
    """The expression is not of a template's form."""


def require(condition: object, rule: str) -> None:
    if not condition:
        raise MismatchError(f"the expression breaks a template's rule: {rule}")


def axes(tensor: te.Tensor) -> list[Expr]:
    """The variables that index a stage."""
    return [axis.var for axis in tensor.op.axis]


class Matcher:
    """An expression with one input `x[outer, n, inner]`, besides any one-dimensional tables.

    With `beside`, it has a second input of that name and the same shape.
    """

    def __init__(self, outputs: Sequence[te.Tensor], beside: str | None = None) -> None:
        stages = list(upstream(outputs))
        given = [each for each in stages if isinstance(each.op, te.PlaceholderOp)]
        self.tables = [each for each in given if each.ndim == 1]
        lines = [each for each in given if each.ndim != 1]
        self.beside = [each for each in lines if each.op.name == beside]
        lines = [each for each in lines if each.op.name != beside]
        require([each.op.name for each in lines] == ["x"], "the one input is named x")
        (self.x,) = lines
        sizes = [(getattr(size, "name", None), dtype_of(size)) for size in self.x.shape]
        require(sizes == [(name, "int64") for name in _SHAPE], "x is (outer, n, inner)")
        self.outer, self.n, self.inner = self.x.shape
        require(all(same(each.shape, self.x.shape) for each in self.beside), "inputs are alike")

        self.results = results(outputs)
        self.checks = [each for each in outputs if each.op.tag == "check"]
        require(self.results, "there is a result")
        require(all(element_type(each) == "bool" for each in self.checks), "checks are boolean")
        names = [each.op.name for each in (*given, *self.results)]
        require(len(set(names)) == len(names), "operands have different names")
        require(not any(name.startswith(_OWN_BUFFERS) for name in names), "no name is reserved")

        self._loops = set(loop_variables(stages))
        self.scalars: dict[str, str] = {}
        """The type of each run-time scalar met so far. A launch knows them by name alone."""

    def scalar(self, node: Expr, name: str, dtype: str) -> None:
        """Require the run-time scalar that a template's launches know as `name`."""
        is_named = isinstance(node, ir.Var) and node.name == name and dtype_of(node) == dtype
        require(is_named and node not in self._loops, f"the scalar is the {dtype} {name!r}")

    def map(self, tensor: te.Tensor, shape: Sequence[Expr | int]) -> list[Expr]:
        """Require a stage of that shape that reduces nothing. Gives its axes."""
        require(_is_map(tensor), f"{tensor.op.name} is computed, and reduces nothing")
        require(same(tensor.shape, shape), f"{tensor.op.name} has the expected shape")
        return axes(tensor)

    def reduction(self, tensor: te.Tensor, shape: Sequence[Expr | int]) -> ReduceStage:
        """Require a stage of that shape that reduces all of one axis, from 0 to its `extent`."""
        name, body = tensor.op.name, getattr(tensor.op, "body", [None])[0]
        require(isinstance(body, tirx.Reduce) and len(body.axis) == 1, f"{name} reduces one axis")
        require(same(tensor.shape, shape), f"{name} has the expected shape")
        require(same(body.axis[0].dom.min, 0), f"{name} reduces from 0")
        require(same(body.condition, 1) and not body.init, f"{name} has no condition or start")
        stage = ReduceStage(tensor)
        require(not {"bool", *HALVES} & {*stage.dtypes}, f"{name} has a type to compute in")
        combiner = stage.combiner
        self.reads(combiner.identity_element, {})
        self.reads(combiner.result, {}, [*combiner.lhs, *combiner.rhs])
        require(not stage.is_lawless, f"{name}'s combiner commutes and has its identity")
        return stage

    def reads(
        self,
        expressions: Iterable[Expr],
        places: Places,
        variables: Sequence[Expr] = (),
        tables: Sequence[te.Tensor] = (),
    ) -> None:
        """Require arithmetic on nothing but `places`, `variables`, `tables` and run-time scalars.

        Maps in between are followed, since `instantiate` inlines them. Each must have the shape of
        one of `places`, and be read there.
        """
        roots, supplied, inlined = list(expressions), set(variables), Inliner()
        pending, seen = list(roots), set()
        while pending:
            node = pending.pop()
            if node.__chandle__() in seen:
                continue
            seen.add(node.__chandle__())
            if isinstance(node, ir.Var):
                require(node in supplied or self._is_scalar(node), f"no use of {node.name}")
            elif call_name(node) != "tensor_load":
                require(is_supported(node), f"no {call_name(node) or type(node).__name__}")
                pending += operands(node)
            else:
                tensor, *indices = operands(node)
                name = tensor.op.name
                if tensor in places:
                    require(same(indices, places[tensor]), f"{name} is read at the expected place")
                elif tensor in tables:
                    pending += indices
                else:
                    fits = any(
                        same(tensor.shape, each.shape) and same(indices, place)
                        for each, place in places.items()
                    )
                    require(_is_map(tensor) and fits, f"{name} is not read here")
                    pending.append(inlined(tensor, indices))

    def _is_scalar(self, var: Expr) -> bool:
        if var in self._loops or var.name in _LAUNCH_SIZES:
            return False
        return self.scalars.setdefault(var.name, dtype_of(var)) == dtype_of(var)


def _is_map(tensor: te.Tensor) -> bool:
    return isinstance(tensor.op, te.ComputeOp) and not tensor.op.reduce_axis
