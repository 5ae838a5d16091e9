"""What a wheel and a git URL install, used from outside the checkout."""

import shutil
import site
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

import tvmkern as tk

from . import programs
from .sandbox import ADD, ROOT, finish

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A copy of the checkout, with one more tuning log, as a git repository."""
    folder = tmp_path_factory.mktemp("source") / "tvmkern"
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "*venv")
    shutil.copytree(ROOT, folder, symlinks=True, ignore=litter)
    (folder / "tuning_logs" / "sample.jsonl").touch()
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def wheel(repository):
    folder = repository.parent
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, repository], check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    about = f"tvmkern-{tk.__version__}.dist-info"
    assert {name.split("/")[0] for name in names} == {"tvmkern", about}
    package = [*ROOT.glob("schedules/**/*.py"), *ROOT.glob("tuning_logs/*.jsonl")]
    expected = {f"tvmkern/{path.relative_to(ROOT)}" for path in package}
    expected |= {str(path.relative_to(ROOT)) for path in ROOT.glob("tvmkern/**/*.py")}
    expected |= {
        "tvmkern/py.typed",
        "tvmkern/tuning_logs/sample.jsonl",
        f"{about}/licenses/LICENSE",
    }
    assert expected <= names


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installation_builds_and_runs(sandbox, repository, wheel, source):
    environment = sandbox.folder / "environment"
    venv.create(environment, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    # The dependencies are borrowed from this interpreter, to spare downloading them.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    del sandbox.env["PYTHONPATH"]
    sandbox.python = [environment / "bin" / "python"]
    requirement = wheel if source == "wheel" else f"git+{repository.as_uri()}"
    finish(sandbox.start(*sandbox.python, *PIP[1:], "install", "-I", *OFFLINE, requirement))
    assert (packages / "tvmkern" / "tuning_logs" / "sample.jsonl").is_file()

    def locate():
        print(tk.__file__)

    assert Path(sandbox.call(locate)).is_relative_to(packages)
    build = ("build", "--target", "cpu", *ADD, "-j", "1")
    assert "2 built" in finish(sandbox.start(environment / "bin" / "tvmkern", *build)).stdout
    sandbox.env["TVMKERN_NO_COMPILE"] = "1"
    sandbox.call(programs.add)
