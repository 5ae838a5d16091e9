"""TIR expressions as GLSL."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from tvm import ir, tirx

from ...schedules.builder.values import Expr
from . import types
from .types import refusal

_OVERFLOWING = {tirx.Add: "+", tirx.Sub: "-", tirx.Mul: "*", tirx.LShift: "<<"}
_COMPARISONS = {tirx.EQ: "==", tirx.LT: "<", tirx.LE: "<=", tirx.GT: ">", tirx.GE: ">="}
_BITWISE = {tirx.BitwiseAnd: "&", tirx.BitwiseOr: "|", tirx.BitwiseXor: "^", tirx.RShift: ">>"}
_INFIX = _COMPARISONS | _BITWISE | {tirx.NE: "!="}
_LOGICAL = {
    tirx.And: "&&",
    tirx.Or: "||",
    tirx.BitwiseAnd: "&&",
    tirx.BitwiseOr: "||",
    tirx.BitwiseXor: "^^",
}
_BIT_CASTS = {
    ("float32", "int32"): "floatBitsToInt",
    ("float32", "uint32"): "floatBitsToUint",
    ("int32", "float32"): "intBitsToFloat",
    ("uint32", "float32"): "uintBitsToFloat",
    ("float64", "int64"): "doubleBitsToInt64",
    ("float64", "uint64"): "doubleBitsToUint64",
    ("int64", "float64"): "int64BitsToDouble",
    ("uint64", "float64"): "uint64BitsToDouble",
}
_LIBRARY = ("isnan", "fma", "tk_unlikely", "tk_sqrt", "tk_divide_in_range", "tk_from_float16")


def type_of(node: Expr) -> str:
    return str(node.ty.dtype)


def element_of(buffer: Expr) -> str:
    return str(buffer.ty.dtype.dtype)


class Expressions:
    """Prints expressions, and collects the lines of `main` and the types of its pointers."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.pointers: dict[str, str] = {}
        """For each buffer in device memory, the argument that holds its address."""
        self.references: dict[str, str] = {}
        """Declarations, by the name of the type."""
        self._depth, self._numbers = 1, count()
        self._named: ChainMap[str, str] = ChainMap()

    def line(self, text: str) -> None:
        self.lines.append("  " * self._depth + text)

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.line(f"{opening} {{")
        self._depth, self._named = self._depth + 1, self._named.new_child()
        yield
        self._depth, self._named = self._depth - 1, self._named.parents
        self.line("}")

    def define(self, dtype: str, name: str, text: str) -> None:
        """`precise` keeps a driver from reordering the arithmetic that compensated sums rely on."""
        qualifier = "precise " if dtype.startswith("float") else ""
        self.line(f"{qualifier}{types.held(dtype)} {name} = {text};")

    def named(self, dtype: str, text: str) -> str:
        """A new variable with this value, unless the text is a name or a number."""
        if text.replace("_", "").isalnum():
            return text
        name = f"t{next(self._numbers)}"
        self.define(dtype, name, text)
        return name

    def operand(self, node: Expr) -> str:
        """The value as it is now, in a form that may be repeated."""
        is_cell = isinstance(node, ir.expr.TensorLoad) and self(node).isidentifier()
        return self.named(type_of(node), f"({self(node)})" if is_cell else self(node))

    def place(self, buffer: Expr, index: Expr, *, writing: bool) -> str:
        """An element of a buffer, in its stored type."""
        name, dtype = buffer.name, element_of(buffer)
        if "x" in type_of(index):
            raise refusal("an access with a vector of indices")
        if name not in self.pointers:
            return name if is_variable(buffer) else f"{name}[{self(index)}]"
        size, kind = types.size(dtype), f"{'Write' if writing else 'Read'}_{dtype}"
        self.references[kind] = (
            f"layout(buffer_reference, std430, buffer_reference_align = {min(size, 16)}) "
            f"{'' if writing else 'readonly '}buffer {kind} {{ {types.stored(dtype)} value; }};"
        )
        return f"{kind}(uint64_t({self.pointers[name]} + int64_t({self(index)}) * {size}l)).value"

    def __call__(self, node: Expr) -> str:
        kind = type(node)
        if kind is ir.Var:
            return str(node.name)
        if kind is ir.Call:
            return self._call(node)
        dtype = type_of(node)
        if kind in (tirx.IntImm, tirx.FloatImm):
            return types.literal(dtype, node.value)
        if kind is ir.expr.TensorLoad:
            place, held = self.place(node.source, *node.indices, writing=False), types.held(dtype)
            return place if held == types.stored(dtype) else f"{held}({place})"
        if kind is tirx.Shuffle:
            return self._shuffle(node)
        if "x" in dtype:
            raise refusal(f"{kind.__name__} on vectors")
        if kind is tirx.Cast:
            return types.wrapped(dtype, f"{types.held(dtype)}({self(node.value)})")
        if kind is tirx.Select:  # unlike ?:, mix never branches
            return f"mix({self(node.false_value)}, {self(node.true_value)}, {self(node.condition)})"
        if kind in (tirx.Not, tirx.BitwiseNot):
            return types.wrapped(dtype, f"({'!' if dtype == 'bool' else '~'}{self(node.a)})")
        return self._binary(node, dtype)

    def _binary(self, node: Expr, dtype: str) -> str:
        kind = type(node)
        if dtype == "bool" and kind in _LOGICAL:  # glslang branches unless the second is a name
            return f"({self(node.a)} {_LOGICAL[kind]} {self.operand(node.b)})"
        if kind in _OVERFLOWING:
            text = f"({self(node.a)} {_OVERFLOWING[kind]} {self(node.b)})"
            return self.named(dtype, text) if "float" in dtype else types.wrapped(dtype, text)
        if kind in _INFIX:
            return f"({self(node.a)} {_INFIX[kind]} {self(node.b)})"
        if kind in (tirx.Min, tirx.Max):
            return f"{kind.__name__.lower()}({self(node.a)}, {self(node.b)})"
        if kind is tirx.Div and "float" in dtype:
            return f"tk_divide({self(node.a)}, {self(node.b)})"
        if kind in (tirx.Div, tirx.Mod) and "int" in dtype:
            a, b = self.operand(node.a), self.operand(node.b)
            is_long = dtype == "int64" and not isinstance(node.b, tirx.IntImm)
            text = f"tk_divide_long({a}, {b})" if is_long else f"{a} / {b}"
            if text not in self._named:
                self._named[text] = self.named(dtype, text)
            # GLSL leaves % undefined for negative operands.
            return self._named[text] if kind is tirx.Div else f"({a} - {self._named[text]} * {b})"
        raise refusal(f"a {kind.__name__} node")

    def _shuffle(self, node: Expr) -> str:
        lanes = []
        for vector in node.vectors:
            name, width = self.operand(vector), type_of(vector).partition("x")[2]
            lanes += [f"{name}.{lane}" for lane in "xyzw"[: int(width)]] if width else [name]
        chosen = ", ".join(lanes[index.value] for index in node.indices)
        return f"{types.held(type_of(node))}({chosen})"

    def _call(self, node: Expr) -> str:
        name, args = node.op.name.removeprefix("tirx."), list(node.args)
        if name in ("call_extern", "call_pure_extern"):
            name, args = args[0].value, args[1:]
        if name in _LIBRARY:
            return f"{name}({', '.join(map(self, args))})"
        if name == "reinterpret" and (pair := (type_of(args[0]), type_of(node))) in _BIT_CASTS:
            return f"{_BIT_CASTS[pair]}({self(args[0])})"
        if name == "handle_add_byte_offset":
            return f"({self(args[0])} + {self(args[1])})"
        if name == "large_uint_imm":
            return types.literal("uint64", args[0].value + (args[1].value << 32))
        if name == "tk_shuffle_xor":
            return f"subgroupShuffleXor({self(args[0])}, uint({self(args[1])}))"
        if name in ("tk_atomic_add", "tk_atomic_max"):
            (word,) = args[0].args
            place = self.place(word.source, *word.indices, writing=True)
            return f"atomic{name[-3:].title()}({place}, {self(args[1])})"
        if name == "tk_device_barrier":
            return f"{name}()"
        if name == "tvm_storage_sync" and args[0].value == "shared":
            return "barrier()"
        raise refusal(f"a call of {name}")


def is_variable(buffer: Expr) -> bool:
    """Whether it is a thread's own, of one element."""
    return bool(buffer.ty.storage_scope == "local" and buffer.ty.shape[0].value == 1)
