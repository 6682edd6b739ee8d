"""What DNS providers do beyond the public contract: zones, expanded as manifests are loaded."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from reconciler.documents import MAX_FILE_BYTES, Document
from reconciler.model.address import Key
from reconciler.model.errors import Problem, SpecError
from reconciler.model.group import Exemptions
from reconciler.model.observation import Present
from reconciler.model.target import SpecWarning, Target
from reconciler.model.value import Value
from reconciler.providers.contract.capabilities import Discovered
from reconciler.providers.contract.fields import Fields
from reconciler.providers.support.inputs import Lister, files_at

Parsed = TypeVar("Parsed")


class ZoneMember(Value, gc=False):
    """One record set of a zone, as if it had a manifest of its own."""

    name: str
    """Its address is `<kind>/<the zone's name>/<backend>/<name>`."""
    targets: tuple[Target, ...]
    file: str
    line: int


class ZoneMembers(Value):
    """What a zone holds in one backend. See `Group` for the fields that it shares."""

    kind: str
    scope: str
    members: Sequence[ZoneMember]
    exclusive: bool = False
    spares: Callable[[Key], bool] | None = None
    spared: str = ""
    exemptions: Exemptions | None = None
    incomplete: str = ""
    """Why its source seems to be cut short."""
    warnings: Sequence[Problem] = ()
    """About what became no member."""


class Memo:
    """What was worked out from a zone's lines, so that the next load costs those that changed.

    A key must hold all that its value follows from. What one load does not ask for is dropped.
    """

    def __init__(self, former: "Memo | None" = None) -> None:
        self._former = former._kept if former else {}
        self._kept: dict[Hashable, Any] = {}

    def get(self, key: Hashable) -> Any:
        if (value := self._former.get(key)) is not None:
            self._kept[key] = value
        return value

    def put(self, key: Hashable, value: object) -> None:
        self._kept[key] = value

    def finish(self) -> None:
        """Let go of the former load's."""
        self._former = {}


@dataclass(slots=True)
class ZoneFiles:
    """A zone's manifest and the files that it leads to. An edit of any of them reloads it."""

    document: Document
    directory: Path
    """The manifest's."""
    locate: Callable[[Path, Lister], Path] = lambda path, files: path
    """Where the revision that is being loaded has a path, and the files that it stands for."""
    memo: Memo | None = None
    """None if it will not be loaded again."""
    _parsed: Any = None
    _listed: dict[Path, Path] = field(default_factory=dict)

    def list(self, path: Path, files: Lister) -> Sequence[Path]:
        """Return the files that a path stands for. Raises `OSError`."""
        located = self.locate(_checked(path), files)
        found = {
            Path(os.path.normpath(path / os.path.relpath(each, located)))
            if each != located
            else path: each
            for each in files(located)
        }
        self._listed |= found
        return tuple(found)

    def read(self, path: Path) -> bytes:
        """Raises `OSError`."""
        path = self._listed.get(path) or self.locate(_checked(path), files_at)
        # Opening a pipe would block.
        if path.exists() and not path.is_file():
            raise OSError(0, "it is not a regular file")
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise OSError(0, f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        return data

    def name_of(self, path: Path) -> str:
        """For messages: from the same directory as the manifest's own name."""
        if not path.is_relative_to(self.directory):
            return str(path)
        return str(Path(self.document.file).parent / path.relative_to(self.directory))

    def parsed(self, parse: Callable[[], Parsed]) -> Parsed:
        """The result of `parse`, which runs once for all of the zone's backends."""
        if self._parsed is None:
            self._parsed = parse()
        return self._parsed  # type: ignore[no-any-return]


def _checked(path: Path) -> Path:
    if "\0" in str(path):
        raise OSError(0, "that is no file name")
    return path


class ServesZones(ABC):
    """A provider whose scopes are zones. Its `Placement` lists them in `zones`."""

    zone_kinds: ClassVar[Mapping[str, type[Fields]]]
    """The `spec` of each kind that `expand` turns into resources."""
    same_place_advice: ClassVar[str] = "use one Backend for it"
    """What to do about two Backends that lead to one place."""
    separate_zones: ClassVar[bool] = True
    """False where a zone and one inside it share their records, so there are no delegations."""

    @classmethod
    @abstractmethod
    def holds(cls, placement: Any, spec: Any) -> bool:
        """Whether a zone that names no backend could be meant for this one."""

    @classmethod
    @abstractmethod
    def zone_in(cls, spec: Mapping[str, Any]) -> str | None:
        """The zone that a spec of one of `zone_kinds` is about, if that much of it is valid."""

    @classmethod
    @abstractmethod
    def expand(cls, backend: str, placement: Any, spec: Any, source: ZoneFiles) -> ZoneMembers:
        """The resources that a zone stands for, in the named Backend.

        Raises `SpecError`, or `ManifestError` for faults in the files that it reads.
        """

    @classmethod
    def cautions(
        cls, targets: Sequence[Target[Any]]
    ) -> Iterable[tuple[int, SpecWarning | SpecError]]:
        """What it takes all of a scope's targets to tell, each with its target's index."""
        return ()

    @classmethod
    @abstractmethod
    def claims(cls, key: Key, live: Present[Any]) -> str | None:
        """The name that an undeclared object has in an exclusive zone, or None to leave it alone.

        What the zone spares, and what another owner or tool claims, is never asked about.
        """

    @classmethod
    @abstractmethod
    def record_set_of(cls, key: Key) -> Key:
        """Return the record set that this key belongs to.

        If we declare any value of a set, its other values are never deleted as undeclared.
        """

    @abstractmethod
    def describe_zone(self, scope: str, found: Mapping[Key, Present[Any]]) -> Sequence[Discovered]:
        """For `discover --format zone`: manifests that adopt all of these objects together."""
