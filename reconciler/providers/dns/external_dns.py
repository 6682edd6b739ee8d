"""Which record sets external-dns claims, read from the TXT records of its ownership registry.

The entry for `web.example.com A` is named `a-web.example.com`, or `web.example.com` in the old
format. An installation may add a prefix or suffix, which the zone does not state, so it is
inferred from the names that exist. Names here are lower case and have no final dot.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

NameAndType: TypeAlias = tuple[str, str]

_TYPES = ("A", "AAAA", "CNAME", "MX", "NAPTR", "NS", "PTR", "SRV", "TXT")
# An entry that names no type stands for what external-dns manages unless told otherwise.
_UNTYPED = ("A", "AAAA", "CNAME")
_TYPE_WORD = re.compile(rf"(?<![a-z0-9])({'|'.join(_TYPES).lower()})(?![a-z0-9])")
_TYPED_NAME = re.compile(rf"{_TYPE_WORD.pattern}-(.+)")
_WILDCARD_WORD = re.compile(r"_*\b_*(wildcard|asterisk|star|any)_*(?=[-.])")


@dataclass(frozen=True, slots=True)
class _Reading:
    name: str
    types: tuple[str, ...]
    affix: str = ""


def installation_in(text: str) -> str | None:
    """The installation that a TXT value names, as a `Present.manager`, if it is an entry."""
    labels = dict(word.partition("=")[::2] for word in text.strip('"').split(","))
    if labels.get("heritage") != "external-dns":
        return None
    owner = labels.get("external-dns/owner")
    return f"external-dns (owner {owner})" if owner else "external-dns"


def claims(
    texts: Iterable[tuple[str, str]], existing: Collection[NameAndType]
) -> dict[NameAndType, str]:
    """Who claims which of the `existing` record sets, given each TXT value with its name.

    The entries themselves are claimed too. For one TXT value, ask `installation_in` instead.
    """
    entries = [(name, who) for name, text in texts if (who := installation_in(text))]
    readings = [_best_reading(name, existing) for name, _ in entries]
    uses = Counter(_TYPE_WORD.sub("%", reading.affix) for reading in readings if reading)
    claimed = {(name, "TXT"): who for name, who in entries}
    for (entry, who), reading in zip(entries, readings, strict=True):
        if reading is None:
            continue
        if _looks_orphaned(reading) and uses[_TYPE_WORD.sub("%", reading.affix)] == 1:
            continue
        claimed.update({(reading.name, kind): f"{who} by TXT {entry}" for kind in reading.types})
    return claimed


def _best_reading(entry: str, existing: Collection[NameAndType]) -> _Reading | None:
    for name in (entry, _WILDCARD_WORD.sub("*", entry, count=1)):
        for reading in _readings(name):
            types = tuple(kind for kind in reading.types if (reading.name, kind) in existing)
            # Any name ends in the zone's, so a wildcard must get its turn before the apex does.
            if types and not _WILDCARD_WORD.search(reading.affix):
                return _Reading(reading.name, types, reading.affix)
    return None


def _readings(entry: str) -> Iterator[_Reading]:
    """The default formats, then those with an affix, which is taken to be as short as can be."""
    typed = _TYPED_NAME.fullmatch(entry)
    if typed:
        yield _Reading(typed[2], (typed[1].upper(),))
    yield _Reading(entry, _UNTYPED)
    cuts = [(entry[at:], entry[:at]) for at in range(1, len(entry)) if entry[at - 1] in "-._"]
    start = typed.start(2) if typed else 0
    label, _, parent = entry[start:].partition(".")
    cuts += [
        (f"{label[:at]}.{parent}", entry[:start] + label[at:])
        for at in range(1, len(label))
        if label[at] in "-_"
    ]
    cuts += [(entry[at:], entry[:at]) for at in range(1, len(label)) if not typed]
    for name, affix in sorted(cuts, key=lambda cut: len(cut[1])):
        # `txt` is the usual affix, so it says nothing of the type.
        words = {word.upper() for word in _TYPE_WORD.findall(affix)} - {"TXT"}
        yield _Reading(name, tuple(sorted(words)) or _UNTYPED, affix)


def _looks_orphaned(reading: _Reading) -> bool:
    """`a-old.example.com` is more likely left from `old` than a prefixed entry for the apex."""
    return bool(_TYPED_NAME.search(reading.affix)) and bool(re.search(r"[^-_]\.$", reading.affix))
