"""Seeded random programs, each of which runs on tracers and, in float64, on NumPy's arrays."""

import random
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import tvmkern as tk
from tvmkern.language.places import sliced


def _windows(reduce):
    def moving(x, window, axis, nan_policy):
        padding = [(window // 2,) * 2 if each == axis else (0, 0) for each in range(x.ndim)]
        return reduce(sliding_window_view(np.pad(x, padding, "edge"), window, axis), -1)

    return moving


TVMKERN = SimpleNamespace(**{name: getattr(tk, name) for name in tk.__all__}, sliced=sliced)
NUMPY = SimpleNamespace(
    **{
        name: getattr(np, name) for name in ("sum", "nansum", "mean", "max", "min", "std", "cumsum")
    },
    moving_min=_windows(np.min),
    moving_max=_windows(np.max),
    sliced=lambda x, axis, start, length: x.take(range(start, start + length), axis),
)

# All are continuous and well conditioned, so that rounding cannot grow or flip a choice.
_MAPS = [
    lambda a, b: a + b,
    lambda a, b: a - b * 0.5,
    lambda a, b: a * b / (1 + abs(b)),
    lambda a, b: np.maximum(a, -b),
    lambda a, b: np.fmin(a, b),
    lambda a, b: np.where(a > b, a, b),
    lambda a, b: np.where(np.isnan(a) | np.isnan(b), 1.5, a),
    lambda a, b: np.exp(-abs(a)) + b,
    lambda a, b: np.log(1 + a * a) - np.sqrt(1 + b * b),
]
_REDUCTIONS = ("sum", "nansum", "mean", "max", "min", "std")


def program(seed):
    """A function of (library, axis, x, y) that gives two arrays. `y` broadcasts against `x`."""

    def run(library, axis, x, y):
        draw, n = random.Random(seed), x.shape[axis]
        lines, others = [x, x * y], [y]
        for _ in range(draw.randint(3, 7)):
            line, kind = draw.choice(lines[-2:]), draw.choices("mrwsd", [6, 4, 1, 1, 1])[0]
            if kind == "m":
                lines.append(draw.choice(_MAPS)(line, draw.choice(others[-2:] + lines)))
            elif kind == "r":
                name = draw.choice(_REDUCTIONS)
                value = getattr(library, name)(line, axis, keepdims=True)
                others.append(value / (np.sqrt(1 + value * value) if "sum" in name else 1))
                lines.append(draw.choice(_MAPS)(line, others[-1]))
            elif kind == "w":
                window = getattr(library, draw.choice(["moving_min", "moving_max"]))
                lines.append(window(line, draw.choice([3, 9]), axis, nan_policy="propagate"))
            elif kind == "s":
                lines.append(library.cumsum(line * 2**-10, axis))
            else:
                steps = library.sliced(line, axis, 1, n - 1) - library.sliced(line, axis, 0, n - 1)
                others.append(library.max(steps * steps, axis, keepdims=True))
                lines.append(line / (1 + others[-1]))
        return lines[-1], library.mean(lines[-2] + others[-1], axis)

    return run
