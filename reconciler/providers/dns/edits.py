"""Changes to keys, worked out as what each name should hold afterwards."""

from collections.abc import Callable, Sequence

from reconciler.model.value import Value, replace
from reconciler.providers import Change, Delete, Outdated, Present, Put, Refused, Release, Step
from reconciler.providers.dns import txt
from reconciler.providers.dns.comparison import ignored
from reconciler.providers.dns.ownership import Viewpoint
from reconciler.providers.dns.records import Claim, Entry, LiveSet, RecordSet, attributes_key
from reconciler.providers.dns.settings import NO_SETTINGS, Settings


class Edit(Value):
    """Everything at one name, as it was read and as it should be.

    An entry that stays or changes in place keeps its `id` and `ref`; a new one has neither.
    """

    name: str
    before: tuple[Entry, ...]
    after: tuple[Entry, ...]
    added: tuple[Entry, ...]
    changed: tuple[tuple[Entry, Entry], ...]
    """Pairs of old and new, of one type."""
    removed: tuple[Entry, ...]

    @property
    def size(self) -> int:
        return len(self.added) + len(self.changed) + len(self.removed)


class Rules(Value):
    """What an edit must know of its provider."""

    viewpoint: Viewpoint
    wanted: Callable[[Put[RecordSet, LiveSet]], RecordSet]
    excludes: Callable[[str, str], str | None]

    def obstacle(self, rtype: str, entries: Sequence[Entry]) -> Refused | None:
        """Why a record of this type cannot be created beside these entries."""
        for entry in entries:
            if entry.type not in ("", rtype) and (reason := self.excludes(rtype, entry.type)):
                whose = f" of owner {entry.claim.mark.owner}" if entry.claim else ""
                message = f"the name has a {entry.type} record{whose}, and {reason}; remove one"
                return Refused("NameTaken", message)
        return None


class Draft:
    """The entries of one name, to which changes are applied in turn."""

    def __init__(self, name: str, before: Sequence[Entry], rules: Rules) -> None:
        self._name = name
        self._before = tuple(before)
        self._rules = rules
        # Entries keep their place in `before`, where None is a removal. New ones follow.
        self._slots: list[Entry | None] = list(before)

    def apply(self, change: Change[RecordSet, LiveSet]) -> Outdated | Refused | None:
        """Take in the whole change, or none of it and say why."""
        only = change[0] if len(change) == 1 else None
        vacant = all(entry and not entry.type for entry in self._slots)
        if vacant and isinstance(only, Put) and not only.live:
            self._fill(only)
            return None
        # A key that the change itself deletes is free for its create.
        first_steps = {step.key: step for step in reversed(change)}
        if not all(map(self._still_holds, first_steps.values())):
            return Outdated()
        earlier = self._slots.copy()
        puts = [step for step in change if isinstance(step, Put)]
        switched = {put.target.body.type for put in puts if put.target.body.shared}
        for step in change:
            if not isinstance(step, Put):
                self._withdraw(step, spare_unmarked=step.live.body.type in switched)
        for put in puts:
            entries = [entry for entry in self._slots if entry]
            if not put.live and (refusal := self._rules.obstacle(put.target.body.type, entries)):
                self._slots = earlier
                return refusal
            self._put(put)
        return None

    def edit(self) -> Edit:
        after = tuple(filter(None, self._slots))
        if not self._before:
            return Edit(self._name, (), after, after, (), ())
        pairs = list(zip(self._before, self._slots, strict=False))
        return Edit(
            self._name,
            self._before,
            after=after,
            added=tuple(entry for entry in self._slots[len(pairs) :] if entry),
            changed=tuple((old, new) for old, new in pairs if new and new != old),
            removed=tuple(old for old, new in pairs if not new),
        )

    def _see(self, step: Step[RecordSet, LiveSet]) -> Present[LiveSet] | None:
        seen = self._rules.viewpoint.see(step.key, self._before, step.live.ids if step.live else ())
        return seen if isinstance(seen, Present) else None

    def _still_holds(self, step: Step[RecordSet, LiveSet]) -> bool:
        seen = self._see(step)
        return (seen and seen.version) == (step.live and step.live.version)

    def _members(self, step: Step[RecordSet, LiveSet]) -> list[int]:
        seen = self._see(step)
        members = {id(entry) for entry in seen.body.entries} if seen else set()
        return [at for at, entry in enumerate(self._before) if id(entry) in members]

    def _withdraw(self, step: Delete[LiveSet] | Release[LiveSet], *, spare_unmarked: bool) -> None:
        for at in self._members(step):
            entry = self._before[at]
            other_kind = entry.claim and entry.claim.shared != step.live.body.shared
            if other_kind or self._slots[at] is not entry:
                continue  # Another key has taken it over.
            if isinstance(step, Release):
                self._slots[at] = replace(entry, claim=None)
            elif entry.claim or entry.id in step.live.ids or not spare_unmarked:
                self._slots[at] = None

    def _fill(self, put: Put[RecordSet, LiveSet]) -> None:
        """At a name with no records, where there is nothing to weigh."""
        new = self._rules.wanted(put)
        claim = Claim(put.mark, new.shared)
        self._slots += [_new_entry(new, value, new.ttl, claim, put) for value in new.values]

    def _put(self, put: Put[RecordSet, LiveSet]) -> None:
        wanted = self._rules.wanted(put)
        claim = Claim(put.mark, wanted.shared)
        members = self._members(put)
        # A value that only changes hands is rewritten in place, and so never stops answering.
        reusable = members + [
            at
            for at, entry in enumerate(self._before)
            if at not in members and (not self._slots[at] or not put.live)
            if entry.type == wanted.type and entry.value in wanted.values
        ]
        homes: dict[str, int] = {}
        for at in reusable:
            self._slots[at] = None
            if self._before[at].type == wanted.type:
                homes.setdefault(self._before[at].value, at)
        spare = [at for value, at in homes.items() if value not in wanted.values]
        kept = ignored(put) & {"ttl", "proxied"}
        ttl = self._ttl(wanted)
        for value in wanted.values:
            new = _new_entry(wanted, value, ttl, claim, put)
            if value in homes or spare:
                at = homes[value] if value in homes else spare.pop()
                old = self._before[at]
                own = {field: getattr(old, field) for field in kept}
                own["settings"] = wanted.settings.applied_to(old.settings)
                if old.value == value and (not wanted.strings or "values" in ignored(put)):
                    own["strings"] = old.strings
                self._slots[at] = replace(new, id=old.id, ref=old.ref, **own)
            else:
                self._slots.append(new)

    def _ttl(self, wanted: RecordSet) -> int:
        """Where a set has one TTL, a value that joins other people's takes theirs."""
        if wanted.shared and not self._rules.viewpoint.ttl_per_value:
            for entry in self._slots:
                if entry and entry.type == wanted.type and entry.value not in wanted.listed:
                    return entry.ttl
        return wanted.ttl


def _new_entry(record: RecordSet, value: str, ttl: int, claim: Claim, put: Put) -> Entry:
    settings = record.settings
    if put.memo and (kept := put.memo.get(attributes_key(value))):
        settings = settings.applied_to(Settings.restored(kept, record.proxied))
    elif settings is not NO_SETTINGS:
        settings = settings.applied_to(NO_SETTINGS)
    declared = dict(record.strings).get(value) if record.strings else None
    strings = txt.unusual(declared) if declared else txt.remembered(put.memo, value)
    return Entry(record.type, value, ttl, record.proxied, claim, settings=settings, strings=strings)
