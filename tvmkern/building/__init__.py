"""Building ahead of time: `tk.build`, and what it shares with the commands."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from .._errors import warn


def build(
    f: Callable[..., Any],
    /,
    *arguments: Any,
    target: str | Iterable[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> None:
    """Build the modules that `f(*arguments, **options)` can launch, for any shape and layout.

    `f` is a kernel, an operation, or one of NumPy's elementwise functions, for `tk.Array`s. The
    arguments are examples, on which nothing runs. `target` is one, such as "cuda:sm_90", or a list;
    by default, the hardware here. The modules go into the cache, and into the bundle `out`.

    >>> doubled = tk.kernel(lambda y: y * 2)
    >>> tk.build(doubled, np.empty((10, 500), np.float32), target="cpu")
    """
    # A program that only runs modules is spared these imports.
    from .. import selection
    from . import examples, modules

    needs = selection.needs_of(examples.of_call(f, arguments, options))
    if target is None:
        here = modules.detected_targets(warn, options.get("device"))
        targets = [each for each in here if not needs.lacking(each)]
    else:
        is_several = isinstance(target, Iterable) and not isinstance(target, str)
        if not (targets := modules.named_targets(target if is_several else [target])):
            raise ValueError("target is empty; leave it out to build for the hardware here")
    folder = None if out is None else Path(out).expanduser()
    modules.build({each: needs.on(each) for each in targets}, folder)
