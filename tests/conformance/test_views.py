"""Reductions read large views where they lie."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tvmkern as tk
from tvmkern.interop import pieces
from tvmkern.planning import strided

from . import data
from .harness import check, only_on, put
from .test_bounds import against_a_guard_page

# The shape of the memory, the view, and the axes to reduce it over.
VIEWS = {
    "cropped": ((301, 811), lambda x: x[3:, 200:], [1, 0, None]),
    "cropped long rows": ((3, 70_001), lambda x: x[:, 5:], [1, None]),
    "cropped by whole vectors": ((2, 301, 512), lambda x: x[:, :, 128:], [1, (0, 1)]),
    "every other row": ((401, 513), lambda x: x[::2], [1, 0, None]),
    "every other column": ((211, 1023), lambda x: x[:, ::2], [1, 0]),
    "every third column": ((211, 1501), lambda x: x[:, ::3], [1, 0, None]),
    "one long stepped line": ((540_001,), lambda x: x[::2], [0]),
    "one colour": ((301, 307, 3), lambda x: x[..., 2], [1, 0, None]),
    "cropped colours": ((61, 907, 3), lambda x: x[1:, 7:], [(0, 1), 2, None]),
    "three of four colours": ((30_001, 4), lambda x: x[:, 1:], [1, 0, None]),
    "a narrow band": ((2111, 50), lambda x: x[:, 7:26], [0, None]),
    "every other of a few channels": ((9001, 17), lambda x: x[:, ::2], [0, None]),
    "a few frames of a narrow band": ((5, 401, 30), lambda x: x[:, 1:, 19:], [0, (0, 2), None]),
    "a patch of each frame": ((301, 60, 9), lambda x: x[:, 7:, 4:], [(1, 2), None]),
    "cropped cube": ((11, 71, 211), lambda x: x[1:, 2:, 3:], [2, 1, 0, (0, 1), (0, 2), None]),
    "broadcast rows": ((701,), lambda x: np.broadcast_to(x, (131, 701)), [1, 0, None]),
    "broadcast columns": ((701, 1), lambda x: np.broadcast_to(x, (701, 131)), [1, 0]),
    "short windows": ((20_001,), lambda x: sliding_window_view(x, 5), [1, 0]),
    "long windows": ((1001,), lambda x: sliding_window_view(x, 301), [1, None]),
    "boxes": ((101, 103), lambda x: sliding_window_view(x, (3, 5)), [(2, 3), (0, 1)]),
    "turned and cropped": ((301, 811), lambda x: x[:, 200:].T, [1, 0]),
}
BACKWARDS = {
    "reversed": ((301, 311), lambda x: x[::-1, ::-1], [1, 0, None]),
    "colours reversed": ((151, 157, 3), lambda x: x[..., ::-1], [(0, 1), None]),
    "a band from the last row": ((23_001, 5), lambda x: x[::-1, 2:], [0, None]),
    "mirrored": ((211, 512), lambda x: x[:, ::-1], [1, 0]),
    "mirrored and stepped": ((211, 1501), lambda x: x[:, ::-3], [1, 0, None]),
}
REPEATED_SLICES = [("broadcast rows", 1), ("broadcast columns", 0)]
THREE_AXES = ["cropped cube", "a few frames of a narrow band", "a patch of each frame"]
"""None of those merge, and a GPU's kernels reduce only two."""
CALLS = [("sum", "float32"), ("argmax", "float32"), ("var", "float32"), ("argmin", "uint8")]


@pytest.fixture
def many_launches(monkeypatch):
    """These small cubes then take a launch for each plane, as large ones do."""
    monkeypatch.setattr(strided, "LEAST_IN_LAUNCH", {"cpu": 1, "gpu": 1})


def axes_for(name, axes):
    return [axis for axis in axes if not (name.startswith("arg") and isinstance(axis, tuple))]


@pytest.mark.sanitize
@pytest.mark.parametrize(("name", "dtype"), CALLS)
def test_the_result_is_the_references(device, many_launches, name, dtype):
    for shape, view, axes in (VIEWS | BACKWARDS).values():
        for at_end in (False, True) if device.kind == "cpu" else (False,):
            x = view(against_a_guard_page(data.noise(shape, dtype), at_end))
            for axis in axes_for(name, axes):
                check(device, name, x, axis)


@pytest.mark.parametrize("name", ["max", "minmax"])
@pytest.mark.parametrize("order", ["<", ">"])
def test_an_extreme_reads_what_a_view_repeats_once(device, name, order):
    only_on(device, "cpu")
    rising = np.arange(101 * 103, dtype=f"{order}f4")  # so the extremes lie at the very ends
    boxes = sliding_window_view(rising.reshape(101, 103), (3, 5))
    windows, repeated = (
        sliding_window_view(rising, 31),
        np.broadcast_to(rising, (3, 5, rising.size)),
    )
    for x, axes in [
        (windows, [None]),
        (windows[::-1, ::-1], [None]),
        (windows[::-1], [None]),
        (windows[::2], [None]),
        (boxes, [None, (0, 2), (1, 3), (0, 3), (0, 1, 2)]),
        (repeated, [None, 0, (0, 1), (1, 2)]),
    ]:
        for axis in axes:
            check(device, name, x, axis)
    plan = tk.explain(tk.max, sliding_window_view(np.zeros(10_001, np.float32), 31))
    assert plan.flops == 10_001


