"""The call that `tk.build` is shown, without its data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import interop
from ..language import dtypes, ufuncs
from ..language.definition import PLACEMENT, Definition
from ..language.promotion import Scalar, is_number
from ..operations.operation import definition_of
from ..selection import Example


def of_call(f: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Example:
    if (definition := definition_of(f)) is None:
        if not any(f is each for each in (*ufuncs.UFUNCS, *ufuncs.FUNCTIONS)):
            raise TypeError(
                "build takes a function with @tk.kernel, an operation such as tk.sum, or an "
                f"elementwise function of NumPy's, not {f!r:.80}"
            )
        definition = _Arithmetic(f)
    operands, options = interop.unlabelled(definition, args, kwargs)
    return Example(
        definition,
        {name: interop.type_of(x) for name, x in operands.items()},
        {name: x for name, x in options.items() if name not in PLACEMENT},
    )


class _Arithmetic(Definition):
    """One of NumPy's elementwise functions, as `tk.Array` computes it.

    Its positional arguments have the names "0", "1", ...
    """

    def __init__(self, numpys: Callable[..., Any]) -> None:
        def function(**named: Any) -> Any:
            seen = {name: _as_seen(x) for name, x in named.items()}
            args = [seen.pop(str(place)) for place in range(sum(map(str.isdigit, named)))]
            return numpys(*args, **seen)

        super().__init__(function, f"np.{numpys.__name__}")

    def bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        named = {**{str(place): x for place, x in enumerate(args)}, **kwargs}
        arrays = {name: x for name, x in named.items() if _is_array(x)}
        if not arrays:
            raise TypeError(f"{self.name} needs an array among its arguments")
        return arrays, {name: x for name, x in named.items() if name not in arrays}


def _is_array(x: Any) -> bool:
    is_shaped = hasattr(x, "shape") and not isinstance(x, type | np.dtype)
    return (is_shaped or isinstance(x, list | tuple)) and not is_number(x)


def _as_seen(x: Any) -> Any:
    if isinstance(x, type | np.dtype):
        return dtypes.name_of(x)
    return Scalar(x[()] if isinstance(x, np.ndarray) else x) if is_number(x) else x
