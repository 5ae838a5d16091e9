"""Host arrays taken a piece at a time: misaligned ones, and large ones that go to a GPU."""

import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tvmkern as tk
from tests import reference
from tests.conformance import data
from tests.conformance.harness import assert_all_match, only_on
from tvmkern import cli
from tvmkern.cli import run
from tvmkern.interop import pieces
from tvmkern.runtime import devices

ROOM = 1 << 16


def misaligned(x):
    order = "C" if x.flags.c_contiguous else "F"
    copy = np.ndarray(x.shape, x.dtype.newbyteorder(), bytearray(x.nbytes + 1), 1, order=order)
    copy[...] = x
    return copy


@pytest.fixture
def cut(device, monkeypatch):
    """Makes an array one that this device must take in small pieces. A GPU then has little room."""
    monkeypatch.setattr(pieces, "CLEANED_BYTES", 1 << 12)
    if device.kind == "cpu":
        return misaligned
    backend = devices.resolve(device)
    allocate = backend.allocate

    def within_room(nbytes, stream):
        if nbytes > ROOM:
            raise MemoryError
        return allocate(nbytes, stream)

    monkeypatch.setattr(backend, "capacity", ROOM * 4)
    monkeypatch.setattr(backend, "allocate", within_room)
    return lambda x: x


def compare(device, name, x, *args, **kwargs):
    function = getattr(tk, name)
    assert pieces.job_for(function._definition, (x, *args), kwargs | {"device": device})
    found = function(x, *args, **kwargs, device=device)
    assert_all_match(found, reference.expected(name, x, *args, **kwargs), name)
    return found


@pytest.mark.parametrize("name", ["sum", "argmax", "var", "stats"])
def test_reductions_merge_or_go_slice_by_slice(device, cut, name):
    x = cut(data.noise((7, 53, 61), "float32"))
    for view in (x, x.T):
        for axis in (None, 0, 2, *[(0, 2)] * (name != "argmax")):
            compare(device, name, view, axis)
    assert isinstance(tk.sum(x, device=device), np.float32)


def test_windows_read_across_the_cuts(device, cut):
    image = cut(data.noise((211, 103), "float32"))
    compare(device, "opening", image, 9, axis=0)
    compare(device, "opening", image, (3, 5), axis=(0, 1))
    compare(device, "opening", image.ravel(), 31)
    compare(device, "cumsum", image, 0)


def test_counts_are_added(device, cut):
    values = data.noise((211, 103), "float32")
    x, levels = cut(values), np.arange(50_000, dtype=np.uint16)[::-1] // 70
    compare(device, "histogram", x, 17)
    compare(device, "histogram", x, 17, (-1, 1))
    compare(device, "bincount", cut(levels.copy()))
    found, edges = tk.histogram(x, 17, density=True, device=device)
    assert_allclose(found, np.histogram(values, edges, density=True)[0], 1e-6)


def test_a_mask_is_cut_with_its_input(device, cut):
    x, mask = data.noise((211, 603), "float32"), np.arange(603) % 3 == 0
    found = tk.sum(cut(x), 1, where=mask, device=device)
    assert_allclose(found, x.sum(1, np.float64, where=mask), 0, 1e-4)


def test_several_quantiles_come_first(device, cut):
    frames = data.noise((9, 41, 53), "float32")
    found = tk.quantile(cut(frames), [0, 0.5], axis=0, method="lower", device=device)
    assert_array_equal(found, np.quantile(frames, [0, 0.5], axis=0, method="lower"))


def test_a_kernel_keeps_its_lines_whole(device, cut):
    centroid = tk.kernel(lambda y, shift: (y * shift).sum() / y.sum())
    x, shift = 1 + abs(data.noise((150, 150), "float32")), np.arange(150, dtype=np.float32)
    for axis in (0, 1):
        wanted = np.apply_along_axis(centroid.__wrapped__, axis, x, shift)
        assert_allclose(centroid(cut(x), shift, axis=axis, device=device), wanted, 1e-5)


def test_the_first_nan_of_all_is_named_and_the_input_survives(device, cut):
    x = np.asfortranarray(data.noise((211, 103), "float32"))
    x[150, 2], x[17, 90] = np.nan, np.inf
    x = cut(x)
    before = x.copy()
    with pytest.raises(ValueError, match=r"inf at index \(17, 90\)"):
        tk.opening(x, 9, axis=0, out=x, device=device)
    assert_array_equal(x, before)


def test_out(device, cut):
    x = cut(data.noise((211, 103), "float32"))
    wanted = compare(device, "opening", x, 9, axis=0)
    for out in (np.zeros((103, 211), np.float32).T, x):
        assert tk.opening(x, 9, axis=0, out=out, device=device) is out
        assert_array_equal(out, wanted)
    with pytest.raises(ValueError, match="out has shape"):
        tk.opening(x, 9, out=x[1:], device=device)
    with pytest.raises(ValueError, match="read-only"):
        tk.opening(x, 9, out=np.broadcast_to(x[0], x.shape), device=device)


