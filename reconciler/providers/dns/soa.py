"""A zone's SOA, which is always there, bears no mark, and is never created or deleted.

Its timers are enforced. Its two names are the host's to choose, so they are written only once they
have been edited in the file. The serial is the server's alone.
"""

from collections.abc import Awaitable, Callable

from reconciler.model.value import Value, replace
from reconciler.providers import (
    Difference,
    Equal,
    Key,
    Mark,
    Observation,
    Outcome,
    Outdated,
    Present,
    Probe,
    Put,
    Refused,
    Target,
    Unknown,
    Update,
)
from reconciler.providers.dns.comparison import with_ignored
from reconciler.providers.dns.records import Entry, LiveSet, RecordSet, key_of
from reconciler.providers.dns.targets import target_of

_FILES_NAMES = "names"
# After all else, so that no other write of ours moves the serial meanwhile.
_ORDER = 2


class Soa(Value):
    names: str
    """The primary and the mailbox."""
    timers: str
    ttl: int
    serial: int = 0

    @classmethod
    def parse(cls, text: str, ttl: int) -> "Soa":
        primary, mailbox, serial, *timers = text.split()
        names = " ".join(f"{name.lower().removesuffix('.')}." for name in (primary, mailbox))
        return cls(names, " ".join(timers), ttl, int(serial))

    @property
    def text(self) -> str:
        return f"{self.names} {self.serial} {self.timers}"


def soa_key(zone: str) -> Key:
    return key_of(zone, "SOA")


def soa_target(zone: str, soa: Soa) -> Target[RecordSet]:
    record = RecordSet(zone, "SOA", (replace(soa, serial=0).text,), soa.ttl)
    return target_of(zone, record, (), _ORDER, (), None)


class SoaKeeper:
    def __init__(self, zone: str, owner: str, send: Callable[[Soa], Awaitable[Outcome]]) -> None:
        self._zone, self._mark, self._send = zone, Mark(owner, adopted=True), send
        self.kept = False
        """It has been declared, so a listing that lacks it would pass for drift."""

    def seen(
        self, soa: Soa | Unknown, probe: Probe[RecordSet] | None = None
    ) -> Observation[LiveSet]:
        """It counts as ours for whoever declares it, so it never is a Conflict."""
        if isinstance(soa, Unknown):
            return soa
        entry = Entry("SOA", replace(soa, serial=0).text, soa.ttl)
        body = LiveSet(self._zone, "SOA", False, (entry,))
        live = Present(body, f"{entry.value} {entry.ttl}", family=self._zone, markable=False)
        if not (probe and probe.target):
            return live
        self.kept = True
        names = _declared(probe.target.body).names
        due = probe.memo.get(_FILES_NAMES, names) != names and names != soa.names
        return replace(live, mark=self._mark, memo={} if due else {_FILES_NAMES: names})

    def assess(self, put: Put[RecordSet, LiveSet]) -> Equal | Update:
        live, wanted = self._live_and_wanted(put)
        if live == wanted:
            return Equal()
        pairs = (("values", [live.text], [wanted.text]), ("ttl", live.ttl, wanted.ttl))
        return Update(tuple(Difference(*each) for each in pairs if each[1] != each[2]))

    async def write(self, put: Put[RecordSet, LiveSet], now: Soa | Unknown) -> Outcome:
        live, wanted = self._live_and_wanted(put)
        if isinstance(now, Unknown) or live != replace(now, serial=0):
            return Outdated()
        outcome = await self._send(replace(wanted, serial=now.serial))
        if isinstance(outcome, Refused) and not outcome.transient:
            held = f"{now.ttl} SOA {now.text}"
            advice = f"allow the change, or put what the server holds in the file: {held}"
            return replace(outcome, message=f"{outcome.message}; {advice}")
        return outcome

    def _live_and_wanted(self, put: Put[RecordSet, LiveSet]) -> tuple[Soa, Soa]:
        assert put.live is not None
        (entry,) = put.live.body.entries
        live, wanted = Soa.parse(entry.value, entry.ttl), _declared(with_ignored(put))
        edited = put.memo.get(_FILES_NAMES, wanted.names) != wanted.names
        return live, wanted if edited else replace(wanted, names=live.names)


def _declared(record: RecordSet) -> Soa:
    return Soa.parse(record.values[0], record.ttl)
