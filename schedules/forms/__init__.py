"""What each template accepts.

A form reads the pieces that its templates need out of an expression, and checks all the rest. If
anything is not as the templates will compute it, the form raises `MismatchError`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

from tvm import te

from .bins import Binning
from .boxes import Boxes
from .fold import Fold
from .matching import MismatchError
from .medians import Medians
from .prefix import Scan
from .windows import Windows

__all__ = ["FORMS", "MismatchError", "claim"]

FORMS: dict[str, Callable[[Sequence[te.Tensor]], object]] = {
    "reduction": Fold,
    "scan": Scan,
    "window": Windows,
    "box": Boxes,
    "median": Medians,
    "histogram": Binning,
}


def claim(outputs: Sequence[te.Tensor]) -> str | None:
    """The family whose templates compute exactly this expression, if there is one."""
    for family, form in FORMS.items():
        with suppress(MismatchError):
            form(outputs)
            return family
    return None
