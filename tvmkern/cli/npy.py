"""The .npy files that `tvmkern run` reads and writes, and what to say of other files."""

from __future__ import annotations

import codecs
from pathlib import Path
from typing import Any

import numpy as np

_OTHER_FORMATS = {
    "text": ".asc .csv .json .tab .tsv .txt .xml .xy .yaml .yml",
    "a table": ".feather .ods .parquet .xls .xlsx",
    "an image": ".bmp .gif .jpeg .jpg .pdf .png .svg .tif .tiff .webp",
    "an archive": ".bz2 .gz .npz .tar .xz .zip",
    "another format": ".dx .fit .fits .h5 .hdf .hdf5 .hspy .jdx .mat .nc .nii .nxs .pickle .pkl "
    ".pt .pth .safetensors .spc .wdf .zarr",
}
_SIGNATURES = {b"PK": "a .npz or zip archive, ", b"\x80": "a pickle, "}


def load(path: Path) -> np.ndarray[Any, Any]:
    if not path.is_file():
        raise ValueError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    with path.open("rb") as file:
        start = file.read(512)
    if not start.startswith(np.lib.format.MAGIC_PREFIX):
        raise ValueError(f"{path} is {_what_instead(path, start)}")
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)  # type: ignore[no-any-return]
    except OSError:
        raise
    except Exception as error:  # NumPy evaluates the header, which can fail in any way
        if "Python objects" in str(error):
            raise ValueError(f"{path} holds pickled Python objects, not numbers") from None
        raise ValueError(f"{path} is truncated or damaged ({error!s:.200})") from None


def _what_instead(path: Path, start: bytes) -> str:
    known = next((name for magic, name in _SIGNATURES.items() if start.startswith(magic)), "")
    if start and not known and (b"\0" not in start or start.startswith(codecs.BOM_UTF16_LE)):
        delimiter = ", delimiter=','" if path.suffix.lower() == ".csv" else ""
        return (
            "text, not a .npy file; convert it in Python with "
            f"np.save({str(path.with_suffix('.npy'))!r}, np.loadtxt({str(path)!r}{delimiter})), "
            "adding skiprows= for a header"
        )
    return f"{known if start else 'empty, '}not a .npy file; save one array with numpy.save"


def destination(path: Path) -> Path:
    """The file that a result replaces, behind any link."""
    for kind, suffixes in _OTHER_FORMATS.items():
        if path.suffix.lower() in suffixes.split():
            raise ValueError(
                f"cannot write {path}: {path.suffix} stands for {kind}, but results are saved in "
                f"NumPy's format; use -o {path.with_suffix('.npy')}"
            )
    if path.exists() and not path.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file")
    if not path.resolve().parent.is_dir():
        raise ValueError(f"cannot write {path}: its folder does not exist")
    return path.resolve()
