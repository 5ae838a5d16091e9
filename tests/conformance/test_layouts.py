"""Any layout gives what a clean copy gives, as an input or as `out`."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import tvmkern as tk
from tests import reference

from . import data
from .cases import REDUCTIONS
from .harness import assert_all_match, check, host, put, thinned
from .layouts import LAYOUTS, WRITABLE
from .samples import SAMPLES, WITH_OUT, sample


@pytest.mark.parametrize("name", SAMPLES)
def test_input(device, name):
    x, args, kwargs = sample(name)
    for lay_out in LAYOUTS.values():
        operand = lay_out(x)
        before, wanted = operand.copy(), reference.expected(name, operand, *args, **kwargs)
        check(device, name, operand, *args, **kwargs)
        assert_all_match(getattr(tk, name)(operand, *args, **kwargs, device=device), wanted)
        assert_array_equal(operand, before)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_memory_mapped_file(device, name, tmp_path):
    x, args, kwargs = sample(name)
    np.save(tmp_path / "x.npy", x)
    found = getattr(tk, name)(np.load(tmp_path / "x.npy", "r"), *args, **kwargs, device=device)
    assert_all_match(found, reference.expected(name, x, *args, **kwargs))


def test_overlapping_elements(device):
    check(device, "sum", sliding_window_view(data.noise((300,), "float32"), 40), 1)


@pytest.mark.sanitize
def test_every_offset_from_a_vector_boundary(device):
    memory = data.noise((20_000,), "uint8")
    for start in thinned(device, range(17), 3):
        x = memory[start:]
        for shape, axis in [((5000,), 0), ((7, 333), 1), ((400, 3), 0), ((30, 64), 0)]:
            check(device, "sum", x[: np.prod(shape)].reshape(shape), axis)
        check(device, "bincount", x[:9000], 256)
        check(device, "saturating_add", x[:9000], memory[:9000])


@pytest.mark.parametrize("name", WITH_OUT)
def test_out(device, name):
    x, args, kwargs = sample(name)
    wanted = reference.expected(name, x, *args, **kwargs)
    for lay_out in WRITABLE.values():
        blank = np.ones(wanted[0].value.shape, wanted[0].dtype)
        resident, visiting = put(lay_out(blank), device), lay_out(blank)
        assert getattr(tk, name)(put(x, device), *args, **kwargs, out=resident) is resident
        assert getattr(tk, name)(x, *args, **kwargs, out=visiting, device=device) is visiting
        for out in (resident, visiting):
            assert_all_match(host(out).astype(wanted[0].dtype), wanted)


IN_PLACE = ["cumsum", "opening", "white_tophat", "moving_mean", "saturating_add"]
ALIASES = {
    "itself": lambda x: (x, x),
    "ahead": lambda x: (x[:-1], x[1:]),
    "behind": lambda x: (x[1:], x[:-1]),
    "one_element_on": lambda x: (x[..., :-1], x[..., 1:]),
    "mirrored": lambda x: (x, x[::-1, :, ::-1]),
    "transposed": lambda x: (x, x.transpose(1, 0, 2)),
}


@pytest.mark.parametrize("alias", ALIASES)
@pytest.mark.parametrize("name", IN_PLACE)
def test_out_aliases_the_input(device, name, alias):
    dtype, args, kwargs = SAMPLES[name]
    memory = data.noise((6, 6, 1100), dtype)
    wanted = reference.expected(name, ALIASES[alias](memory)[0], *args, **kwargs)
    x, out = ALIASES[alias](put(memory.copy(), device))
    assert_all_match(getattr(tk, name)(x, *args, **kwargs, out=out), wanted)


@pytest.mark.parametrize("view", ["same", "reversed", "strided", "swapped"])
@pytest.mark.parametrize(
    "name", ["opening", "moving_max", "moving_mean", "white_tophat", "mor_baseline", "nanargmax"]
)
def test_an_error_leaves_an_input_under_out_intact(device, name, view):
    memory = np.float32([[1, 3, 4, 5, 6, 7], [np.nan] * 6, [2] * 6])
    if view == "swapped" and device.kind != "cpu":
        pytest.skip("only host memory has a byte order")
    memory = memory.byteswap() if view == "swapped" else memory
    before, both = memory.tobytes(), put(memory, device)
    x = {"same": both, "reversed": both[:, ::-1], "strided": both[:, ::2]}.get(view)
    x = memory.view(">f4") if x is None else x
    if name == "nanargmax":
        if device.kind != "cpu":
            pytest.skip("a tk.Array has no view as another dtype")
        arguments, out = (1,), memory[0].view(np.int64)
    else:
        arguments, out = (3,), both.reshape(-1)[: x.size].reshape(x.shape)
    with pytest.raises(ValueError, match="nan"):
        getattr(tk, name)(x, *arguments, out=out)
    assert host(both).tobytes() == before


@pytest.mark.sanitize
def test_a_long_scan_in_place(device):
    for shape in [(600_001,), (20_001, 3)]:
        x = data.noise(shape, "float32")
        for exclusive in (False, True):
            wanted, both = reference.expected("cumsum", x, 0, exclusive=exclusive), put(+x, device)
            assert_all_match(tk.cumsum(both, 0, exclusive=exclusive, out=both), wanted)


def test_a_reduction_into_its_input(device):
    for shape, axis, *_ in thinned(device, REDUCTIONS.regimes, 3):
        x = data.noise(shape, "float32")
        wanted, resident = reference.expected("sum", x, axis), put(x.copy(), device)
        out = resident.reshape(-1)[: wanted[0].value.size].reshape(wanted[0].value.shape)
        assert_all_match(tk.sum(resident, axis, out=out), wanted)


def test_out_is_a_broadcast_operand(device):
    x = data.noise((40, 300), "uint8")
    wanted, resident = reference.expected("saturating_add", x, x[0]), put(x.copy(), device)
    assert_all_match(tk.saturating_add(resident, resident[0], out=resident), wanted)


def test_a_python_int_on_either_side(device):
    for dtype in thinned(device, data.INTEGERS, 4):
        x, limits = data.noise((70,), dtype), np.iinfo(dtype)
        for number in (limits.min, 1, limits.max):
            check(device, "saturating_sub", x, number)
            check(device, "saturating_sub", number, x)


def test_empty_and_rank_zero_operands(device):
    for shape, axis in [((), None), ((0,), None), ((3, 0), 0), ((3, 0), 1)]:
        x = np.ones(shape, np.uint8)
        check(device, "saturating_add", x, x)
        check(device, "cumsum", x, axis)
        check(device, "cumsum", x, axis, exclusive=True)
