"""What a primitive's expression is told besides its inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tvm import te

from .scalars import Expr

LONGEST_RUN = 4096
"""The most elements that a run's narrow arithmetic is safe for."""

Outputs = list[te.Tensor]
"""A primitive's results, then its checks: conditions that raise the call's flag where true."""


@dataclass(frozen=True)
class Scope:
    result: str
    """The dtype asked for."""
    names: Sequence[str]
    """For the results."""
    run: int
    """How many elements a reduction takes at its first level. The schedule chooses."""
    suffix: str
    scalars: dict[str, Expr]
    """Those of the whole expression, by name."""
    shape: Sequence[Expr] = ()
    """Of its result."""
    detail: str = ""
    """The row's: what is compiled in."""

    def scalar(self, name: str, dtype: str) -> Expr:
        """A value that is given at run time."""
        name += self.suffix
        return self.scalars.setdefault(name, te.var(name, dtype))
