"""The examples in docstrings and in the docs, and the quickstart."""

import doctest
import os
import re
import runpy
import struct
import sys

import numpy as np
import pytest

import tvmkern as tk

from .sandbox import ROOT, finish

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_BLOCK = re.compile(r"^(?:<!-- (?:needs|reads): (\S+) -->\s*)?```python\n(.*?)^```", re.M | re.S)
CLAIMS = {
    "guide.md": """
assert np.abs(area.ravel() / area.max() - ring.ravel()).max() < 0.35, "a spike, or the background"
assert np.corrcoef(area.ravel(), ring.ravel())[0, 1] > 0.98
assert np.allclose(masked_asls(spectrum, shift > 0, lam), trials[lam], rtol=1e-6)
assert np.allclose(same_area, area, atol=1e-3) and other_band.dims == ("y", "x")
assert open("band_area.png", "rb").read(4) == b"\\x89PNG"
""",
    "image-stacks.md": """
assert np.abs(stacked.numpy() - spots - glow).max() < 30, "a hot pixel, a ray or the trail"
assert np.std(image.numpy() - spots) < 4
assert open("stack.png", "rb").read(4) == b"\\x89PNG"
""",
}
"""Code that follows a page's own, to check what its text says of the results."""


@pytest.fixture
def user(sandbox):
    """A sandbox that shares the suite's cache and bundle."""
    del sandbox.env["TVMKERN_CACHE"]
    sandbox.env |= {
        name: value for name, value in os.environ.items() if name.startswith("TVMKERN_")
    }
    return sandbox


@pytest.mark.parametrize("name", [name for name in tk.__all__ if not name.endswith("Error")])
def test_a_public_name_has_an_example_that_holds(name):
    found = doctest.DocTestFinder().find(getattr(tk, name), name, globs={"np": np, "tk": tk})
    results = [doctest.DocTestRunner(verbose=False).run(test) for test in found]
    assert sum(result.attempted for result in results)
    assert not sum(result.failed for result in results)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text("utf-8")],
    ids=lambda page: page.name,
)
def test_a_pages_python_blocks_run(user, page):
    """In order, in one namespace. One after `<!-- needs: KIND -->` runs only with such a device.

    One after `<!-- reads: FILE -->` has a test of its own.
    """

    def main(page, blocks):
        namespace = {"__name__": "__main__"}
        for line, code in blocks:
            exec(compile("\n" * line + code, page, "exec"), namespace)

    text, present = page.read_text("utf-8"), {None, *(device.kind for device in tk.devices())}
    found = list(_BLOCK.finditer(text))
    assert len(found) == text.count("```python"), "a block must start at the left margin"
    blocks = [(text.count("\n", 0, b.start(2)), b[2]) for b in found if b[1] in present]
    finish(user.begin(main, str(page), [*blocks, (0, CLAIMS.get(page.name, ""))]))


def _write_wdf(path, cube, shift):
    """The least of a Renishaw map that RosettaSciIO reads."""
    height, width, channels = cube.shape
    count, header = height * width, bytearray(496)
    struct.pack_into("<IQQIIII", header, 44, channels, count, count, 1, 1, channels, 1)
    struct.pack_into("<II", header, 112, 1, 3)  # a static scan, of a map
    blocks = {
        b"WDF1": header,
        b"DATA": cube.tobytes(),
        b"XLST": struct.pack("<II", 1, 1) + shift.tobytes(),  # Raman shifts
        b"ORGN": struct.pack("<III16s", 1, 3, 5, b"X") + bytes(8 * count),
        b"WMAP": struct.pack("<II6f4I", 0, 0, 0, 0, 0, 1, 1, 1, width, height, 1, 0),
    }
    with path.open("wb") as file:
        for name, body in blocks.items():
            file.write(struct.pack("<4sIQ", name, name == b"WDF1", 16 + len(body)) + body)


def _write_points(path, cube, shift):
    y, x, channel = np.indices(cube.shape).reshape(3, -1)
    table = np.column_stack([x, y, shift[channel], cube.ravel()])
    np.savetxt(path, table, delimiter="\t", header="X Y Wave Intensity")


@pytest.mark.parametrize(
    ("name", "write", "library"),
    [("map.wdf", _write_wdf, "rsciio"), ("points.txt", _write_points, "pandas")],
)
def test_the_guide_reads_a_file_of_falling_wavenumbers(name, write, library, tmp_path, monkeypatch):
    pytest.importorskip(library)
    cube, shift = np.arange(24, dtype="<f4").reshape(2, 3, 4), np.array([900, 700, 400, 200], "<f4")
    write(tmp_path / name, cube, shift)
    monkeypatch.chdir(tmp_path)
    exec(dict(_BLOCK.findall((ROOT / "docs" / "guide.md").read_text("utf-8")))[name], found := {})
    np.testing.assert_array_equal(found["cube"], cube[..., ::-1])
    np.testing.assert_array_equal(found["shift"], shift[::-1])


def _quickstart(user, *arguments, status=0):
    script = ROOT / "scripts" / "quickstart.py"
    return finish(user.start(sys.executable, script, *arguments), status)


@pytest.mark.parametrize("name", ["generated", "raman_linescan", "ftir_map"])
def test_the_quickstart_checks_times_and_plots(user, name, request):
    if name != "generated":
        np.save(user.folder / "spectra.npy", request.getfixturevalue("spectra")[name])
    printed = _quickstart(user, *user.folder.glob("*.npy")).stdout
    assert "AsLS" in printed
    assert "agree with NumPy, SciPy and pybaselines" in printed
    assert printed.count(" ms") == 2
    assert (user.folder / "quickstart.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.full
@pytest.mark.parametrize("is_named", [False, True])
def test_the_quickstart_ends_with_a_result_without_float64(user, is_named):
    def main(script, is_named):
        from tvmkern.runtime import devices

        (gpu, *_) = devices.backends("vulkan")
        gpu.dtypes = tuple(each for each in gpu.dtypes if each != "float64")
        gpu.is_software = False
        sys.argv = ["quickstart", "spectra.npy", *["--device", "vulkan"] * is_named]
        runpy.run_path(script, run_name="__main__")

    if all(each.kind != "vulkan" for each in tk.devices()):
        pytest.skip("needs a Vulkan device")
    spectra = np.random.default_rng(0).random((5, 100))
    spectra[1], spectra[2], spectra[3, 7] = 0, 3, np.nan
    np.save(user.folder / "spectra.npy", spectra)
    printed = finish(user.begin(main, str(ROOT / "scripts" / "quickstart.py"), is_named)).stdout
    assert ("opening, window 11" if is_named else "AsLS, lam") in printed
    assert "On 4 of them, the results agree" in printed


def test_the_quickstart_names_a_bad_file(user):
    (user.folder / "table.csv").write_text("1,2,3\n4,5,6\n")
    (line,) = _quickstart(user, "table.csv", status=1).stderr.splitlines()
    assert "table.csv is not a whole .npy file" in line
