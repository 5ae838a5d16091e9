"""Large NumPy arrays that kernels cannot read where they lie, taken a piece at a time.

They are byte-swapped or misaligned, or bound for a GPU. Pieces are computed as Dask's chunks are,
so that only a few are ever copied or uploaded at once.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...language.definition import Definition
from ...runtime import devices

if TYPE_CHECKING:
    from .jobs import Job

CLEANED_BYTES = 1 << 22
"""Of a piece that is copied for the CPU. Its result may be twice as large."""
UPLOADED_BYTES = 1 << 28
OVERLAPPED_BYTES, _FEWEST_OVERLAPPED = 1 << 27, 4
"""Of a piece that a GPU has no need of but to overlap its copies, and how many must be filled."""
_SHARE_OF_GPU = 4
"""A call is cut if its arrays would fill more than one such part of a GPU's memory."""
_MOST_GROWTH = 16
"""A call's arrays are seldom more than so many times as large as its inputs."""
_ARRAYS = (np.ndarray, np.memmap)


def _is_clean(x: Any) -> bool:
    return bool(x.dtype.isnative and x.flags.aligned)


def job_for(
    definition: Definition,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    most_bytes: int | None = None,
) -> Job | None:
    """None if the call need not be cut, or cannot be. With `most_bytes`, any larger one is cut
    where its pieces are independent."""
    arrays = [x for x in (*args, *kwargs.values()) if type(x) in _ARRAYS]
    large = [x for x in arrays if x.nbytes > CLEANED_BYTES]
    if not large:
        return None
    is_clean, backend = all(map(_is_clean, large)), devices.resolve(kwargs.get("device") or "cpu")
    room = math.inf if backend.kind == "cpu" else backend.capacity // _SHARE_OF_GPU
    surely_fits = sum(x.nbytes for x in arrays) * _MOST_GROWTH <= room
    is_long = max(x.nbytes for x in large) >= _FEWEST_OVERLAPPED * OVERLAPPED_BYTES
    may_overlap = backend.overlaps_copies and is_long
    if is_clean and surely_fits and most_bytes is None and not may_overlap:
        return None
    from .jobs import Job

    operands, options = definition.bind(args, kwargs)
    if any(
        x is not None and type(x) not in _ARRAYS for x in (*operands.values(), kwargs.get("out"))
    ):
        return None
    if (job := Job(definition, operands, options)).nbytes > room:
        return job.cut(int(min(UPLOADED_BYTES, room // _MOST_GROWTH)), merges=True)
    if not is_clean and backend.kind == "cpu":
        return job.cut(CLEANED_BYTES, merges=True)
    if most_bytes:
        return job.cut(most_bytes, merges=False)
    return job.cut_to_overlap(OVERLAPPED_BYTES) if may_overlap else None
