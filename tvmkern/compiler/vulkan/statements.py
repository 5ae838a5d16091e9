"""A TIR device function as a GLSL compute shader.

Its arguments are 64-bit words in one uniform buffer: the number of tasks, then the function's own.
Pointers are buffer device addresses. Tasks are folded into a grid of two dimensions.
"""

from __future__ import annotations

import re

from tvm import ir, tirx

from ...schedules.builder.values import Expr
from . import types
from .expressions import Expressions, element_of, is_variable, type_of
from .library import prelude
from .types import refusal

_MAX_WORDS = 256
"""What the runtime has room for in each launch."""
_INDICES = {"threadIdx.x": "int(gl_LocalInvocationID.x)", "blockIdx.x": "int(workgroup)"}


def shader(function: tirx.PrimFunc) -> str:
    printer, names = _Statements(), [parameter.name for parameter in function.params]
    if len(names) >= _MAX_WORDS:
        raise refusal(f"a function of {len(names)} arguments")
    printer.line("uint workgroup = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;")
    printer.line("if (workgroup >= uint(given.tasks)) return;")
    for name in names:
        printer.define("int64", name, f"given.{name}")
    printer.run(function.body)
    words = ", ".join(["tasks", *names])
    lines = [
        f"layout(local_size_x = {printer.threads}) in;",
        f"layout(std140, binding = 0) uniform Arguments {{ int64_t {words}; }} given;",
        *printer.references.values(),
        *printer.shared,
        "void main() {",
        *printer.lines,
        "}\n",
    ]
    body = "\n".join(lines)
    if "tk_device_barrier" in body:  # its threads read what the others have written to memory
        body = re.sub(r"(readonly )?buffer (Read|Write)_", r"coherent buffer \2_", body)
    return prelude(body) + body


class _Statements(Expressions):
    def __init__(self) -> None:
        super().__init__()
        self.threads = 1
        self.shared: list[str] = []

    def run(self, node: Expr) -> None:
        match node:
            case tirx.Bind() if isinstance(node.var.ty, ir.PointerType):
                self.define("int64", node.var.name, self(node.value))
            case tirx.Bind():
                self.define(type_of(node.var), node.var.name, self(node.value))
            case tirx.SeqStmt():
                for statement in node.seq:
                    self.run(statement)
            case tirx.BufferStore():
                self._store(node)
            case tirx.IfThenElse():
                condition = self(node.condition)
                hint = "[[dont_flatten]] " * condition.startswith("tk_unlikely")
                self._nested(f"{hint}if ({condition})", node.then_case)
                if node.else_case is not None:
                    self._nested("else", node.else_case)
            case tirx.For() if node.kind in (tirx.ForKind.SERIAL, tirx.ForKind.UNROLLED):
                self._loop(node)
            case tirx.While():
                with self.block("while (true)"):
                    self.line(f"if (!{self(node.condition)}) break;")
                    self.run(node.body)
            case tirx.Evaluate():
                self.line(f"{self(node.value)};")
            case tirx.AllocBuffer():
                self._allocate(node.buffer)
            case tirx.DeclBuffer():
                self.pointers[node.buffer.name] = node.data.name
            case tirx.AttrStmt(attr_key="thread_extent") if node.node.thread_tag in _INDICES:
                if node.node.thread_tag == "threadIdx.x":
                    self.threads = node.value.value
                self.define("int32", node.node.var.name, _INDICES[node.node.thread_tag])
                self.run(node.body)
            case _:
                raise refusal(f"this {type(node).__name__} node")

    def _nested(self, opening: str, body: Expr) -> None:
        with self.block(opening):
            self.run(body)

    def _store(self, node: Expr) -> None:
        dtype, value = element_of(node.buffer), self(node.value)
        if types.stored(dtype) != types.held(dtype) and not is_variable(node.buffer):
            value = f"{types.stored(dtype)}({value})"
        self.line(f"{self.place(node.buffer, *node.indices, writing=True)} = {value};")

    def _loop(self, node: Expr) -> None:
        index, dtype = node.loop_var.name, type_of(node.loop_var)
        start = self.operand(node.min)
        stop = self.named(dtype, f"{start} + {self(node.extent)}")
        step = types.literal(dtype, 1) if node.step is None else self.operand(node.step)
        opening = (
            f"for ({types.held(dtype)} {index} = {start}; {index} < {stop}; {index} += {step})"
        )
        # Schedules unroll what is worth it; a driver unrolling the rest only delays a first launch.
        hint = "unroll" if node.kind == tirx.ForKind.UNROLLED else "dont_unroll"
        self._nested(f"[[{hint}]] {opening}", node.body)

    def _allocate(self, buffer: Expr) -> None:
        dtype, scope = element_of(buffer), buffer.ty.storage_scope
        array = f"{types.stored(dtype)} {buffer.name}[{buffer.ty.shape[0].value}];"
        if scope == "shared":
            self.shared.append(f"shared {array}")
        elif scope == "local":
            self.line(f"{types.held(dtype)} {buffer.name};" if is_variable(buffer) else array)
        else:
            raise refusal(f"an array in {scope} memory")
