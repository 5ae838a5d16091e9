"""One call of each kind, for the tests of what all operations share."""

import numpy as np

from . import data

# name: (dtype, the arguments after the array, keyword arguments)
SAMPLES = {
    "sum": ("float32", (1,), {}),
    "argmax": ("float32", (), {}),
    "stats": ("float32", ((0, 2),), {}),
    "cumsum": ("uint8", (1,), {"dtype": np.uint8}),
    "bincount": ("uint8", (), {"axis": 1}),
    "histogram": ("float32", (5,), {"axis": (0, 2)}),
    "opening": ("float32", (5,), {}),
    "white_tophat": ("uint8", ((3, 5), (0, 2)), {}),
    "moving_mean": ("float32", (3, 1), {"nan_policy": "omit"}),
    "saturating_add": ("uint8", (100,), {}),
}
SEVERAL_RESULTS = ("stats", "histogram", "minmax")
WITH_OUT = [name for name in SAMPLES if name not in SEVERAL_RESULTS]


def sample(name, seed=0):
    """The array, the other arguments and the keyword arguments."""
    dtype, args, kwargs = SAMPLES[name]
    return data.noise((5, 6, 70), dtype, seed), args, kwargs
