"""An edit of one name, as the whole sets that a package is to write."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from reconciler.model.value import Value, replace
from reconciler.providers import Refused
from reconciler.providers.dns import marks
from reconciler.providers.dns.edits import Edit
from reconciler.providers.dns.octodns.contents import Contents, SetKey
from reconciler.providers.dns.octodns.messages import HeldSet
from reconciler.providers.dns.records import Claim, Entry, key_of

Sets: TypeAlias = Mapping[SetKey, HeldSet | None]

# In place of the digests of a set's values. The mark then covers them all and outlasts an edit,
# so a package that updates by deleting first never leaves the set unmarked.
_ALL_VALUES = "0"
_UNPUBLISHED = "a write of reconciler has not ended"


class Swap(Value):
    name: str
    before: Sets
    after: Sets
    marks_before: Sets
    marks_first: Sets
    """Those to write before the records."""
    marks_after: Sets


def swap_for(edit: Edit, zone: Contents, publisher: Claim | None) -> Swap | Refused:
    """`publisher` is our claim, if the host lists changes before it serves them.

    A write that is cut short then shows in the marks, so that the next one finishes it.
    """
    first: dict[SetKey, HeldSet | None] = {}
    after: dict[SetKey, HeldSet | None] = {}
    homes: dict[SetKey, HeldSet | None] = {}
    touched = (*edit.added, *edit.removed, *(new for _, new in edit.changed))
    for rtype in sorted({entry.type for entry in touched}):
        old, new = (_of_type(entries, rtype) for entries in (edit.before, edit.after))
        if _served(old) != _served(new):
            if any(entry.claim is None or entry.claim.shared for entry in new):
                cause = "the package rewrites a whole set, and this one has other people's values"
                return Refused("SharedSet", f"{cause}; edit it at the host")
            values = tuple(sorted({entry.value for entry in new}))
            held = HeldSet(edit.name, rtype, new[0].ttl, values) if new else None
            after[edit.name, rtype] = held
        home = marks.home_of(edit.name, rtype, zone.zone)
        notes = _notes(edit.name, new)
        homes[home, "TXT"] = home_with(home, notes)
        if notes:
            first[home, "TXT"] = homes[home, "TXT"]
        if publisher:
            flag = zone.flag_of(edit.name, rtype)
            homes[flag] = None
            if (edit.name, rtype) in after:
                first[flag] = home_with(flag[0], [_UNPUBLISHED])
            if not new and not zone.notes(edit.name, rtype):  # Only a mark outlasts its set.
                leaving = [replace(entry, claim=publisher) for entry in old]
                first[home, "TXT"] = home_with(home, _notes(edit.name, leaving))
    before, marks_before = ({key: zone.sets.get(key) for key in each} for each in (after, homes))
    return Swap(edit.name, before, after, marks_before, first, homes)


def home_with(home: str, texts: Sequence[str]) -> HeldSet | None:
    return HeldSet(home, "TXT", marks.TTL, tuple(sorted(texts))) if texts else None


def _of_type(entries: Sequence[Entry], rtype: str) -> list[Entry]:
    return [entry for entry in entries if entry.type == rtype]


def _served(entries: Sequence[Entry]) -> list[tuple[str, int]]:
    return sorted((entry.value, entry.ttl) for entry in entries)


def _notes(name: str, entries: Sequence[Entry]) -> list[str]:
    whole = {(e.claim, e.type) for e in entries if e.claim and not e.claim.shared}
    shared = marks.texts(name, [entry for entry in entries if entry.claim and entry.claim.shared])
    return [*(f"{claim} {key_of(name, rtype)} {_ALL_VALUES}" for claim, rtype in whole), *shared]