@pytest.mark.parametrize(("name", "dtype"), [*CALLS[:3], ("sum", "int16"), ("sum", "float64")])
def test_swapped_bytes(device, many_launches, monkeypatch, name, dtype):
    only_on(device, "cpu")
    monkeypatch.setattr(pieces, "CLEANED_BYTES", 1 << 12)
    dense = [(shape, lambda x: x, [0, 1, None]) for shape in [(301, 811), (30_001, 3), (3, 70_001)]]
    for shape, view, axes in [*dense, *VIEWS.values(), *BACKWARDS.values()]:
        x = view(data.noise(shape, dtype).astype(np.dtype(dtype).newbyteorder()))
        for axis in axes_for(name, axes):
            check(device, name, x, axis)


def test_stepped_and_swapped_rows_that_sweep_through_memory(device):
    only_on(device, "cpu")
    x = data.noise((4201, 1015), "float32")
    for view in (x[:, ::2], x.astype(">f4")):
        check(device, "sum", view, 1)


def test_swapped_bytes_of_a_few_pieces_are_not_copied(device):
    only_on(device, "cpu")
    x = np.ones(pieces.CLEANED_BYTES // 2, ">f4")
    assert tk.sum(x) == x.size
    tracemalloc.start()
    tk.sum(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 20


@pytest.mark.parametrize("name", ["sum", "argmax"])
def test_nothing_is_copied(device, many_launches, name):
    for label, (shape, view, axes) in (VIEWS | (BACKWARDS if device.kind == "cpu" else {})).items():
        x = put(view(np.zeros(shape, np.float32)), device)
        for axis in axes_for(name, axes):
            plan = tk.explain(getattr(tk, name), x, axis)
            if (label, axis) in REPEATED_SLICES:  # one slice is read, and its result is copied
                assert plan.bytes_moved <= 701 * 4 + (2 + 131) * 8, (label, axis)
            elif device.kind == "cpu" or not (label in THREE_AXES and axis is None):
                assert "convert" not in str(plan), (label, axis)


@pytest.mark.parametrize(("label", "axis"), REPEATED_SLICES)
def test_a_slice_that_a_view_repeats_is_reduced_once(device, label, axis):
    shape, view, _ = VIEWS[label]
    x = view(data.noise(shape, "float32"))
    assert tk.explain(tk.sum, put(x, device), axis).flops <= 701 + 131
    check(device, "minmax", x, axis)
    out = put(np.zeros(131, np.float32), device)
    tk.max(put(x, device), axis, out=out)
    assert tk.asarray(out, "cpu").tolist() == x.max(axis).tolist()


@pytest.mark.parametrize(
    ("name", "dtype", "options"),
    [
        ("sum", "float32", {}),
        ("sum", "uint8", {}),
        ("var", "float32", {"ddof": 1}),
        *(
            pytest.param(*case, marks=pytest.mark.full)
            for case in [
                ("sum", "int64", {}),
                ("nansum", "float32", {}),
                ("count_nonzero", "float32", {}),
                ("nanmean", "float32", {}),
                ("nanstd", "float32", {"ddof": 2.5}),
                ("stats", "uint8", {}),
            ]
        ),
    ],
)
def test_what_a_broadcast_repeats_within_a_slice_is_read_once(device, name, dtype, options):
    memory = data.noise((37, 1, 11), dtype)
    if name.startswith("nan"):
        memory[::3, :, 1::2] = memory[5] = np.nan
    x = np.broadcast_to(memory, (3, 37, 131, 11))
    for axis in (2, (0, 2), (2, 3), (0, 1), None):
        if check(device, name, x, axis, **options):
            plan = tk.explain(getattr(tk, name), put(x, device), axis, **options)
            assert plan.flops < x.size / 10, axis


def test_repeats_are_all_read_where_counting_them_would_round(device):
    x = np.broadcast_to(np.float32([1, 2, 4]), (10_001, 3))
    check(device, "var", x, None, ddof=x.size - 1)
    check(device, "sum", np.broadcast_to(np.float16([0, 0.25]), (70_001, 2)), 0)


def test_slices_of_one_element_take_a_lane_each(device):
    only_on(device, "cpu")
    assert tk.explain(tk.sum, np.zeros((1001, 1), np.float32), 1).vector_width > 1


def test_the_first_of_equal_extremes_counts_through_the_view(device):
    memory = np.zeros((300, 700), np.float32)
    memory[[40, 40, 200], [650, 660, 300]] = 1
    for view in (memory[5:, 200:], memory[::-1, 200:], memory[:, 200:].T, memory[:, ::-2]):
        assert int(tk.argmax(put(view, device))) == np.argmax(view)


def test_a_sliding_view_takes_no_memory(device):
    only_on(device, "cpu")
    x = sliding_window_view(np.arange(100_000, dtype=np.float32), 1001)
    tk.max(x[:100], axis=1)
    tracemalloc.start()
    found = tk.max(x, axis=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found.tolist() == [*range(1000, 100_000)]
    assert peak < x.nbytes / 100


@pytest.mark.parametrize("name", ["sum", "nanmax", "var"])
def test_alternate_axes_of_many(device, name):
    x = data.noise((2,) * 16, "float32")
    for first in (0, 1):
        check(device, name, x, tuple(range(first, 16, 2)))


@pytest.mark.parametrize(
    ("name", "args"), [("moving_min", (5, 1)), ("cumsum", (2,)), ("sum", (2,))]
)
def test_what_must_be_repacked_takes_bounded_memory(device, name, args):
    only_on(device, "cpu")
    x = data.noise((300, 1001, 40), "float32")[1:, ::-2, 3:]
    (found,) = check(device, name, x, *args)
    tracemalloc.start()
    getattr(tk, name)(x, *args)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak - found.nbytes < x.nbytes / 20 + (16 << 20) < x.nbytes
