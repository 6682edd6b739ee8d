"""Finds and reads the files behind `-f`, as one consistent set."""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from reconciler.documents import MAX_FILE_BYTES
from reconciler.manifests.reading import (
    Stamp,
    UnsteadyError,
    read_regular,
    read_together,
    stamp,
    stamp_of,
    status_of,
)
from reconciler.model.errors import Problem
from reconciler.model.value import PartlyCompared

SUFFIXES = (".yaml", ".yml", ".json")
IGNORE_FILE = ".reconcilerignore"
UNSTEADY = "it keeps changing while it is read"
# In a checkout, a link to this stands where a submodule is. It leads nowhere.
SUBMODULE = "/dev/null/submodule"
# And a link to this stands for a file on which one of the user's Git filters has failed.
UNFILTERED = "/dev/null/unfiltered"

Ignores = tuple[Callable[[str], bool], ...]


class Source(PartlyCompared):
    uncompared = ("data",)

    root: str
    """The `-f` argument that it was found under."""
    name: str
    """Relative to that root, so it is the same from any working directory and any checkout."""
    path: Path
    """As the user sees it. Paths in the manifest are relative to this."""
    real: Path
    stamp: Stamp = ()
    fault: str = ""
    data: bytes = b""

    def problem(self, message: str) -> Problem:
        return Problem(str(self.path), 0, message)


class Sources:
    def __init__(self, roots: Sequence[str]) -> None:
        self.roots = list(dict.fromkeys(roots))
        self.base = Path()
        """What the roots are relative to."""
        self._streams: dict[str, bytes] = {}

    def list(self) -> list[Source]:
        return [source for root in self.roots for source in self._list_root(root)]

    def read(self) -> Sequence[Source]:
        """Reads again if anything changed meanwhile, so that two revisions are never mixed."""
        try:
            return read_together(self.list, self._read)
        except UnsteadyError:
            return [_faulty(root, Path(root), UNSTEADY) for root in self.roots]

    def moved(self, source: Source) -> bool:
        """Whether a link on the way to the file leads elsewhere now."""
        return source.name != "-" and Path(os.path.realpath(self.base / source.path)) != source.real

    def _list_root(self, root: str) -> Iterable[Source]:
        path, actual = Path(root), self.base / root
        if root == "-":
            return [Source(root, "-", Path("<stdin>"), path)]
        try:
            mode = actual.stat().st_mode
        except OSError as error:
            return [_faulty(root, path, f"cannot be read: {error.strerror}")]
        if stat.S_ISDIR(mode):
            return _walk(root, "", actual.resolve(), (), ())
        if not stat.S_ISREG(mode):
            return [Source(root, "-", path, actual)]
        return [Source(root, path.name, path, actual.resolve(), stamp(actual))]

    def _read(self, source: Source) -> Source:
        if source.fault:
            return source
        try:
            if source.name != "-":
                data = read_regular(source.real)
            elif source.root in self._streams:
                data = self._streams[source.root]
            elif source.root == "-":
                data = self._streams["-"] = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
            else:
                data = self._streams[source.root] = _head(source.real)
        except OSError as error:
            return _faulty(source.root, source.path, f"cannot be read: {error.strerror}")
        return Source(source.root, source.name, source.path, source.real, source.stamp, "", data)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_FILE_BYTES + 1)


def _faulty(root: str, path: Path, fault: str) -> Source:
    return Source(root, path.name, path, path, fault=fault)


def _walk(
    root: str, prefix: str, real: Path, above: tuple[Path, ...], ignores: Ignores
) -> Iterator[Source]:
    """Links are resolved once on the way down, so one that is swapped meanwhile does no harm."""
    if real in above:
        return
    above = (*above, real)
    try:
        # A mounted ConfigMap: every visible name leads through this one link.
        if (real / "..data").is_dir():
            real = (real / "..data").resolve()
        entries = sorted(os.scandir(real), key=lambda entry: entry.name)
        if any(entry.name == IGNORE_FILE for entry in entries):
            ignores = (*ignores, _ignorer(real / IGNORE_FILE, prefix))
    except (OSError, ValueError) as error:
        yield _faulty(root, Path(root, prefix), f"cannot be read: {error}")
        return
    shown = Path(root, prefix)
    for entry in entries:
        name = prefix + entry.name
        if entry.name.startswith("."):
            continue
        target = Path(os.path.realpath(entry)) if entry.is_symlink() else real / entry.name
        status = status_of(target)
        directory = bool(status and stat.S_ISDIR(status.st_mode))
        if any(ignored(name + "/" * directory) for ignored in ignores):
            continue
        if directory:
            yield from _walk(root, name + "/", target, above, ignores)
        elif str(target) == UNFILTERED:
            if name.lower().endswith(SUFFIXES):
                yield _faulty(
                    root, Path(root, name), "cannot be read, as its Git filter has failed"
                )
        elif entry.is_symlink() and not status:
            # It may have been a whole directory of manifests.
            submodule = target == Path(SUBMODULE)
            fault = (
                "a Git submodule, which is not fetched"
                if submodule
                else "a link that leads nowhere"
            )
            yield _faulty(root, Path(root, name), f"is {fault}")
        elif name.lower().endswith(SUFFIXES):
            regular = status and stat.S_ISREG(status.st_mode)
            fault = "" if regular else "cannot be read as a regular file"
            yield Source(root, name, shown / entry.name, target, stamp_of(status), fault)


def _ignorer(file: Path, prefix: str) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    patterns = GitIgnoreSpec.from_lines(file.read_text("utf-8-sig").splitlines())
    return lambda name: patterns.match_file(name.removeprefix(prefix))
