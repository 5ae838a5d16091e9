"""The cache folder, and writing files so that no reader sees half of one."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .. import system


def cache_folder() -> Path:
    if chosen := os.environ.get("TVMKERN_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs  # not needed to run from a bundle

    return platformdirs.user_cache_path("tvmkern", appauthor=False)


def private_folder(*names: str) -> Path:
    """A folder in the cache that only its owner can enter; made if it is missing."""
    folder = cache_folder()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for name in names:
        folder /= name
        folder.mkdir(0o700, exist_ok=True)
        folder.chmod(0o700)  # it may have been restored from an archive, or made by someone else
    return folder


@contextmanager
def replacing(path: Path, mode: int | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole, and is removed if writing fails.

    Without a `mode`, it gets the permissions of the file that it replaces.
    """
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as file:
            yield file
        system.replace(path, partial, mode)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            partial.unlink()
