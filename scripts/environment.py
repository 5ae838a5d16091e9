"""Install this checkout into a virtual environment, which is made if need be.

The launchers run it, with any Python, as: environment.py FOLDER EXTRA
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def set_up(folder: Path, extra: str) -> None:
    python = Path(sysconfig.get_path("scripts", "venv", {"base": str(folder)}), "python")
    if not shutil.which(str(python) + sysconfig.get_config_var("EXE")):
        venv.create(folder, symlinks=os.name == "posix", with_pip=True)
    if extra == "quickstart" and shutil.which("nvidia-smi"):
        extra += ",cuda"

    # Later runs need no network, until the checkout moves or its requirements change.
    stamp = folder / f".tvmkern-{extra}"
    wanted = b"%s %d" % (bytes(ROOT), zlib.crc32((ROOT / "pyproject.toml").read_bytes()))
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing tvmkern[{extra}] into {folder}", file=sys.stderr)
    pip = [python, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    if subprocess.run([*pip, "--version"], capture_output=True).returncode:
        subprocess.run([python, "-m", "ensurepip"], stdout=sys.stderr, check=True)
    subprocess.run([*pip, "install", "--editable", f"{ROOT}[{extra}]"], check=True)
    stamp.write_bytes(wanted)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("tvmkern needs Python 3.11 or later; set PYTHON to one")
    try:
        set_up(Path(os.path.abspath(sys.argv[1])), sys.argv[2])
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.cmd[2]} failed, with status {error.returncode}")
