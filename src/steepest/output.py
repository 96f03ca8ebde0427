"""Writing files whole or not at all."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from steepest.errors import InputError


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that cannot be written, before the work starts."""
    target = Path(path)
    try:
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise InputError(f"cannot write {path}: it is a folder")
        if not target.resolve().parent.is_dir():
            raise InputError(f"cannot write {path}: its folder does not exist")
        # Renaming over a file would get round its own protection.
        if not os.access(target if target.exists() else target.resolve().parent, os.W_OK):
            raise InputError(f"cannot write {path}: permission denied")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete. A device or a pipe is written directly."""
    try:
        if Path(path).exists() and not stat.S_ISREG(Path(path).stat().st_mode):
            with Path(path).open("wb") as file:
                yield file
        else:
            with _replacing(Path(path).resolve()) as file:
                yield file
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
