"""The examples in docstrings and in the docs, and the quickstart."""

import doctest
import os
import re
import sys

import numpy as np
import pytest

import tvmkern as tk

from .sandbox import ROOT, finish

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_BLOCK = re.compile(r"^(?:<!-- needs: (\w+) -->\s*)?```python\n(.*?)^```", re.M | re.S)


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
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_a_pages_python_blocks_run(user, page):
    """In order, in one namespace. One after `<!-- needs: KIND -->` runs only with such a device."""

    def main(page, blocks):
        namespace = {"__name__": "__main__"}
        for line, code in blocks:
            exec(compile("\n" * line + code, page, "exec"), namespace)

    text, present = page.read_text(), {None, *(device.kind for device in tk.devices())}
    found = list(_BLOCK.finditer(text))
    assert len(found) == text.count("```python"), "a block must start at the left margin"
    blocks = [(text.count("\n", 0, b.start(2)), b[2]) for b in found if b[1] in present]
    finish(user.begin(main, str(page), blocks))


def _quickstart(user, *arguments, status=0):
    script = ROOT / "scripts" / "quickstart.py"
    return finish(user.start(sys.executable, script, *arguments), status)


@pytest.mark.parametrize("name", ["generated", "raman_linescan", "ftir_map"])
def test_the_quickstart_checks_times_and_plots(user, name, request):
    if name != "generated":
        np.save(user.folder / "spectra.npy", request.getfixturevalue("spectra")[name])
    printed = _quickstart(user, *user.folder.glob("*.npy")).stdout
    assert "equal SciPy's exactly" in printed
    assert printed.count(" ms") == 2
    assert (user.folder / "quickstart.png").read_bytes().startswith(b"\x89PNG")


def test_the_quickstart_names_a_bad_file(user):
    (user.folder / "table.csv").write_text("1,2,3\n4,5,6\n")
    (line,) = _quickstart(user, "table.csv", status=1).stderr.splitlines()
    assert "table.csv is not a whole .npy file" in line
