"""What every public operation shares."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, wraps
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._errors import KernelNotBuiltError
from ..arrays.array import Array
from ..language import dtypes
from ..runtime.devices import Device
from ..store import advice


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


Operand: TypeAlias = "ArrayLike | SupportsDLPack"
Out: TypeAlias = "SupportsDLPack | None"
Axes: TypeAlias = int | tuple[int, ...] | None
Where: TypeAlias = Device | str | None
Dims: TypeAlias = Hashable | Sequence[Hashable] | None

P = ParamSpec("P")
R = TypeVar("R")

OPERATIONS: dict[str, Callable[..., Any]] = {}
_PLAIN = frozenset({np.ndarray, Array, int, tuple, float, str, type(None)})
DIM_NEEDS_LABELS = "dim= names a dimension of an xarray.DataArray; use axis= for other arrays"


@lru_cache(maxsize=256)
def is_container(kind: type) -> bool:
    """Whether a type is Dask's or xarray's, or derives from one of theirs."""
    return any(base.__module__.partition(".")[0] in ("dask", "xarray") for base in kind.__mro__)


def operation(function: Callable[P, R]) -> Callable[P, R]:
    """List a function as an operation, and send Dask and xarray input to `interop`."""

    @wraps(function)
    def public(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            for value in args:
                if type(value) not in _PLAIN:
                    break
            else:
                if args and "dim" not in kwargs and "b" not in kwargs:
                    return function(*args, **kwargs)
            if any(map(is_container, map(type, (*args, *kwargs.values())))):
                from .. import interop

                return interop.call(public, args, kwargs)  # type: ignore[no-any-return]
            if kwargs.get("dim") is not None:
                raise TypeError(DIM_NEEDS_LABELS)
            return function(*args, **kwargs)
        except KernelNotBuiltError as error:
            if (miss := advice.miss_of(error)) is None:
                raise
            # The private operations are those behind the properties of a `Stats`.
            name = "stats" if function.__name__.startswith("_") else function.__name__
            asked = [] if kwargs.get("dtype") is None else [dtypes.name_of(kwargs["dtype"])]
            raise miss._replace(op=name, dtypes=[*miss.dtypes, *asked]).error() from None

    OPERATIONS[function.__name__] = public
    return public
