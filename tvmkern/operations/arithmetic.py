"""Integer arithmetic that stops at the dtype's limits. It broadcasts; one operand may be an int."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..language import dtypes
from ..language.functions import table
from ..language.tracer import Tracer, mapped
from .operation import Operand, Out, Where, operation


def _saturating(op: str, a: Tracer | int, b: Tracer | int) -> Tracer:
    dtype, *others = types = [x.dtype for x in (a, b) if isinstance(x, Tracer)]
    for each in types:
        if each not in dtypes.INTEGERS:
            raise TypeError(f"{op} takes integers, not {each}")
    if others and others[0] != dtype:
        raise TypeError(f"{op} needs operands of one dtype, not {dtype} and {others[0]}")

    def array(x: Tracer | int) -> Tracer:
        """An int is uploaded, so that the module for two arrays serves it too."""
        if isinstance(x, Tracer):
            return x
        if not np.iinfo(dtype).min <= x <= np.iinfo(dtype).max:
            raise OverflowError(f"{op}: {x} does not fit {dtype}")
        return table(x, dtype)

    return mapped(op, dtype, array(a), array(b))


@operation
def saturating_add(a: Operand, b: Operand, *, out: Out = None, device: Where = None) -> Any:
    """The saturating sum: `a + b`, held within the range of their one integer dtype.

    >>> tk.saturating_add(np.uint8([100, 200]), 100).tolist()
    [200, 255]
    """
    return _saturating("saturating_add", a, b)


@operation
def saturating_sub(a: Operand, b: Operand, *, out: Out = None, device: Where = None) -> Any:
    """The saturating difference: `a - b`, held within the range of their one integer dtype.

    >>> tk.saturating_sub(np.int8([0, 5]), np.int8([-128, 6])).tolist()
    [127, -1]
    """
    return _saturating("saturating_sub", a, b)
