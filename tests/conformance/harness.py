"""Running a call on a device, and comparing its results with the reference's."""

import numpy as np
import pytest
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

import tvmkern as tk
from tests import reference
from tvmkern.runtime import devices
from tvmkern.runtime.context import layout_of


def is_emulated(device):
    """Such a device compiles each route anew and runs it slowly, so it gets fewer cases."""
    return devices.resolve(device).is_software


def is_gpu(device):
    return device.kind != "cpu" and not is_emulated(device)


def keeps_subnormals(device):
    return device.kind in ("cpu", "cuda")


def put(x, device):
    """`x` on the device, with the same strides and the same offset from a vector's boundary."""
    if not isinstance(x, np.ndarray) or device.kind == "cpu":
        return x
    if not (x.size and x.flags.aligned and x.dtype.isnative):
        return tk.asarray(x, device)
    low, high = byte_bounds(x)
    offset = (x.ctypes.data - low + low % 16) // x.itemsize
    memory = np.zeros((high - low + low % 16) // x.itemsize, x.dtype)
    as_strided(memory[offset:], x.shape, x.strides)[...] = x
    return tk.Array(tk.asarray(memory, device)._view.seen_as(layout_of(x), offset))


def host(x):
    return x.numpy() if isinstance(x, tk.Array) else np.asarray(x)


def results(found, read=host):
    """A call's results as a list of NumPy arrays."""
    if isinstance(found, tk.Stats):
        return [*map(read, (found.min, found.max, found.mean, found.std)), np.asarray(found.count)]
    return [read(each) for each in (found if isinstance(found, tuple) else [found])]


def assert_matches(found, wanted, note=""):
    """NaN equals NaN, and the two zeros are equal."""
    value = np.asarray(wanted.value)
    assert (found.shape, found.dtype) == (value.shape, wanted.dtype), note
    with np.errstate(all="ignore"):
        rounded = value.astype(wanted.dtype)
        right = (found == rounded) | ((found != found) & (rounded != rounded))
        if wanted.tolerance is not None and not right.all():
            limits = np.finfo(wanted.dtype)
            error = wanted.tolerance + np.abs(value) * limits.eps / 2 + limits.smallest_subnormal
            right |= np.isfinite(value) & (np.abs(found - value) <= error)
            right |= np.isinf(found) & np.isfinite(value) & (np.abs(value) + error > limits.max)
            right |= np.isinf(wanted.tolerance)
    if not right.all():
        at = tuple(np.argwhere(~right)[0].tolist())
        raise AssertionError(
            f"{note}: {np.sum(~right)} of {right.size} differ; at {at}, "
            f"{found[at]!r} should be {value[at]!r}"
        )


def assert_all_match(found, wanted, note=""):
    for each, expectation in zip(results(found), wanted, strict=True):
        assert_matches(each, expectation, note)


def describe(name, *args, **kwargs):
    shown = [
        f"{x.dtype}{list(x.shape)} strides {x.strides}" if isinstance(x, np.ndarray) else repr(x)
        for x in args
    ]
    return f"{name}({', '.join([*shown, *(f'{k}={v!r}' for k, v in kwargs.items())])})"


def lacking(device, *things):
    """The names of the things' dtypes that the device does not have."""
    used = {each.dtype.name for each in things if hasattr(each, "dtype")}
    return used - {dtype.name for dtype in device.dtypes}


def check(device, name, *args, **kwargs):
    """Compare `tk.<name>` on resident operands with its reference, and give its results.

    The call is made twice, as the second may take a cached plan; the bits must be the same.
    A dtype that the device lacks must be refused by name; then this gives None.
    """
    function, note = getattr(tk, name), describe(name, *args, **kwargs)
    wanted = reference.expected(name, *args, **kwargs)
    if missing := lacking(device, *args, *wanted):
        with pytest.raises(TypeError, match="|".join(missing)):
            function(*args, **kwargs, device=device)
        return None
    operands = [put(x, device) for x in args]
    first = function(*operands, **kwargs)
    assert_all_match(first, wanted, note)
    found, again = results(first), results(function(*operands, **kwargs))
    assert [(x.dtype, x.shape, x.tobytes()) for x in found] == [
        (x.dtype, x.shape, x.tobytes()) for x in again
    ], f"{note} changed when repeated"
    return found


def only_on(device, *kinds):
    if device.kind not in kinds:
        pytest.skip(f"only for {' and '.join(kinds)}")


def thinned(device, things, step):
    """All the things, or on an emulated device every `step`-th."""
    return list(things)[:: step if is_emulated(device) else 1]
