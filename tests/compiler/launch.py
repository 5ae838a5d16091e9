"""Launching a module on a backend, as the planner would, but with nothing else in between."""

import numpy as np

from tests.conformance.test_bounds import against_a_guard_page


class NoRouteError(Exception):
    pass


def _strides(name, array, shape):
    steps = np.broadcast_to(array, shape).strides
    return {f"{name}.stride{axis}": step // array.itemsize for axis, step in enumerate(steps)}


def symbols(module, operands):
    """The canonical problem of arrays shaped (outer, n, inner), or of maps up to four axes."""
    named = dict(zip(module.operands, operands, strict=True))
    if module.header["family"] == "elementwise":
        shape = (1, 1, 1, 1, *operands[-1].shape)[-4:]
        found = {f"extent{axis}": extent for axis, extent in enumerate(shape)}
        for name, array in named.items():
            found |= _strides(name, array, shape)
        return found
    outer, n, inner = named["x"].shape
    found = {"batch": 1, "swapped": 0, "outer": outer, "n": n, "inner": inner}
    for name in module.operands[: -len(module.header["outputs"])]:
        if named[name].ndim == 3:
            found |= _strides(name, named[name], (outer, named[name].shape[1], inner))
    return found


def _span(array):
    """The bytes from an array's lowest element to its highest, and how far in its first lies."""
    if not array.size:
        return np.empty(0, np.uint8), 0
    low, high = np.lib.array_utils.byte_bounds(array)
    lowest = array[tuple(slice(-1, None) if step < 0 else slice(1) for step in array.strides)]
    first = lowest.reshape(1).view(np.uint8)
    return np.lib.stride_tricks.as_strided(first, (high - low,), (1,)), array.ctypes.data - low


def plan(backend, module, operands, addresses, scalars):
    skews = {f"{x}.skew": at & 15 for x, at in zip(module.operands, addresses, strict=True)}
    launches = module.plan(
        {
            "units": backend.units,
            "emulated": backend.is_software,
            **skews,
            **symbols(module, operands),
            **scalars,
        }
    )
    if launches is None:
        raise NoRouteError
    return launches


def launch(backend, module, inputs, outputs, scalars=None):
    """Fill `outputs`. Gives the regime, and whether a check failed. A CPU works in place."""
    operands, blocks = [*inputs, *outputs], []
    addresses = [x.ctypes.data for x in operands]
    if backend.kind != "cpu":
        for i, (span, offset) in enumerate(map(_span, operands)):
            blocks.append(backend.allocate(max(span.size, 1), 0))
            addresses[i] = blocks[-1].address + offset
            if span.size:
                backend.upload(blocks[-1].address, span, 0)
    launches = plan(backend, module, operands, addresses, scalars or {})
    has_failed = backend.bind(launches, launches.checked)(addresses, 0)
    for block, output in zip(blocks[len(inputs) :], outputs, strict=False):
        if output.size:
            backend.download(_span(output)[0], block.address, 0)
    return launches.regime, has_failed


def check(backend, module, inputs, expected, scalars=None, tolerance=1e-6):
    """Launch, and compare with `expected`. On a CPU, the operands lie against guard pages."""
    types = module.header["outputs"]
    for at_end in (False, True) if backend.kind == "cpu" else (False,):
        outputs = [np.full(x.shape, 99, dtype) for x, dtype in zip(expected, types, strict=True)]
        given = inputs
        if backend.kind == "cpu":
            given, outputs = ([_guarded(x, at_end) for x in each] for each in (inputs, outputs))
        regime, _ = launch(backend, module, given, outputs, scalars)
        for found, wanted in zip(outputs, expected, strict=True):
            if found.dtype.kind == "f":
                scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
                np.testing.assert_allclose(found, wanted, tolerance, tolerance * scale)
            else:
                np.testing.assert_array_equal(found, wanted)
    return regime


def _guarded(x, at_end):
    return against_a_guard_page(x, at_end) if x.flags.c_contiguous and x.size else x
