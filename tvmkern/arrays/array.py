"""`tk.Array`, and the context of operations on it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from ..language import dtypes
from ..language.definition import alone
from ..language.operators import Operators
from ..planning import copies
from ..runtime import devices
from ..runtime.backend import Backend
from ..runtime.context import MISSED, BoundPlan, Context, Repeat
from ..runtime.devices import Device
from ..runtime.layout import Layout, View
from ..runtime.streams import Borrowed, hand_over, keep_borrowed
from . import cuda_interface, dlpack
from .as_ndarray import AsNdarray, host_view


class ArrayContext(Context):
    def __init__(self, backend: Backend) -> None:
        super().__init__(backend, backend.current_stream())

    def export(self, view: View) -> Array:
        return Array(view)

    def repeat(self, plan: BoundPlan) -> Repeat:
        run, results, scratch, assemble = plan
        backend, sizes = self.backend, [(each.nbytes, each) for each in (*results, *scratch)]
        allocate, current_stream, new = backend.allocate, backend.current_stream, object.__new__
        count, is_single, take = len(results), assemble is alone, backend.outside_captures()

        def again(addresses: list[int], arguments: Sequence[Any]) -> Any:
            stream, arrays = current_stream(), []
            for x in arguments:
                if type(x) is Array:
                    owner = x._view.owner
                    if getattr(owner, "stream", stream) != stream or (
                        type(owner) is Borrowed and owner.home != stream
                    ):
                        return MISSED
            for nbytes, layout in sizes:
                view, array = new(View), new(Array)  # spares two calls of `__init__`
                view.owner = block = (allocate if stream else take)(nbytes, stream)
                view.address = address = block.address
                view.backend, view.layout, view.writable, array._view = backend, layout, True, view
                addresses.append(address)
                arrays.append(array)
            if run(addresses, stream):
                return MISSED
            return arrays[0] if is_single else assemble(*arrays[:count])

        return again


class Arithmetic(Protocol):
    """What computes for an `Array`. `operations/elementwise.py`, a higher layer, supplies it."""

    def operator(self, ufunc: np.ufunc, operands: Sequence[Any], out: Array | None) -> Any: ...

    def ufunc(
        self, ufunc: np.ufunc, method: str, operands: Sequence[Any], options: Mapping[str, Any]
    ) -> Any: ...

    def function(
        self, function: Any, types: Sequence[type], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any: ...


def _in_place(ufunc: np.ufunc) -> Callable[[Array, Any], Array]:
    return lambda self, other: self._arithmetic.operator(ufunc, (self, other), self)


class Array(Operators, AsNdarray):
    """An array on one device. `tk.asarray` makes one, and operations on it give more.

    Python's operators and NumPy's elementwise functions compute on that device. On the CPU it has
    the rest of a NumPy array's interface too.

    >>> x = tk.asarray(np.arange(6).reshape(2, 3))
    >>> x.T[1:].numpy().tolist()
    [[1, 4], [2, 5]]
    >>> np.where(x > 2, x * 0.5, 0).numpy().tolist()
    [[0.0, 0.0, 0.0], [1.5, 2.0, 2.5]]
    """

    __slots__ = ("__weakref__", "_view")
    _arithmetic: ClassVar[Arithmetic]

    def __init__(self, view: View) -> None:
        self._view = view

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtypes.to_numpy(self._view.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._view.layout.size

    @property
    def device(self) -> Device:
        return devices.describe(self._view.backend)

    def _context(self) -> ArrayContext:
        context = ArrayContext(devices.resolve(str(self._view.backend)))
        hand_over(self._view, context.stream)
        return context

    def _copy(self, layout: Layout | None = None) -> View:
        context = self._context()
        copy = copies.dense(context, self._view, layout)
        keep_borrowed([self._view], context.stream)
        return copy

    def numpy(self) -> np.ndarray[Any, Any]:
        """The values as a NumPy array: the same memory on the CPU, a copy from a GPU."""
        if self._view.backend.kind == "cpu":
            return dlpack.as_numpy(self._view).view(self.dtype)
        return self._context().read(self._dense())

    def _dense(self) -> View:
        return self._view if self._view.layout.is_dense else self._copy()

    def to(self, device: Device | str) -> Array:
        """This array if it is on `device` already, or else a copy there."""
        backend = devices.resolve(device, self._view.dtype)
        if backend is self._view.backend:
            return self
        check_dtype(backend, self._view.dtype)
        return Array(moved(self._view, ArrayContext(backend).upload))

    def _shaped(self) -> np.ndarray[Any, Any]:
        """A NumPy array of this shape with no memory, to check shapes and indices as NumPy does."""
        return np.broadcast_to(np.zeros((), np.uint8), self.shape)

    def _by_numpy(self, method: str, *args: Any, **options: Any) -> Any:
        """NumPy's method, for arguments that ours does not take."""
        return getattr(host_view(self, f".{method}() with these arguments"), method)(
            *args, **options
        )

    def reshape(self, *shape: int | Sequence[int], **options: Any) -> Array:
        """A view if the strides allow one, or else a copy, as in NumPy."""
        if options:
            return self._by_numpy("reshape", *shape, **options)  # type: ignore[no-any-return]
        new_shape = self._shaped().reshape(*shape).shape  # type: ignore[arg-type]
        layout = self._view.layout.reshaped(new_shape)
        if layout is None:
            return Array(self._copy(Layout.dense(self.shape, self._view.dtype))).reshape(new_shape)
        return Array(self._view.seen_as(layout))

    def transpose(self, *axes: int | Sequence[int] | None) -> Array:
        """A view with the axes in the given order; by default, reversed."""
        self._shaped().transpose(*axes)
        given: Any = axes[0] if len(axes) == 1 else axes or None
        order = range(self.ndim)[::-1] if given is None else np.atleast_1d(given).tolist()
        return Array(self._view.seen_as(self._view.layout.pick(order)))

    @property
    def T(self) -> Array:  # noqa: N802
        return self.transpose()

    def __getitem__(self, key: Any) -> Any:
        """A view, by integers, slices, `None` and `...`. Other indices are left to NumPy."""
        try:
            keys = [_basic_index(each) for each in (key if isinstance(key, tuple) else (key,))]
        except TypeError:
            keys = None
        if keys is None:
            return host_view(self, "indices but integers, slices, None and ...")[key]
        self._shaped()[tuple(keys)]
        if ... not in keys:
            keys.append(...)
        at, named = keys.index(...), sum(each is not None for each in keys) - 1
        keys[at : at + 1] = [slice(None)] * (self.ndim - named)
        axes, offset, shape, strides = zip(*self._view.layout[:2], strict=True), 0, [], []
        for each in keys:
            length, step = (1, 0) if each is None else next(axes)
            chosen = range(length)[slice(None) if each is None else each]
            if isinstance(chosen, int):
                offset += chosen * step
            else:
                offset += chosen.start * step if chosen else 0
                shape.append(len(chosen))
                strides.append(chosen.step * step)
        return Array(self._view.seen_as(Layout.of(shape, strides, self._view.dtype), offset))

    def __len__(self) -> int:
        return len(self._shaped())

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    def item(self, *index: Any) -> Any:
        """Its one element, as a Python number."""
        if index:
            return self._by_numpy("item", *index)
        if self.size != 1:
            raise ValueError(f"an array of shape {self.shape} is not one number; use .numpy()")
        return self.numpy().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __hash__(self) -> int:
        return object.__hash__(self)

    def astype(self, dtype: Any, *args: Any, copy: bool = True, **options: Any) -> Any:
        """The values in another dtype, converted as NumPy does."""
        if args or options or (self._view.backend.kind == "cpu" and not _is_held(dtype)):
            return self._by_numpy(
                "astype", dtype, *args, **options, **({} if copy else {"copy": False})
            )
        arguments = {"dtype": dtypes.name_of(dtype), "copy": copy}
        return self._arithmetic.function(np.astype, (Array,), (self,), arguments)

    @property
    def _is_boolean(self) -> bool:
        return self._view.dtype == "bool"

    def _operate(self, ufunc: np.ufunc, *operands: Any) -> Any:
        return self._arithmetic.operator(ufunc, operands, None)

    __iadd__, __isub__, __imul__ = map(_in_place, (np.add, np.subtract, np.multiply))
    __itruediv__, __ifloordiv__ = map(_in_place, (np.divide, np.floor_divide))
    __imod__, __ipow__ = map(_in_place, (np.remainder, np.power))
    __iand__, __ior__, __ixor__ = map(_in_place, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))
    __ilshift__, __irshift__ = map(_in_place, (np.left_shift, np.right_shift))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        return self._arithmetic.ufunc(ufunc, method, operands, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._arithmetic.function(function, types, args, kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if self._view.backend.kind != "cpu":
            raise TypeError(
                f"this array is on {self._view.backend}; call .numpy() to copy it to the host"
            )
        return np.array(self.numpy(), dtype, copy=copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._view.backend.kind != "cuda" or self._view.dtype == "bfloat16":
            raise AttributeError("only an array on CUDA, and not of bfloat16, has that interface")
        return cuda_interface.export(self._view, self._context().stream)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_of(self._view)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"this array is on {self._view.backend}; use .to() or .numpy()")
        view = self._view
        # PyTorch aborts on negative strides.
        is_reversed = min(view.layout.strides, default=0) < 0
        is_exposed = not (view.writable or dlpack.can_mark_read_only(max_version))
        if copy or (copy is None and (is_reversed or is_exposed)):
            view = self._copy()
        if view.backend.kind == "cuda" and stream != -1:
            hand_over(view, dlpack.consumer_stream(stream))
        return dlpack.export(view, max_version)

    def __reduce__(self) -> Any:
        """It is pickled, and copied by the module `copy`, as a NumPy array."""
        return np.array, (host_view(self, "pickled form"),)

    def __str__(self) -> str:
        return str(self.numpy()) if self._view.backend.kind == "cpu" else repr(self)

    def __format__(self, spec: str) -> str:
        return format(host_view(self, "number format", "float(x)"), spec) if spec else str(self)

    def __repr__(self) -> str:
        return (
            f"tk.Array(shape={self.shape}, dtype={self._view.dtype}, device='{self._view.backend}')"
        )


def _basic_index(key: Any) -> Any:
    if key is None or key is ... or isinstance(key, slice):
        return key
    if getattr(key, "ndim", 0) > 0 or isinstance(key, bool | np.bool_):
        raise TypeError("not a basic index")
    return operator.index(key)


def _is_held(dtype: Any) -> bool:
    """Whether a `tk.Array` can have this dtype, as it cannot a complex or byte-swapped one."""
    try:
        dtypes.name_of(dtype)
    except TypeError:
        return False
    return "bfloat16" in str(dtype) or str(dtype).startswith("torch.") or np.dtype(dtype).isnative


def moved(view: View, upload: Callable[[np.ndarray[Any, Any]], View]) -> View:
    """A copy by way of the host. It travels as bits, since NumPy alone has no bfloat16."""
    return upload(Array(view.retyped(dtypes.unsigned(view.dtype))).numpy()).retyped(view.dtype)


def download(host: np.ndarray[Any, Any], x: Array) -> None:
    """Fill a host array from one of its shape on a GPU."""
    x._context().read_into(host, x._dense())


def check_dtype(backend: Backend, dtype: str) -> None:
    if dtype not in backend.dtypes:
        raise TypeError(
            f"{backend} ({backend.name}) has no {dtype}; convert the input, or use another device"
        )
