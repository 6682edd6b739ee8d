"""Remembers only the versions of names that hold nothing but our keys, to keep a daemon small."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import add

from reconciler.model.value import Value
from reconciler.providers import Key
from reconciler.providers.dns.coredns.gateway import Json
from reconciler.providers.dns.coredns.keys import Stored

# The version of each record set at a name, or None if the name must be kept in full.
Summarize = Callable[[str, Sequence[Stored]], Mapping[Key, str] | None]


def checksum(pair: Json) -> int:
    """Revisions start again after a wipe, so they alone do not show that a key is the same."""
    return hash((pair["key"], pair.get("value"), pair["mod_revision"], pair["create_revision"]))


class Summary(Value, gc=False):
    name: str
    total: int
    """The sum of the checksums of the name's keys."""
    versions: tuple[str, ...]
    """Each record set's key, then its version. Pairs would take more memory."""


class Summaries:
    """Those of one listing, which reuses those of the listing before."""

    def __init__(self, earlier: Mapping[int, Summary], summarize: Summarize) -> None:
        self.by_checksum: dict[int, Summary] = {}
        self._earlier, self._summarize = earlier, summarize
        self._totals: dict[str, int] = {}

    def sift(self, pairs: Sequence[Json], decode: Callable[[Json], Stored]) -> dict[int, Stored]:
        """Take in a part of the listing, and return its keys that no summary stands for."""
        totals, new = self._totals, dict[str, dict[int, Stored]]()
        for pair in pairs:
            if summary := self._earlier.get(number := checksum(pair)):
                self.by_checksum[number], name = summary, summary.name
            else:
                name = (stored := decode(pair)).name
                new.setdefault(name, {})[number] = stored
            totals[name] = totals[name] + number if name in totals else number
        rest: dict[int, Stored] = {}
        for name, keys in new.items():
            if versions := self._summarize(name, list(keys.values())):
                flat = tuple(each for pair in versions.items() for each in pair)
                summary = Summary(name, reduce(add, keys), flat)
                self.by_checksum.update(dict.fromkeys(keys, summary))
            else:
                rest |= keys
        return rest

    def finish(self) -> tuple[dict[Key, str], set[str]]:
        """Return the versions, and the names whose keys are not those that were summarized."""
        versions, spoilt = {}, set()
        for summary in self.by_checksum.values():
            if self._totals[summary.name] != summary.total:
                spoilt.add(summary.name)
            else:
                each = iter(summary.versions)
                for key in each:
                    versions[key] = next(each)
        if spoilt:
            self.by_checksum = {n: s for n, s in self.by_checksum.items() if s.name not in spoilt}
        return versions, spoilt
