"""A part of the estate: one feature's files, and the edits that the author makes to them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from inspect import getmembers
from pathlib import Path
from random import Random
from typing import Any, ClassVar

from chaos.repository import Repository
from mistakes.checker import Expected
from mistakes.files import Files, Save
from mistakes.lab import Lab
from mistakes.objects import Key, Live, Place, Wanted
from mistakes.places.cluster import Cluster


@dataclass(frozen=True)
class Ground:
    """What the parts of one site stand on."""

    lab: Lab
    site: str
    directory: Path
    cluster: Cluster
    repository: Repository | None


@dataclass
class Draft:
    """One edit in the making. It changes `files` in place."""

    files: Files
    random: Random
    objects: Mapping[Key, Live]
    """What the part has declared, as it stands."""
    expected: Expected = field(default_factory=Expected)
    later: list[Save] = field(default_factory=list)
    meanwhile: list[AbstractContextManager[object]] = field(default_factory=list)
    """What is so from the save until the revert."""
    by_hand: list[Callable[[], None]] = field(default_factory=list)
    """What is done to a backend at the save."""
    refused: bool = False
    """The daemon must refuse it, though the files are valid."""

    def spare_all(self) -> None:
        self.expected.spared.update(self.objects)

    def pick(self, *patterns: str) -> str:
        return self.random.choice(self.files.matching(*patterns))

    def word(self) -> str:
        return f"v{self.random.randrange(10**9)}"


@dataclass(frozen=True)
class Edit:
    """Marks a method of a `Part` as an edit."""

    name: str
    mistake: bool = True
    """A mistake is reverted. Any other edit is ordinary work, which stays and is never held."""
    harmless: bool = False
    """Neither it nor its revert may be held, or delete anything."""
    may_be_refused: bool = False
    """It may make the manifests invalid, which would hide the other mistakes of its round."""
    leaves_empty_file: bool = False
    """That stops the prunes of all parts, so only a few rounds have such mistakes."""
    source: str = ""
    """`files` or `git`, if it can only happen to that."""

    def __call__(self, method: Any) -> Any:
        method.edit = self
        return method


def ordinary(name: str) -> Edit:
    return Edit(name, mistake=False)


class Part:
    """Its files are in the directory `tag`, and all its addresses and objects have `tag` in them.

    So the parts of a site are independent, and each can have a mistake of its own in one round.
    """

    errs: ClassVar[float] = 0.85
    """The share of rounds in which it has a mistake. In the others it has ordinary work."""

    def __init__(self, tag: str, ground: Ground) -> None:
        self.tag, self.ground = tag, ground
        self.places: list[Place] = []
        """Those that only this part uses."""

    def begin(self, draft: Draft) -> None:
        """Write the first files."""

    def declares(self, manifest: Any, files: Files) -> Iterator[tuple[str, Wanted]]:
        """Say what a manifest of any part asks for, by address, if it is of this part's kind."""
        return iter(())

    def furnish(self, standing: Mapping[Key, Live]) -> None:
        """Before a round, make whatever somebody else should have there."""

    def tend(self) -> bool:
        """Do what a controller would do after the last reading. Return whether all is done."""
        return True

    def edits(self) -> dict[Edit, Callable[[Draft], None]]:
        return {
            method.edit: getattr(self, name)
            for name, method in getmembers(type(self), lambda member: hasattr(member, "edit"))
            if method.edit.source in ("", self.ground.site)
        }
