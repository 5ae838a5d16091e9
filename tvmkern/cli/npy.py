"""The .npy files that `tvmkern run` reads and writes, and what to say of other files."""

from __future__ import annotations

import codecs
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .. import system

_OTHER_FORMATS = {
    "text": ".asc .csv .json .tab .tsv .txt .xml .xy .yaml .yml",
    "a table": ".feather .ods .parquet .xls .xlsx",
    "an image": ".bmp .gif .jpeg .jpg .pdf .png .svg .tif .tiff .webp",
    "an archive": ".bz2 .gz .npz .tar .xz .zip",
    "another format": ".dx .fit .fits .h5 .hdf .hdf5 .hspy .jdx .mat .nc .nii .nxs .pickle .pkl "
    ".pt .pth .safetensors .spc .wdf .zarr",
}
_SIGNATURES = {b"PK": "a .npz or zip archive, ", b"\x80": "a pickle, "}


def load(path: Path, output: Path | None = None) -> np.ndarray[Any, Any]:
    """Mapped, unless that would keep the result from taking its place as `output`."""
    if not path.is_file():
        raise ValueError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    with path.open("rb") as file:
        start = file.read(512)
    if not start.startswith(np.lib.format.MAGIC_PREFIX):
        raise ValueError(f"{path} is {_what_instead(path, start)}")
    try:
        mapped: np.ndarray[Any, Any] = np.load(path, mmap_mode="r", allow_pickle=False)
    except OSError:
        raise
    except Exception as error:  # NumPy evaluates the header, which can fail in any way
        if "Python objects" in str(error):
            raise ValueError(f"{path} holds pickled Python objects, not numbers") from None
        raise ValueError(f"{path} is truncated or damaged ({error!s:.200})") from None
    is_output = output and output.exists() and output.samefile(path)
    return np.array(mapped) if is_output and not system.REPLACES_OPEN_FILES else mapped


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


class Writer:
    """A .npy file that is written a block at a time. Unlike a memory map, it turns a full disk
    into an error."""

    def __init__(self, file: BinaryIO, shape: tuple[int, ...], first: np.ndarray[Any, Any]) -> None:
        """It takes the `first` block's dtype, and its order, so that blocks make long writes."""
        self._is_fortran = first.ndim > 1 and abs(first.strides[0]) < abs(first.strides[-1])
        header = {"descr": first.dtype.str, "fortran_order": self._is_fortran, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        self._file, self._start = file, file.tell()
        self._shape = shape[::-1] if self._is_fortran else shape

    def __setitem__(self, index: tuple[slice, ...], block: np.ndarray[Any, Any]) -> None:
        if self._is_fortran:
            index, block = index[::-1], block.T
        corner = [part.start or 0 for part in index]
        last_cut = max(np.flatnonzero(np.not_equal(block.shape, self._shape)), default=0)
        for leading in np.ndindex(block.shape[:last_cut]):
            place = np.add(corner, (*leading, *[0] * (block.ndim - last_cut)))
            offset = int(np.ravel_multi_index(tuple(place), self._shape))
            self._file.seek(self._start + offset * block.itemsize)
            self._file.write(np.ascontiguousarray(block[leading]).view(np.uint8).data)
