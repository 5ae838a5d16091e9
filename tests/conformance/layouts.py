"""Ways to lay out the same values in memory."""

import numpy as np


def _offset(x, nbytes):
    memory = np.zeros(x.nbytes + nbytes, np.uint8)
    moved = np.ndarray(x.shape, x.dtype, memory, nbytes)
    moved[...] = x
    return moved


def _spaced(x):
    memory = np.zeros([2 * size + 1 for size in x.shape], x.dtype)
    view = memory[(*[slice(1, None, 2)] * x.ndim, ...)]
    view[...] = x
    return view


def _reversed(x):
    backwards = (*[slice(None, None, -1)] * x.ndim, ...)
    return x[backwards].copy()[backwards]


def _rotated(x):
    order = np.roll(np.arange(x.ndim), 1)
    return x.transpose(order).copy().transpose(np.argsort(order))


def _record_field(x):
    records = np.zeros(x.shape, [("pad", np.uint8), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


def _read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


WRITABLE = {
    "contiguous": np.ndarray.copy,
    "fortran": lambda x: x.copy("F"),
    "rotated": _rotated,
    "reversed": _reversed,
    "spaced": _spaced,
    "shifted": lambda x: _offset(x, x.itemsize),
    "misaligned": lambda x: _offset(x, 1),
    "record_field": _record_field,
    "byte_swapped": lambda x: x.astype(x.dtype.newbyteorder()),
}
LAYOUTS = {
    **WRITABLE,
    "read_only": _read_only,
    # The only one that changes the values: the first of them along the first axis repeats.
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape) if x.ndim else x,
}
