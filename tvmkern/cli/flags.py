"""The operations' arguments as flags of `tvmkern run`: how each is read, and what it means."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any


def integers(text: str) -> int | tuple[int, ...]:
    """argparse quotes this name, and the next, when it refuses a value."""
    values = tuple(map(int, text.split(",")))
    return values if len(values) > 1 else values[0]


def number(text: str) -> int | float:
    """Integers stay exact, even beyond 2**53."""
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def numbers(text: str) -> float | list[float]:
    values = [*map(float, text.split(","))]
    return values if len(values) > 1 else values[0]


def line(text: str) -> Path | list[float]:
    return Path(text) if text.lower().endswith(".npy") else [*map(float, text.split(","))]


def bins(text: str) -> int | Path | list[int | float]:
    if text.lower().endswith(".npy"):
        return Path(text)
    return [*map(number, text.split(","))] if "," in text else int(text)


def _value(read: Callable[[str], Any], metavar: str, meaning: str, **more: Any) -> dict[str, Any]:
    return {"type": read, "metavar": metavar, "help": meaning, **more}


def _switch(meaning: str) -> dict[str, Any]:
    return {"action": "store_true", "help": meaning}


_LINE = "as a .npy file, or numbers such as 1,2,1"

FLAGS: dict[str, dict[str, Any]] = {
    "window": _value(integers, "N", "the window's width in channels; N,M for a box over two axes"),
    "axis": _value(integers, "A", "the axis to work along, or several such as 0,1"),
    "device": _value(str, "D", "cpu (the default), cuda, vulkan, metal or auto"),
    "nan_policy": {
        "choices": ("raise", "propagate", "omit"),
        "help": "whether a NaN is an error, spoils the results that read it, or is left out",
    },
    "keepdims": _switch("keep the reduced axes, at length 1"),
    "dtype": _value(str, "T", "the type to sum in, such as float64"),
    "ddof": _value(float, "D", "divide by n - D; 1 gives the sample variance"),
    "correction": _value(float, "D", "another name for --ddof"),
    "where": _value(Path, "MASK.npy", "the elements to reduce, as booleans"),
    "initial": _value(number, "X", "a value that takes part too, and serves an empty slice"),
    "exclusive": _switch("start at 0, and leave each element out of its own sum"),
    "channels": _value(int, "N", "how many are interleaved; by default the last axis's length"),
    "minlength": _value(int, "N", "the fewest bins"),
    "bins": _value(bins, "B", "a number of equal bins; or edges, as 0,1,10 or a .npy file"),
    "density": _switch("scale the counts so that they integrate to 1"),
    "range": {
        "type": number,
        "nargs": 2,
        "metavar": ("LOW", "HIGH"),
        "help": "the outer edges; by default the data's extremes",
    },
    "clamp": _switch("count values outside the range in the first and last bins"),
    "q": _value(numbers, "Q", "which quantile or percentile, or several such as 1,99"),
    "method": _value(str, "M", "linear, lower, higher, nearest or midpoint"),
    "tol": _value(float, "T", "stop once a step's relative change is below this"),
    "max_iter": _value(int, "N", "the most iterations"),
    "smooth_window": _value(int, "N", "the width of the moving mean; by default the window's"),
    "weights": _value(line, "W", f"the weights, {_LINE}"),
    "x_data": _value(line, "X", f"each channel's wavenumber or angle, {_LINE}"),
    "mode": _value(str, "M", "how a line goes on: reflect, mirror, nearest, wrap or constant"),
    "cval": _value(float, "X", "the value beyond the ends, with --mode constant"),
    "sigma": _value(number, "S", "a Gaussian's width in channels; or where to clip, in deviations"),
    "order": _value(int, "N", "which derivative; 0 only smooths"),
    "truncate": _value(float, "T", "cut the Gaussian off at so many sigmas"),
    "window_length": _value(int, "N", "how many channels each polynomial is fitted to"),
    "polyorder": _value(int, "N", "the polynomial's order"),
    "deriv": _value(int, "N", "which derivative; 0 only smooths"),
    "delta": _value(float, "D", "the spacing of the channels, for a derivative"),
    "lam": _value(float, "L", "the stiffness: a larger one gives a smoother curve"),
    "p": _value(float, "P", "the weight of points above the baseline"),
    "decreasing": _switch("go from the widest distance to the narrowest, for a smoother baseline"),
    "poly_order": _value(int, "N", "the polynomial's order"),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def in_flags(message: str) -> str:
    """A function's message, with the arguments that it names spelled as this command's flags."""
    names = "|".join(FLAGS)
    message = re.sub(
        rf"\b({names})=\(([^)]*)\)",
        lambda m: f"{m[1]}={m[2].replace(' ', '').rstrip(',')}",
        message,
    )
    message = re.sub(r"='(\w+)' or '(\w+)'", r"=\1 or \2", message)
    message = re.sub(rf"\b({names})='?([^\s']*)'?", lambda m: f"{flag(m[1])} {m[2]}", message)
    return re.sub(rf"^({names})(?= )", lambda m: flag(m[1]), message)
