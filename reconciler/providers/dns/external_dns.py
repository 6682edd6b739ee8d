"""external-dns notes what it owns in TXT records: at the same name, or at `<type>-<name>`."""

import re
from collections.abc import Collection, Iterator, Sequence

from reconciler.providers import Unknown
from reconciler.providers.dns.records import Entry, Listing

_OWNER = re.compile(r"external-dns/owner=([^,\"]+)")
# Any --txt-prefix comes before the type, or holds it as `%{record_type}`.
_TYPED = re.compile(r"(?=(aaaa|a|cname|mx|srv|txt|ns|ptr|naptr)[-.](.+))")
_UNTYPED = ("A", "AAAA", "CNAME")


def manager_in(text: str) -> str:
    """Who wrote this TXT value, if external-dns did."""
    if not text.lstrip('"').startswith("heritage=external-dns"):
        return ""
    owner = _OWNER.search(text)
    return f"external-dns (owner {owner[1]})" if owner else "external-dns"


def note_name(name: str, rtype: str) -> str:
    return f"{rtype.lower()}-{name}"


def managed_sets(listing: Listing, names: Collection[str]) -> dict[tuple[str, str], str]:
    """The manager of each name and type that the notes at `names` claim."""
    managed = {}
    for name in names:
        entries = listing.get(name, ())
        if isinstance(entries, Unknown):
            continue
        for entry in entries:
            if entry.type == "TXT" and (manager := manager_in(entry.value)):
                managed.update(dict.fromkeys(_claimed(name, entries, listing), manager))
    return managed


def _claimed(name: str, entries: Sequence[Entry], listing: Listing) -> Iterator[tuple[str, str]]:
    beside = [(name, entry.type) for entry in entries if entry.type in _UNTYPED]
    yield from beside
    for match in () if beside else _TYPED.finditer(name):
        if match[2] in listing:
            yield match[2], match[1].upper()
            return
