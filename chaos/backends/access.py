"""What the backends have in common."""

import re
from dataclasses import dataclass, field
from typing import Any, Protocol

OWNER = "chaos"
OTHER_OWNER = "neighbour"
RELEASES = "releases"
"""The namespace of the Helm releases. That of the ConfigMaps is named after the owner."""
ROOT = "root"
"""The name of the `TerraformRoot`, and of its Backend."""
FOREIGN_VALUE = "192.0.2.1"
EDITED_VALUE = "198.51.100.1"

ROLE_TYPES = ("Role", "Instance")
"""A role of Postgres, through the plugin and in the root module."""

_KEYS = {
    "ConfigMap": f"ConfigMap/{OWNER}/{{name}}",
    "HelmRelease": f"HelmRelease/{RELEASES}/{{name}}",
    "Role": "postgresql_role {name}",
    "Instance": f"{ROOT}/postgresql_role.{{name}}",
}
_MARK = re.compile(r"reconciler/1:([a-z0-9-]+):[ca]")


@dataclass(frozen=True)
class Found:
    """One record set or object."""

    backend: str
    name: str
    type: str
    values: tuple[str, ...]
    owner: str
    version: str = ""
    """Moves with every write, where the backend has such a thing."""
    uid: str = ""
    lineage: str = ""
    """For a generated name, which manifest it was made for."""
    raw: Any = field(default=None, compare=False, repr=False)

    @property
    def key(self) -> str:
        """The id under which the product keeps its row, or for a role the id in that row."""
        return _KEYS.get(self.type, "{name}/{type}").format(name=self.name, type=self.type)

    @property
    def markable(self) -> bool:
        return self.type not in ROLE_TYPES

    @property
    def subject(self) -> str:
        """What a manifest asks for. There should be one object to each."""
        return subject_of(self.lineage or self.name, self.type)


class Access(Protocol):
    name: str

    def read(self) -> list[Found]:
        """All that is there, at one instant."""

    def delete(self, found: Found) -> bool:
        """Whether it was still there."""

    def clear(self, found: Found) -> bool:
        """As `delete`, but with the mark or record that it would leave."""

    def edit(self, found: Found) -> bool:
        """Give it another value and leave its mark. Whether it was still there."""

    def plant(self, name: str, type: str, owner: str) -> Found | None:
        """Put someone else's object in the place of whatever is there. None if that lost a race."""


def subject_of(name: str, type: str) -> str:
    return f"{name}/{type}"


def mark_for(owner: str) -> str:
    return f"reconciler/1:{owner}:c"


def owner_in(text: str) -> str:
    return "+".join(sorted(set(_MARK.findall(text))))
