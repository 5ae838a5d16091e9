"""Arguments with which a test can call any operation."""

import inspect

_VALUES = {
    "q": 0.25,
    "window": 3,
    "window_length": 3,
    "polyorder": 1,
    "sigma": 1,
    "lam": 1,
    "weights": (1, 2),
}


def required(function):
    """A value for each of its options that has no default."""
    parameters = inspect.signature(function).parameters.values()
    return {
        x.name: _VALUES[x.name] for x in parameters if x.name in _VALUES and x.default is x.empty
    }
