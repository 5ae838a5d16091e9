"""Where the lanes of a vector, or a GPU's thread, read and write."""

from __future__ import annotations

from dataclasses import dataclass

from .formula import Size
from .values import Expr


@dataclass(frozen=True)
class Mask:
    """Which lanes count, or on a GPU whether this thread does."""

    holds: Expr
    count: Expr | None = None
    """If they are the first so many lanes, that number."""


@dataclass(frozen=True)
class Address:
    """An index into flat memory: of the first lane, with the step to the next; or of each lane."""

    index: Expr
    step: Size = 0
    pitch: Size | None = None
    """For lanes that lie across lines, the step to the lines' next place."""
