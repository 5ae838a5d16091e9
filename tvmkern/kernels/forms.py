"""The table of NumPy's functions that work along a line, and advice for those that do not."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from .errors import MASK, ONE_AXIS, REBUILD, UnsupportedError, unsupported

F = TypeVar("F", bound=Callable[..., Any])

FORMS: dict[Hashable, Callable[..., Any]] = {}
"""Our function for each of NumPy's. A string stands for a whole kind of call, such as "index", a
ufunc's "reduce", or any "operation" of tvmkern's. The table lets `Line` reach the modules that are
written in terms of it."""

_ADVICE = {
    name: advice
    for names, advice in {
        "nonzero flatnonzero argwhere extract compress unique delete trim_zeros": (
            f"its length would depend on the data: {MASK}; np.argmax(mask) finds the first place"
        ),
        "sort argsort partition argpartition": "use np.median, np.quantile or np.argmax",
        "stack vstack column_stack dstack outer meshgrid tile transpose expand_dims": ONE_AXIS,
        "put place putmask copyto fill insert": REBUILD,
        "searchsorted digitize": "for one value, use np.count_nonzero(line < value)",
        "select piecewise": "use np.where",
        "polyfit lstsq cov corrcoef": "write the sums with np.mean and np.dot",
        "apply_along_axis": "call the function on the line itself",
        "item tolist": "keep computing with the line or value, and return it",
    }.items()
    for name in names.split()
}
_OUTSIDE = "call it before or after the kernel"

_signature = cache(inspect.signature)


def implements(*keys: Hashable) -> Callable[[F], F]:
    def register(function: F) -> F:
        FORMS.update(dict.fromkeys(keys, function))
        return function

    return register


def name_of(function: Any) -> str:
    """As a user writes it, such as `np.fft.fft`."""
    module = str(getattr(function, "__module__", None) or "").partition("._")[0]
    return f"{module.replace('numpy', 'np', 1)}.{function.__name__}".lstrip(".")


def missing(name: str) -> UnsupportedError:
    """The error for a function or method that has no form."""
    return unsupported(name, _ADVICE.get(name.rpartition(".")[2], _OUTSIDE))


def check_arguments(
    name: str, form: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    """Refuse the options of a NumPy function that our form of it lacks."""
    try:
        _signature(form).bind(*args, **kwargs)
    except TypeError as error:
        raise unsupported(f"this call of {name}", f"it {error}".replace("it too", "too")) from None
