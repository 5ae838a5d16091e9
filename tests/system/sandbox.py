"""Running code and commands in new processes, with settings and a cache of their own."""

import inspect
import os
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
PATIENCE = 300
"""Seconds after which a process counts as hung."""
ADD = ("--op", "saturating_add", "--dtype", "uint8")
"""The cheapest selection: the kernel itself, and a copy."""


def program(function, *arguments):
    """A script that calls `function`, which may use the modules that its file imports."""
    source = textwrap.dedent(inspect.getsource(function))
    imports = [
        f"import {value.__name__} as {name}\n"
        for name, value in function.__globals__.items()
        if inspect.ismodule(value) and re.search(rf"(?<![\w.]){name}\.", source)
    ]
    return f"{''.join(imports)}{source}\n{function.__name__}(*{arguments!r})\n"


def finish(process, status=0):
    """Its output, once it has ended with that status."""
    try:
        out, error = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert process.returncode == status, f"status {process.returncode}\n{out}\n{error}"
    return subprocess.CompletedProcess(process.args, status, out, error)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def contents(folder):
    """Enough to tell whether any file in it has been written."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


class Sandbox:
    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"
        self.python, self.options = [sys.executable], {}
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("TVMKERN_")}
        self.env |= {"TVMKERN_CACHE": str(self.cache), "PYTHONPATH": str(ROOT)}
        self.env["OPENBLAS_NUM_THREADS"] = "1"  # its threads spin for a while after import

    def only(self, bundle):
        """Take modules from that bundle, and compile none."""
        self.env |= {"TVMKERN_BUNDLE": str(bundle), "TVMKERN_NO_COMPILE": "1"}
        return self

    def with_numpy_alone(self, bundle):
        """Leave it that bundle, no other package than NumPy, and no home."""
        packages, installed = self.folder / "packages", Path(np.__file__).parents[1]
        packages.mkdir()
        for package in (ROOT / "tvmkern", installed / "numpy", *installed.glob("numpy.libs")):
            (packages / package.name).symlink_to(package)
        (self.folder / "file").touch()
        self.python.append("-S")
        self.env = {
            "PYTHONPATH": str(packages),
            "HOME": str(self.folder / "file" / "home"),
            "TVMKERN_BUNDLE": str(bundle),
        }
        return self

    def audit(self, hook):
        """Call `hook(event, arguments)` in every Python process, the compiler's included."""
        folder = self.folder / "site"
        folder.mkdir(exist_ok=True)
        definition = program(hook).rsplit("\n", 2)[0]
        install = f"\nimport sys\nsys.addaudithook({hook.__name__})\n"
        (folder / "sitecustomize.py").write_text(definition + install)
        self.env["PYTHONPATH"] = os.pathsep.join([str(folder), str(ROOT)])

    def stop_auditing(self):
        self.env["PYTHONPATH"] = str(ROOT)

    def start(self, *command):
        return subprocess.Popen(
            [*map(str, command)],
            cwd=self.folder,
            env=self.env,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            **self.options,
        )

    def begin(self, function, *arguments):
        return self.start(*self.python, "-c", program(function, *arguments))

    def call(self, function, *arguments):
        """What it prints. It must succeed, with nothing on standard error."""
        done = finish(self.begin(function, *arguments))
        assert not done.stderr, done.stderr
        return done.stdout.strip()

    def command(self, *arguments):
        return finish(self.start(*self.python, "-m", "tvmkern", *arguments)).stdout

    def refusal(self, *arguments):
        """The one line with which the command fails."""
        done = finish(self.start(*self.python, "-m", "tvmkern", *arguments), status=1)
        (line,) = done.stderr.splitlines()
        return line
