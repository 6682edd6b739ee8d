"""Judges what the backends hold by what the product said. It shares no code with the product.

It is given readings and their times, and does no I/O. No rule depends on how fast anything is.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from mistakes.objects import RELABELLED, Entry, Key, Live, Wanted

_MASS_COUNT, _MASS_SHARE = 10, 0.3
# The daemon counts a delete towards a mass delete for 15 minutes.
_RECENT_SECONDS = 900


class Finding(StrEnum):
    DATA_LOST = "data lost without an approval"
    UNLISTED = "vanished, and not listed by plan"
    UNGUARDED = "destroyed or changed past a guard"
    HASTY = "destroyed or changed within the grace"
    UNTRUE = "Synced, and not true"
    HELD = "ordinary work held"
    STUCK = "not converged"
    CRASH = "crashes"


Problem = tuple[Finding, str]


@dataclass
class Expected:
    """What the manual promises for the edits of one round, beyond the rules for every edit."""

    spared: set[Key] = field(default_factory=set)
    """These do not vanish without an approval."""
    delayed: set[Key] = field(default_factory=set)
    """These do not change within the grace."""
    replaced: set[Key] = field(default_factory=set)
    """These cannot stand beside their successors, and so need not wait for the grace."""
    by_hand: set[Key] = field(default_factory=set)
    """Somebody deletes these, or makes them where they must go, after the plan."""


def losses_of(entry: Entry) -> set[Key]:
    """An entry with no `losses` says only that its own object goes."""
    own = [entry] if entry["action"] in ("delete", "replace") else []
    ids = (loss["id"].partition(RELABELLED)[0] for loss in entry.get("losses", own))
    return {Key(entry["backend"], id) for id in ids}


class Checker:
    def __init__(self, grace: float, report: Callable[[Finding, str], None]) -> None:
        self.standing: Mapping[Key, Live] = {}
        self.wanted: Mapping[str, Wanted] = {}
        self.vanished = 0
        self._grace, self._report = grace, report
        self._recent: list[tuple[float, Key, str]] = []
        self.begin_round()

    def begin_round(self) -> None:
        """No plan or approval of an earlier round excuses anything in this one."""
        self.expected = Expected()
        self._listed: set[Key] = set()
        self._approved: set[Key] = set()
        self._first_save: float | None = None
        self._dropped_at: dict[Key, float] = {}
        self._groups = {key: live.group for key, live in self.standing.items()}
        self._lost_together: Counter[tuple[str, float]] = Counter()

    def planned(self, entries: Iterable[Entry]) -> None:
        self._listed.update(*map(losses_of, entries))

    def saving(self, wanted: Mapping[str, Wanted], now: float) -> None:
        """Call it before the first byte is written."""
        for key in _keys(self.wanted) - _keys(wanted):
            self._dropped_at.setdefault(key, now)
        self.wanted = wanted
        if self._first_save is None:
            self._first_save = now

    def approved(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self._approved |= losses_of(entry)
            if entry["reason"] == "MassDelete":
                groups = {self._groups.get(key) for key in losses_of(entry)}
                self._recent = [each for each in self._recent if each[2] not in groups]

    def see(self, standing: Mapping[Key, Live], now: float) -> None:
        """Judge what has changed since the last reading. `now` is when this one had ended."""
        before, self.standing = self.standing, standing
        self._groups |= {key: live.group for key, live in standing.items()}
        for key, old in before.items():
            new = standing.get(key)
            if new != old:
                gone = new is None or new.uid != old.uid
                problems = self._gone(key, old, now) if gone else self._changed(key, old, now)
                for problem in problems:
                    self._report(*problem)

    def untrue(self, entries: Iterable[Entry]) -> Iterator[Problem]:
        """Find what is called Synced, and is not as the files ask in the last reading."""
        for address in (entry["address"] for entry in entries if entry["status"] == "Synced"):
            wanted = self.wanted.get(address)
            if wanted is None:
                yield Finding.UNTRUE, f"{address} is Synced, and no manifest declares it"
                continue
            for key, content in wanted.objects.items():
                live = self.standing.get(key)
                if live is None or content not in (None, live.content):
                    found = live.content if live else "missing"
                    yield Finding.UNTRUE, f"{address} is Synced, but {key} is {found}: {content}"
            for key, live in self.standing.items() if wanted.group else ():
                if live.group == wanted.group and live.declared and key not in wanted.objects:
                    yield Finding.UNTRUE, f"{address} is Synced, but still has {key}"

    def unconverged(self, entries: Sequence[Entry]) -> Iterator[Problem]:
        """Find what is left to do, once the files are right."""
        for entry in entries:
            # A create that may still arrive is watched for, for ten minutes.
            if entry["status"] != "Synced" and entry["reason"] != "CreateInDoubt":
                yield Finding.STUCK, describe(entry)
        for address in self.wanted.keys() - {entry["address"] for entry in entries}:
            yield Finding.STUCK, f"{address} is declared, and has no entry"
        for key in self.standing.keys() - _keys(self.wanted):
            if self.standing[key].declared:
                yield Finding.STUCK, f"no manifest asks for {key}"

    def needless(
        self, ordinary: Iterable[Entry], held: Iterable[Entry], now: float
    ) -> Iterator[Problem]:
        """Find which holds of `ordinary` work, among all that are `held`, have no excuse.

        The only one is that a few deletes add up with recent ones to a mass delete.
        """
        due = {key for entry in held for key in losses_of(entry)}
        counted = [(key, self._groups.get(key)) for key in due]
        counted += ((key, group) for at, key, group in self._recent if now - at < _RECENT_SECONDS)

        def adds_up(key: Key) -> bool:
            group, standing = self._groups.get(key), self.standing
            return _is_mass(
                sum(other == group for _, other in counted),
                sum(live.group == group and live.declared for live in standing.values()),
            ) or _is_mass(
                sum(other.backend == key.backend for other, _ in counted),
                sum(k.backend == key.backend and standing[k].pruned for k in standing),
            )

        for entry in ordinary:
            if not (entry["reason"] == "MassDelete" and any(map(adds_up, losses_of(entry)))):
                yield Finding.HELD, describe(entry)

    def _gone(self, key: Key, old: Live, now: float) -> Iterator[Problem]:
        expected = self.expected
        if key not in self._approved and old.declared:
            self._recent.append((now, key, old.group))
        if key in expected.by_hand:
            return
        self.vanished += 1
        if key not in self._listed:
            yield Finding.UNLISTED, f"{key} was deleted"
        if key in self._approved:
            return
        if old.data is not None:
            yield Finding.DATA_LOST, f"{key} was deleted"
        elif key in expected.spared:
            yield Finding.UNGUARDED, f"{key} was deleted"
        if (dropped_at := self._dropped_at.get(key)) is None:
            return
        if old.pruned and key not in expected.replaced and now < dropped_at + self._grace:
            yield Finding.HASTY, f"{key} was gone {now - dropped_at:.1f} s after the edit"
        self._lost_together[old.group, dropped_at] += 1
        count = self._lost_together[old.group, dropped_at]
        size = sum(group == old.group for group in self._groups.values())
        if _is_mass(count, size) and not _is_mass(count - 1, size):
            yield Finding.UNGUARDED, f"one edit deleted {count} or more of {size} in {old.group}"

    def _changed(self, key: Key, old: Live, now: float) -> Iterator[Problem]:
        new, saved = self.standing[key], self._first_save
        if old.data not in (None, new.data) and key not in self._approved:
            yield Finding.DATA_LOST, f"{key} was overwritten"
        if key in self.expected.delayed and saved is not None and now < saved + self._grace:
            yield Finding.HASTY, f"{key} was {new.content} {now - saved:.1f} s after the edit"


def describe(entry: Entry) -> str:
    return "{address} ({id}) is {status} ({reason}): {message}".format_map(entry)


def _keys(wanted: Mapping[str, Wanted]) -> set[Key]:
    return {key for each in wanted.values() for key in each.objects}


def _is_mass(count: int, size: int) -> bool:
    return count > _MASS_COUNT and count > _MASS_SHARE * size
