"""64-bit counts in device memory, to which many workgroups add."""

from __future__ import annotations

from ..builder.formula import Size, ceil_div
from ..builder.values import Expr, const
from ..forms.bins import Binning
from .workgroup import MAX_STEPS, GpuDialect, Workgroup


def most_steps(dialect: GpuDialect, binning: Binning) -> int:
    """Of a thread's loop over elements. A search is a loop inside that, whose steps count too."""
    return MAX_STEPS // 16 if binning.search and dialect.max_iterations else MAX_STEPS


def clearing(dialect: GpuDialect, name: str, size: Size) -> Workgroup:
    k = Workgroup(dialect, "clear", ceil_div(size, 256), 256)
    index = k.let(k.task * 256 + k.thread)
    with k.when(index < k.size(size)):
        k.buffer(name, "int64")[index] = const(0)
    return k


def add_to_count(k: Workgroup, name: str, index: Expr, amount: Expr) -> None:
    """Through its two words, carrying by hand."""
    words, low = k.buffer(name, "uint32"), k.let(index * 2)
    old = k.atomic_add(words, low, amount)
    with k.when(k.let(old + amount) < old):
        k.atomic_add(words, low + 1, const(1, "uint32"))
