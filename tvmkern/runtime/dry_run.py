"""Planning a call without running it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..language.kernel import Kernel
from .layout import Layout, View
from .site import NoRouteError, Site, Step, host_array, layout_of, plan

_SPACING = 1 << 48


class DryRun(Site):
    """Plans every launch, but allocates, moves and runs nothing. Whatever it reads is zero."""

    _address = 1 << 60

    def empty(self, layout: Layout) -> View:
        self._address += _SPACING
        return View(self.backend, self._address, layout, None)

    def upload(self, host: np.ndarray[Any, Any]) -> View:
        return self.empty(layout_of(host).compact())

    constant = upload

    def warn(self, message: str) -> None:
        """The call itself will."""

    def write(self, view: View, host: np.ndarray[Any, Any]) -> View:
        return view

    def read(self, view: View) -> np.ndarray[Any, Any]:
        host = host_array(view.layout.compact())
        host[...] = 0
        return host  # type: ignore[no-any-return]

    def run(
        self, kernel: Kernel, operands: Sequence[View], *, watch: bool = False, **symbols: float
    ) -> bool:
        skews = tuple(view.address & 15 for view in operands)
        launches = plan(self.backend, kernel, tuple(symbols.items()), skews)
        if launches is None:
            raise NoRouteError
        self.steps.append(Step(kernel, launches, None, operands))
        return False
