"""Record sets as declared, and values as found."""

import re
from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256
from typing import Any, Generic, TypeAlias

from typing_extensions import TypeVar

from reconciler.model.address import PART
from reconciler.model.value import Value
from reconciler.providers import Key, Mark, Unknown
from reconciler.providers.dns.external_dns import Affix, Noted, Notes
from reconciler.providers.dns.settings import NO_SETTINGS, Settings

Ref = TypeVar("Ref", default=Any, covariant=True)

# The strings of one TXT record.
Strings: TypeAlias = tuple[bytes, ...]

_SHARED = "/shared"


class RecordSet(Value, gc=False):
    """What one key should hold: a whole set, or one value of a shared set."""

    name: str
    type: str
    values: tuple[str, ...]
    ttl: int
    proxied: bool = False
    shared: bool = False
    listed: tuple[str, ...] = ()
    """For a shared value, all the values of its resource."""
    settings: Settings = NO_SETTINGS
    strings: tuple[tuple[str, Strings], ...] = ()
    """Each TXT value with its strings, where those are declared."""
    affix: Affix | None = None
    """Its zone's `externalDns`."""


class Claim(Value):
    """An ownership mark, and whether it covers the whole set or only the value that bears it."""

    mark: Mark
    shared: bool = False

    def __str__(self) -> str:
        return f"{self.mark}{_SHARED}" if self.shared else str(self.mark)

    @staticmethod
    @lru_cache(maxsize=1024)
    def find(text: str) -> "Claim | None":
        """The claim anywhere in `text`, which may hold other words too."""
        mark = Mark.find(text)
        return Claim(mark, f"{mark}{_SHARED}" in text) if mark else None

    @staticmethod
    def erase(text: str) -> str:
        return Mark.erase(re.sub(rf"(reconciler/1:\S+){_SHARED}\b", r"\1", text))


class Entry(Value, Generic[Ref]):
    """One live value."""

    type: str
    """Empty for something that is stored at the name but is no record."""
    value: str
    ttl: int
    proxied: bool = False
    claim: Claim | None = None
    id: str = ""
    """An id that outlives an edit by hand and that a re-created value would not have."""
    manager: str = ""
    """Another tool that the entry itself names as its owner."""
    flawed: bool = False
    """It must be written again, even if all else is equal."""
    ref: Ref | None = None
    """Whatever else the provider needs to change it. None for an entry yet to be written."""
    markable: bool = True
    """False if it has no room for a mark."""
    settings: Settings = NO_SETTINGS
    strings: Strings = ()
    """Those of a TXT value, unless it is cut in the usual way."""


# The entries of each name that was read. A name that is left out is known to have none.
Listing: TypeAlias = Mapping[str, tuple[Entry, ...] | Unknown]


class LiveSet(Value):
    """What one key holds."""

    name: str
    type: str
    shared: bool
    entries: tuple[Entry, ...]
    beside: tuple[str, ...] = ()
    """For a shared value, the other values that its TTL applies to."""
    notes: Notes | None = None
    """Those of external-dns, if the set has no mark and the zone has any."""

    @property
    def noted(self) -> Noted:
        alias = any(entry.settings.alias for entry in self.entries)
        return Noted(self.name, (self.type, "CNAME") if alias else (self.type,))

    @property
    def values(self) -> list[str]:
        """Duplicates stay, and an entry that was edited into another type says so."""
        return sorted(
            entry.value if entry.type == self.type else f"{entry.type} {entry.value}".strip()
            for entry in self.entries
        )


def part_of(value: str) -> str:
    return sha256(value.encode()).hexdigest()[:12]


def attributes_key(value: str) -> str:
    """Return where a memo keeps the undeclared attributes of this value."""
    return f"attributes:{part_of(value)}"


def key_of(name: str, rtype: str, part: str = "") -> Key:
    return f"{name}/{rtype}/{part}" if part else f"{name}/{rtype}"


def address_name(key: Key) -> str:
    """What a zone's set is called in addresses, where one character is reserved."""
    return key.replace(PART, f"\\{ord(PART):03}")


def split_key(key: Key) -> tuple[str, str, str]:
    """The name, the type and the part. A name may hold slashes, and only types have capitals."""
    head, _, last = key.rpartition("/")
    if last[0].isupper():
        return head, last, ""
    name, _, rtype = head.rpartition("/")
    return name, rtype, last
