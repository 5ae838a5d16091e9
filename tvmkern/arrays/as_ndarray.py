"""The rest of `np.ndarray`'s interface, for a `tk.Array` on the CPU, through NumPy's view of it.

Programs rely on it, since they take the result of `np.abs(a)` and its like for NumPy's array.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

_OPERATIONS = ("argmax", "argmin", "cumsum", "max", "mean", "min", "std", "sum", "var")
_ON_ANY_DEVICE = {
    **{name: f"tk.{name}(x)" for name in _OPERATIONS},
    **{name: f"np.{name}(x, ...)" for name in ("clip", "round")},
    **dict.fromkeys(("any", "all"), "tk.count_nonzero(x)"),
    **dict.fromkeys(("ravel", "flatten"), "x.reshape(-1)"),
    "copy": "x.astype(x.dtype)",
}
_LEFT_OUT = ("base", "resize", "setflags")
"""These would tell of, or change, the passing view and not the array."""


def host_view(array: Any, wanted: str, instead: str = "", error: Any = TypeError) -> Any:
    """NumPy's view of an array on the CPU. For any other, an error that names what was `wanted`."""
    if (backend := array._view.backend).kind == "cpu":
        return array.numpy()
    advice = f"use {instead}, or " if instead else ""
    raise error(f"a tk.Array on {backend} has no {wanted}; {advice}copy it with .numpy()")


def _attribute(name: str) -> property:
    instead = _ON_ANY_DEVICE.get(name, "")
    return property(
        lambda self: getattr(host_view(self, f".{name}", instead, AttributeError), name)
    )


def _method(function: Callable[..., Any], wanted: str, instead: str = "") -> Callable[..., Any]:
    return lambda self, *args: function(host_view(self, wanted, instead), *args)


class AsNdarray:
    """Each public attribute of `np.ndarray`, and the protocols that a GPU's array cannot have."""

    __slots__ = ()

    __setitem__ = _method(operator.setitem, "item assignment", "np.where, or out=")
    __contains__ = _method(operator.contains, "`in`", "tk.count_nonzero(x == value)")
    __index__ = _method(operator.index, "use as an index", "int(x)")
    __round__ = _method(lambda x, *digits: round(x[()], *digits), "round()", "np.round(x)")
    __matmul__ = _method(operator.matmul, "@")
    __rmatmul__ = _method(lambda x, other: other @ x, "@")


for _name in dir(np.ndarray):
    if not _name.startswith("_") and _name not in _LEFT_OUT:
        setattr(AsNdarray, _name, _attribute(_name))
