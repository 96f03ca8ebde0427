"""Writing files: whole or not at all, and never over an input."""

import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from steepest.errors import InputError
from steepest.files.paths import STANDARD_INPUT, find_files


def check_output(path: str, inputs: Iterable[str]) -> None:
    """Refuse a path that cannot be written or that is an input under any name, before the work starts."""
    target = Path(path)
    try:
        if target.is_dir() or path.endswith(("/", os.sep)):
            raise InputError(f"cannot write {path}: it is a folder")
        if not target.resolve().parent.is_dir():
            raise InputError(f"cannot write {path}: its folder does not exist")
        if target.is_file() and any(_is_same_file(target, file) for name in inputs for file in find_files(name)[0]):
            raise InputError(f"{path} is an input, and an output never overwrites one. Choose another name.")
        # Renaming over a file would get round its own protection.
        if not os.access(target if target.exists() else target.resolve().parent, os.W_OK):
            raise InputError(f"cannot write {path}: permission denied")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _is_same_file(target: Path, name: str) -> bool:
    with suppress(OSError, ValueError):
        return os.path.samestat(
            target.stat(), os.fstat(sys.stdin.fileno()) if name == STANDARD_INPUT else Path(name).stat()
        )
    return False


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
