"""Kernels that users write: from a NumPy function of one line to a graph of the language.

The function is called once with a `Line` for each array. A `Line` looks like one line, and holds a
tracer for all of them.
"""

from . import (  # noqa: F401  (importing these fills `forms.FORMS`)
    accumulations,
    arrangements,
    calculus,
    histograms,
    indexing,
    operations,
    order,
    products,
    protocols,
    reductions,
)
from .decorator import kernel
from .loops import iterate, recur

__all__ = ["iterate", "kernel", "recur"]
