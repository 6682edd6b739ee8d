"""Objects, as the backends hold them and as the manifests ask for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

THEIRS = "their"
"""Begins the name of whatever belongs to somebody else."""
RELABELLED = "--"
"""In a Terraform address, what follows tells two labels of one object apart."""

Entry = Mapping[str, Any]
"""One of the `resources` in the product's JSON."""


class Key(NamedTuple):
    backend: str
    id: str
    """As the product's JSON has it."""

    def __str__(self) -> str:
        return f"{self.id} in {self.backend}"


@dataclass(frozen=True)
class Live:
    content: object
    group: str
    """The zone, bundle or release among whose objects it counts."""
    uid: str = ""
    data: object = None
    """What no manifest could bring back, if it holds any such thing."""
    declared: bool = True
    """False for what a hook, an operator or somebody else made."""
    pruned: bool = True
    """Whether the daemon itself deletes it, and so must wait for the grace."""


@dataclass(frozen=True)
class Wanted:
    """What one address asks for."""

    objects: Mapping[Key, object]
    """The content of each. None stands for any, such as a generated password."""
    group: str = ""
    """A group that must hold nothing else."""


class Place(Protocol):
    def read(self) -> dict[Key, Live]: ...

    def delete(self, key: Key) -> None:
        """By hand."""

    def edit(self, key: Key) -> None:
        """Give it another content by hand."""
