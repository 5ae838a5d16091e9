"""Running kernels on a chunk: from inside one of Dask's tasks, or on a piece of a host array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import dispatch
from .._errors import KernelNotBuiltError
from ..language.definition import Definition
from ..runtime.cpu import threads
from ..store import advice

Block = Any
"""A NumPy array or scalar."""
Index = tuple[int, ...]


def task(work: Callable[..., Any], *inputs: Any) -> Any:
    """Dask gives each core a task already, so the kernels stay on the task's thread."""
    with threads.alone(), np.errstate(all="ignore"):
        return work(*inputs)


class Call(NamedTuple):
    """What a task must know of the user's call."""

    name: str
    """The public operation's."""
    dtypes: tuple[str, ...]
    """With the name, what `tvmkern build` must be told to provide its modules."""
    device: str | None
    is_users: bool = False
    """Whether only `tk.build` provides its modules, as for a user's kernel."""
    downloads: bool = True
    """If not, results that a GPU has computed come as `tk.Array`s."""

    def run(self, definition: Definition, *blocks: Block, **options: Any) -> Any:
        """Some part of the call, on chunks."""
        placed = options if self.device is None else options | {"device": self.device}
        try:
            return dispatch.call(definition, blocks, placed, downloads=self.downloads)
        except KernelNotBuiltError as error:
            if (miss := advice.miss_of(error)) is None:
                raise
            named = miss._replace(op=self.name, dtypes=self.dtypes, is_users=self.is_users)
            raise named.error() from None