@pytest.fixture
def overlapping(device, monkeypatch):
    """A GPU that overlaps the copies of small arrays, on three threads. Gives its downloads."""
    only_on(device, "cuda", "vulkan")
    backend, downloads = devices.resolve(device), []
    download = backend.download

    def recorded(host, address, stream):
        downloads.append((host, stream))
        download(host, address, stream)

    monkeypatch.setenv("TVMKERN_NUM_THREADS", "3")
    monkeypatch.setattr(pieces, "CLEANED_BYTES", 1 << 12)
    monkeypatch.setattr(pieces, "OVERLAPPED_BYTES", 1 << 15)
    monkeypatch.setattr(backend, "overlaps_copies", True)
    monkeypatch.setattr(backend, "download", recorded)
    return downloads


@pytest.mark.parametrize("order", "CF")
def test_overlapped_pieces_are_downloaded_into_the_result(device, overlapping, order):
    x = np.asarray(data.noise((211, 203), "float32"), order=order)
    for axis in (0, 1):
        overlapping.clear()
        found = compare(device, "opening", x, 3, axis=axis)
        assert len(overlapping) >= pieces._FEWEST_OVERLAPPED
        assert all(stream and np.shares_memory(host, found) for host, stream in overlapping)


def test_three_pieces_are_under_way_at_once(device, overlapping, monkeypatch):
    backend, meeting, met = devices.resolve(device), threading.Barrier(3, timeout=120), set()
    upload = backend.upload

    def after_the_others(address, host, stream):
        if stream and stream not in met and host.nbytes > 4096:
            met.add(stream)
            meeting.wait()
        upload(address, host, stream)

    monkeypatch.setattr(backend, "upload", after_the_others)
    compare(device, "cumsum", data.noise((211, 203), "float32"), 1)
    assert len(met) == 3


def test_an_interrupt_ends_every_piece(device, overlapping, monkeypatch):
    x, backend, begun = data.noise((2111, 203), "float32"), devices.resolve(device), []

    def interrupted(address, host, stream):
        begun.append(stream)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(backend, "upload", interrupted)
        with pytest.raises(KeyboardInterrupt):
            tk.cumsum(x, 1, device=device)
    assert 1 <= len(begun) <= 3
    assert backend.current_stream() == 0
    compare(device, "cumsum", x, 1)


def test_what_would_not_gain_by_overlapping_stays_whole(device, overlapping):
    x = data.noise((211, 203), "float64")
    for function, options in [
        (tk.sum, {"axis": 1}),
        (tk.cumsum, {"axis": 0}),
        (tk.asls_baseline, {}),
    ]:
        assert not pieces.job_for(function._definition, (x,), options | {"device": device})


def test_a_gpus_result_goes_straight_into_out(device, overlapping):
    x = data.noise((11, 23), "float32")
    wanted, packed = reference.expected("cumsum", x, 1), np.zeros(x.shape, "f4, u1")
    for out in (
        np.zeros_like(x),
        np.zeros_like(x, ">f4"),
        np.zeros_like(x, order="F"),
        packed["f0"],
    ):
        tk.cumsum(x, 1, out=out, device=device)
        assert_all_match(out.astype("f4"), wanted)
        is_alike = out.flags.c_contiguous and out.dtype.isnative
        assert np.shares_memory(overlapping[-1][0], out) == is_alike


def peak_of(call):
    call()
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def test_a_big_endian_file_is_never_copied_whole(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((10_001, 1001), ">f4"))
    x = np.load(tmp_path / "x.npy", "r")[:, 100:]
    assert tk.sum(x) == x.size
    assert peak_of(lambda: (tk.sum(x, 0), tk.median(x, 1))) < x.nbytes / 4


@pytest.mark.parametrize(("order", "axis"), [("C", 1), ("C", 0), ("F", 1), ("F", 2)])
def test_the_command_writes_as_it_goes(tmp_path, monkeypatch, order, axis):
    monkeypatch.setattr(run, "PIECE_BYTES", 1 << 17)
    x, path = np.asarray(data.noise((23, 301, 211), "float32"), order=order), tmp_path / "x.npy"
    np.save(path, x)
    command = ["run", "cumsum", str(path), "--axis", str(axis), "-o", str(tmp_path / "y.npy")]
    assert peak_of(lambda: cli.main(command)) < x.nbytes / 4
    assert_all_match(np.load(tmp_path / "y.npy"), reference.expected("cumsum", x, axis))


def test_a_late_error_leaves_the_old_output(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(run, "PIECE_BYTES", 1 << 17)
    x, path, output = np.ones((2001, 601), np.float32), tmp_path / "x.npy", tmp_path / "y.npy"
    x[1999, 7] = np.nan
    np.save(path, x)
    output.write_bytes(b"old")
    assert cli.main(["run", "opening", str(path), "--window", "9", "-o", str(output)]) != 0
    assert "(1999, 7)" in capsys.readouterr().err
    assert output.read_bytes() == b"old"
    assert {*tmp_path.iterdir()} == {path, output}
