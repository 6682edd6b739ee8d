"""Where ownership marks live: in TXT records under `_reconciler.<zone>`, one name for each set.

Away from the records, a mark cannot clash with a CNAME, be hidden by a delegation, make a name
too long, or bring a name into being that a wildcard used to answer for.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from reconciler.providers import Key
from reconciler.providers.dns.records import Claim, Entry, key_of, part_of
from reconciler.providers.dns.rfc2136.rdata import decode, encode

TTL = 300
_BRANCH = "_reconciler"
_NOTE = re.compile(r"(\S+) (\S+)/([A-Z][A-Z0-9-]*) ([0-9a-f,]+)")


class Note(NamedTuple):
    """One TXT record, such as `reconciler/1:team:c web.example.com/A 37fcff24bf62`."""

    claim: Claim
    name: str
    type: str
    parts: str
    """Digests of the values that it was written with. A shared value has a note of its own."""

    @property
    def key(self) -> Key:
        return key_of(self.name, self.type, self.parts if self.claim.shared else "")


def branch_of(zone: str) -> str:
    return f"{_BRANCH}.{zone}"


@lru_cache(maxsize=4096)  # It is asked for again when a write is read back.
def home_of(name: str, rtype: str, zone: str) -> str:
    """The name that holds the marks of a record set."""
    return f"{sha256(key_of(name, rtype).encode()).hexdigest()[:20]}.{_BRANCH}.{zone}"


def read(records: Iterable[bytes]) -> dict[bytes, Note]:
    """Those TXT records that are marks."""
    return {
        data: Note(claim, match[2], match[3], match[4])
        for data in records
        if (match := _NOTE.fullmatch(decode("TXT", data))) and (claim := Claim.find(match[1]))
    }


def write(name: str, entries: Sequence[Entry[bytes]]) -> set[bytes]:
    """The TXT records for the entries of one set."""
    notes: dict[tuple[Claim, str], list[str]] = {}
    for entry in entries:
        if entry.claim:
            part = part_of(entry.value)
            notes.setdefault((entry.claim, part if entry.claim.shared else ""), []).append(part)
    return {
        encode("TXT", f"{claim} {key_of(name, entries[0].type)} {','.join(sorted(parts))}")
        for (claim, _), parts in notes.items()
    }


def covered(note: Note, values: Collection[str]) -> Collection[str]:
    """The values that bear this mark. One that was added by hand does not.

    A set that is owned whole stays so even when all of its values were replaced.
    """
    if len(values) == 1 and not note.claim.shared:
        return values
    written = [value for value in values if part_of(value) in note.parts]
    return written if written or note.claim.shared else values
