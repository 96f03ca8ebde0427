"""A list that keeps its items in memory while they fit, and the rest in temporary files."""

import mmap
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Generic, NamedTuple, TypeVar

from steepest.errors import InputError

Item = TypeVar("Item")
ALIGNMENT = 64
# Several files, so that the disk is freed as a spill is drained. They grow with it, so that they stay few.
SMALLEST_FILE_BYTES = 2**26
FILE_SHARE = 1 / 16
# Each mapping holds a file open, and a process may have only a few hundred, so smaller items are copied.
SMALLEST_MAPPED_BYTES = 2**20


class _File:
    """It has no name, so it disappears with its last reference, or with the process however that ends."""

    def __init__(self) -> None:
        self.stream = tempfile.TemporaryFile(prefix="steepest-")  # noqa: SIM115
        weakref.finalize(self, _discard, self.stream)


class _Place(NamedTuple):
    """An item in a file: its arrays from `start`, and from `layout` to `end` how to put them together."""

    file: _File
    start: int
    layout: int
    end: int


class Spill(Generic[Item]):
    """Holds up to `room` bytes. An item from a file is read-only, and gone with its last reference."""

    def __init__(self, room: float) -> None:
        self.room = room
        self.bytes_on_disk = 0
        self._items: list[Item | _Place] = []
        self._file: _File | None = None

    def append(self, item: Item, nbytes: int) -> None:
        if nbytes <= self.room:
            self.room -= nbytes
            self._items.append(item)
            return
        try:
            self._items.append(self._write(item))
        except OSError as error:
            raise InputError(
                f"cannot write a temporary file in {tempfile.tempdir or 'any folder'}: {error.strerror}. "
                "The data does not fit in memory, so it needs room there. "
                "Free some disk space, set TMPDIR to a larger disk, or raise --memory."
            ) from None

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Item:
        place = self._items[index]
        if not isinstance(place, _Place):
            return place
        number, length = place.file.stream.fileno(), place.end - place.start
        mapping = mmap.mmap(number, length, access=mmap.ACCESS_READ, offset=place.start)
        view = memoryview(mapping if length >= SMALLEST_MAPPED_BYTES else mapping[:])
        skeleton, spans = pickle.loads(view[place.layout - place.start :])
        item: Item = pickle.loads(skeleton, buffers=[view[low:high] for low, high in spans])
        return item

    def drain(self) -> Iterator[Item]:
        """The items for the last time. Each is let go once it has been used."""
        self._file = None
        while self._items:
            yield self[0]
            del self._items[0]

    def read_ahead(self, index: int) -> None:
        """Have the system start fetching an item, if there is one, from the disk."""
        for place in self._items[index : index + 1]:
            if isinstance(place, _Place) and hasattr(os, "posix_fadvise"):
                number, length = place.file.stream.fileno(), place.end - place.start
                os.posix_fadvise(number, place.start, length, os.POSIX_FADV_WILLNEED)

    def _write(self, item: Item) -> _Place:
        if self._file is None or self._file.stream.tell() > max(SMALLEST_FILE_BYTES, FILE_SHARE * self.bytes_on_disk):
            self._file = _File()
        file, spans = self._file.stream, []
        arrays: list[pickle.PickleBuffer] = []
        skeleton = pickle.dumps(item, 5, buffer_callback=arrays.append)
        start = _pad(file, mmap.ALLOCATIONGRANULARITY)
        for array in arrays:
            low = _pad(file, ALIGNMENT) - start
            spans.append((low, low + file.write(array.raw())))
        layout = file.tell()
        pickle.dump((skeleton, spans), file)
        file.flush()
        self.bytes_on_disk += file.tell() - start
        return _Place(self._file, start, layout, file.tell())


def _pad(file: IO[bytes], multiple: int) -> int:
    file.write(bytes(-file.tell() % multiple))
    return file.tell()


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing tries the failed write again.
        file.close()
