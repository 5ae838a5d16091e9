"""What a wheel and a git URL install, used from outside the checkout."""

import os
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


@pytest.fixture(scope="module")
def clone(repository):
    """As Git for Windows makes one by default, with text files for links, and CRLF."""
    folder = repository.with_name("clone é")
    settings = ["-c", "core.symlinks=false", "-c", "core.autocrlf=true"]
    subprocess.run(["git", "clone", "--quiet", *settings, repository, folder], check=True)
    assert (folder / "tvmkern" / "schedules").read_text() == "../schedules"
    return folder


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    about = f"tvmkern-{tk.__version__}.dist-info"
    assert {name.split("/")[0] for name in names} == {"tvmkern", about}
    package = [*ROOT.glob("schedules/**/*.py"), *ROOT.glob("tuning_logs/*.jsonl")]
    expected = {f"tvmkern/{path.relative_to(ROOT).as_posix()}" for path in package}
    expected |= {path.relative_to(ROOT).as_posix() for path in ROOT.glob("tvmkern/**/*.py")}
    expected |= {
        "tvmkern/py.typed",
        "tvmkern/tuning_logs/sample.jsonl",
        f"{about}/licenses/LICENSE",
    }
    assert expected <= names


def enter_new_environment(sandbox):
    """Gives its folders of packages and of programs."""
    environment = sandbox.folder / "environment"
    venv.create(environment, symlinks=os.name == "posix")
    packages, scripts = (
        Path(sysconfig.get_path(name, "venv", {"base": environment}))
        for name in ("purelib", "scripts")
    )
    # The dependencies are borrowed from this interpreter, to spare downloading them.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    del sandbox.env["PYTHONPATH"]
    sandbox.python = [scripts / "python"]
    return packages, scripts


def test_a_clone_without_links_runs_in_place_with_the_same_modules(warm, clone):
    def locate():
        from tvmkern.store import logs

        print(*(path.name for path in logs.SHIPPED.glob("sample.jsonl")))

    enter_new_environment(warm)
    finish(warm.start(*warm.python, *PIP[1:], "install", "-I", *OFFLINE, "--editable", clone))
    assert warm.call(locate) == "sample.jsonl"
    warm.env["TVMKERN_NO_COMPILE"] = "1"
    assert Path(warm.call(programs.add)).is_relative_to(warm.cache)


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.full
def test_an_installation_builds_and_runs(sandbox, repository, wheel, source):
    packages, scripts = enter_new_environment(sandbox)
    requirement = wheel if source == "wheel" else f"git+{repository.as_uri()}"
    finish(sandbox.start(*sandbox.python, *PIP[1:], "install", "-I", *OFFLINE, requirement))
    assert (packages / "tvmkern" / "tuning_logs" / "sample.jsonl").is_file()

    def locate():
        print(tk.__file__)

    assert Path(sandbox.call(locate)).is_relative_to(packages)
    build = ("build", "--target", "cpu", *ADD, "-j", "1")
    assert "2 built" in finish(sandbox.start(scripts / "tvmkern", *build)).stdout
    sandbox.env["TVMKERN_NO_COMPILE"] = "1"
    sandbox.call(programs.add)
