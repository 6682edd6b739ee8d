"""Reads a set of files that somebody may be editing, so that two versions are not mixed."""

import errno
import os
import stat
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from reconciler.documents import MAX_FILE_BYTES

_ATTEMPTS = 5
_REST_ATTEMPTS = 25
_REST_SECONDS = 0.02

Stamp = tuple[int, ...]


class Listed(Protocol):
    """An entry of a listing. It equals its former self only if the file has not changed."""

    @property
    def real(self) -> Path: ...


Entry = TypeVar("Entry", bound=Listed)
Result = TypeVar("Result")


class UnsteadyError(OSError):
    def __init__(self) -> None:
        super().__init__(errno.EAGAIN, "it keeps changing while it is read")


def stamp(path: Path) -> Stamp:
    return stamp_of(status_of(path))


def status_of(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (OSError, ValueError):
        return None


def stamp_of(status: os.stat_result | None) -> Stamp:
    if status is None:
        return ()
    return (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def read_regular(path: Path) -> bytes:
    """Up to one byte more than a file may hold. A pipe is refused, as it would block."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file", str(path))
        with open(descriptor, "rb", closefd=False) as file:
            return file.read(MAX_FILE_BYTES + 1)
    finally:
        os.close(descriptor)


def read_together(
    list_files: Callable[[], Sequence[Entry]], read: Callable[[Entry], Result]
) -> list[Result]:
    """Read each file, and then again those that changed meanwhile. Raises `UnsteadyError`.

    A file that is rewritten all the time would never let that end. It is taken as it stands
    between two writes, provided that nothing else has changed.
    """
    listing = list_files()
    results = {each: read(each) for each in listing}
    rested: set[Path] = set()
    for _ in range(_ATTEMPTS):
        before, listing = listing, list_files()
        changed = [each for each in listing if each not in results]
        if [each.real for each in before] == [each.real for each in listing] and all(
            each.real in rested for each in changed
        ):
            return [results[each] for each in before]
        stamps = {each.real: stamp(each.real) for each in changed}
        results |= {each: read(each) for each in changed}
        time.sleep(_REST_SECONDS)
        for each in changed:
            if stamp(each.real) != stamps[each.real]:
                results[each] = _read_at_rest(each, read)
        rested = set(stamps)
    raise UnsteadyError


def _read_at_rest(entry: Entry, read: Callable[[Entry], Result]) -> Result:
    for _ in range(_REST_ATTEMPTS):
        before, result = stamp(entry.real), read(entry)
        time.sleep(_REST_SECONDS)
        if stamp(entry.real) == before:
            return result
    raise UnsteadyError
