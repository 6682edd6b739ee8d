"""One read of a zone: its record sets, and the same as entries that bear their marks."""

from collections.abc import Iterator
from functools import cached_property
from typing import TypeAlias

from reconciler.model.value import replace
from reconciler.providers.dns import marks
from reconciler.providers.dns.marks import Note
from reconciler.providers.dns.octodns.messages import HeldSet, Zone
from reconciler.providers.dns.records import Entry
from reconciler.providers.dns.values import canonical_value

SetKey: TypeAlias = tuple[str, str]
"""A name and a type."""

DISABLED = " (disabled)"
ROUTED = "the host's own routing rules"


class Contents:
    def __init__(self, zone: str, read: Zone) -> None:
        self.zone, self.types = zone, read.types
        self.sets = {(each.name, each.type): each for each in map(_canonical, read.sets)}

    def notes(self, name: str, rtype: str) -> dict[str, Note]:
        """The marks of one set, by their text."""
        home = self.sets.get((marks.home_of(name, rtype, self.zone), "TXT"))
        found = ((text, marks.parse(text)) for text in (home.values if home else ()))
        return {text: n for text, n in found if n and (n.name, n.type) == (name, rtype)}

    def flag_of(self, name: str, rtype: str) -> SetKey:
        """Return the set whose presence says that the host may not serve this one as it lists it.

        It is apart from the mark, which a package that deletes first would take away for a moment.
        """
        return marks.home_of(name, f"{rtype} unpublished", self.zone), "TXT"

    def is_unpublished(self, name: str, rtype: str) -> bool:
        return self.flag_of(name, rtype) in self.sets

    @cached_property
    def listing(self) -> dict[str, tuple[Entry, ...]]:
        listing: dict[str, tuple[Entry, ...]] = {}
        for (name, _), each in sorted(self.sets.items()):
            if not self._holds_marks(name):
                listing[name] = (*listing.get(name, ()), *self._entries(each))
        return listing

    @cached_property
    def leftovers(self) -> dict[str, list[Note]]:
        """Marks that cover nothing: their records were deleted by hand, or never written."""
        found: dict[str, list[Note]] = {}
        for note in self.all_notes():
            held = self.sets.get((note.name, note.type))
            if note.type in self.types and not (held and marks.covered(note, held.values or [""])):
                found.setdefault(note.name, []).append(note)
        return found

    def all_notes(self) -> Iterator[Note]:
        for (name, rtype), each in self.sets.items():
            for text in set(each.values) if rtype == "TXT" and self._holds_marks(name) else ():
                note = marks.parse(text)
                if note and marks.home_of(note.name, note.type, self.zone) == name:
                    yield note

    def lacks(self, earlier: "Contents") -> set[SetKey]:
        """The sets of an earlier read that have lost a value since."""
        return {
            key
            for key, each in earlier.sets.items()
            if key not in self.sets or not set(each.values) <= set(self.sets[key].values)
        }

    def _holds_marks(self, name: str) -> bool:
        return f".{name}".endswith(f".{marks.branch_of(self.zone)}")

    def _entries(self, held: HeldSet) -> Iterator[Entry]:
        # An alias on Azure shows no value, and must not seem absent.
        if held.routed or not held.values:
            for value in held.values or ("",):
                yield Entry(held.type, value, held.ttl, manager=ROUTED)
            return
        notes = self.notes(held.name, held.type).values()
        claims = {value: n.claim for n in notes for value in marks.covered(n, held.values)}
        flawed = held.disabled or self.is_unpublished(held.name, held.type)
        for value in held.values:
            shown = value + DISABLED if held.disabled else value
            yield Entry(held.type, shown, held.ttl, claim=claims.get(value), flawed=flawed)


def _canonical(held: HeldSet) -> HeldSet:
    name = held.name.lower().removesuffix(".")
    return replace(held, name=name, values=tuple(sorted(_value(held.type, v) for v in held.values)))


def _value(rtype: str, spelt: str) -> str:
    """A value that is not valid stays as it is, and so differs from any that is declared."""
    try:
        return canonical_value(rtype, spelt)
    except ValueError:
        return spelt
