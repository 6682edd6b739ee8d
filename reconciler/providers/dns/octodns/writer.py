"""Writes through a package, which may stop anywhere: marks, then records, each read back.

A package may update a set by deleting it first. So a name that a failure leaves half written is
finished, or put back as it was if the host refuses the new values.
"""

import time
from collections.abc import Callable, Iterable, Sequence

from reconciler.providers import BackendError, Done, InDoubt, Mark, Outcome, Outdated, Refused, Step
from reconciler.providers.dns import leftovers, marks
from reconciler.providers.dns.edits import Edit
from reconciler.providers.dns.octodns.contents import Contents, SetKey
from reconciler.providers.dns.octodns.messages import HeldSet
from reconciler.providers.dns.octodns.process import Process
from reconciler.providers.dns.octodns.reader import Reader
from reconciler.providers.dns.octodns.swaps import Sets, Swap, home_with, swap_for
from reconciler.providers.dns.records import Claim, split_key
from reconciler.providers.dns.refusals import DEFERRED, REJECTED

_SETBACK_SECONDS = 3600


class Setbacks:
    """Refused writes that took a set away for a moment, and would do so at each retry."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._known: dict[str, tuple[Sets, Sets, Refused, float]] = {}

    def add(self, swap: Swap, left: Sets, refusal: Refused) -> None:
        self._known[swap.name] = (left, swap.after, refusal, self._clock() + _SETBACK_SECONDS)

    def refusal(self, swap: Swap) -> Refused | None:
        if known := self._known.get(swap.name):
            left, wanted, refusal, until = known
            if (left, wanted) == (swap.before, swap.after) and self._clock() < until:
                return refusal
        return None


class Writer:
    """Lives for one run of batches, which starts from a fresh read and has the package alone."""

    def __init__(
        self,
        process: Process,
        reader: Reader,
        zone: Contents,
        setbacks: Setbacks,
        most_rejections: int,
        owner: str,
    ) -> None:
        self.zone = zone
        self._process, self._reader, self._setbacks = process, reader, setbacks
        self._rejections_left = most_rejections
        self._begun: dict[Edit, Swap] = {}
        self._sent = False
        self._publisher = Claim(Mark(owner, adopted=True)) if process.traits.publishes else None

    async def commit(self, edits: Sequence[Edit]) -> Outcome:
        """When a batch is refused, some edits may have landed. They cost nothing in the halves."""
        swaps = []
        for edit in edits:
            swap = self._begun.get(edit) or swap_for(edit, self.zone, self._publisher)
            if isinstance(swap, Refused):
                return swap
            if edit not in self._begun and self.zone.listing.get(edit.name, ()) != edit.before:
                return Outdated()
            if not (self._holds(swap.before) or self._holds(swap.after)):
                return self._setbacks.refusal(swap) or Outdated()
            swaps.append(swap)
        self._begun.update(zip(edits, swaps, strict=True))
        try:
            await self._publish(
                (e.name, each.type) for e in edits for each in (*e.before, *e.after)
            )
            return await self._commit(swaps)
        except BackendError as error:
            raise BackendError(error.reason, str(error), sent=self._sent) from None

    async def remove_leftover(self, step: Step) -> Outcome | None:
        if not leftovers.still_stands(step, self.zone.leftovers):
            return Outdated()
        name, rtype, _ = split_key(step.key)
        home = marks.home_of(name, rtype, self.zone.zone)
        kept = [text for text, note in self.zone.notes(name, rtype).items() if note.key != step.key]
        await self._publish([(name, rtype)])
        flag = self.zone.flag_of(name, rtype)
        return await self._write([{(home, "TXT"): home_with(home, kept), flag: None}])

    async def _commit(self, swaps: Sequence[Swap]) -> Outcome:
        failure: Refused | InDoubt | None
        failure = next(filter(None, map(self._setbacks.refusal, swaps)), None)
        if not failure and self._rejections_left <= 0:
            return Refused(DEFERRED, "put off after many refusals", transient=True)
        failure = failure or await self._write(swap.marks_first for swap in swaps)
        failure = failure or await self._write_records(swaps)
        if failure is None:
            return await self._write(swap.marks_after for swap in swaps) or Done()
        if isinstance(failure, Refused):
            self._rejections_left -= 1
            if len(swaps) == 1 and self._holds(swaps[0].before):
                # Its mark would claim a record that somebody else makes.
                return await self._write([swaps[0].marks_before]) or failure
        return failure

    async def _publish(self, sets: Iterable[SetKey]) -> None:
        """Have the host serve what an earlier write left. A write of nothing does that."""
        if self._publisher and any(self.zone.is_unpublished(*key) for key in sets):
            await self._process.write([])
            await self._read(())

    async def _write_records(self, swaps: Sequence[Swap]) -> Refused | InDoubt | None:
        try:
            failure = await self._write(swap.after for swap in swaps)
        except BackendError as error:
            try:
                if error.sent:
                    await self._read(key for swap in swaps for key in swap.after)
                    await self._mend(swaps, None)
            except BackendError as later:
                message = f"{error}; a set may be missing until it is written again: {later}"
                raise BackendError(error.reason, message) from None
            raise
        if failure:
            await self._mend(swaps, failure)
        return failure

    async def _mend(self, swaps: Sequence[Swap], failure: Refused | InDoubt | None) -> None:
        for swap in swaps:
            if self._holds(swap.before) or self._holds(swap.after):
                continue
            refusal = failure if len(swaps) == 1 and isinstance(failure, Refused) else None
            if not refusal and self._is_half_written(swap):
                ended = await self._write([swap.after])
                refusal = ended if isinstance(ended, Refused) else None
            if refusal and self._is_half_written(swap) and await self._write([swap.before]):
                message = f"{refusal.message}; and the old values of {swap.name} are not back"
                raise BackendError(refusal.reason, message)
            if refusal:
                self._setbacks.add(swap, {k: self.zone.sets.get(k) for k in swap.after}, refusal)

    async def _write(self, wanted: Iterable[Sets]) -> Refused | InDoubt | None:
        """None if the zone is then seen to hold them. After an exception it has not been read."""
        due = {k: held for sets in wanted for k, held in sets.items() if not self._holds({k: held})}
        if not due:
            return None
        earlier, sent_earlier, refusal = self.zone, self._sent, None
        self._sent = True
        try:
            await self._process.write([held or HeldSet(*key, 0, ()) for key, held in due.items()])
        except BackendError as error:
            if error.reason != REJECTED:
                self._sent = sent_earlier or error.sent
                raise
            refusal = Refused(REJECTED, str(error))
        await self._read(due)
        return refusal or self._discrepancy(due, earlier)

    async def _read(self, written: Iterable[SetKey]) -> None:
        self.zone = await self._reader.read(self.zone.zone, set(written))

    def _discrepancy(self, due: Sets, earlier: Contents) -> Refused | InDoubt | None:
        wrong = [key for key, held in due.items() if not self._holds({key: held})]
        for key in wrong:
            if (held := self.zone.sets.get(key)) and held != earlier.sets.get(key):
                how = "values" if held.values != _values(due[key]) else f"TTL ({held.ttl})"
                message = f"the host stored {' '.join(key)} with other {how} than it was given"
                return Refused("NotStored", message)
        if wrong:
            return InDoubt(f"the host took the write of {' '.join(wrong[0])}, and does not show it")
        return None

    def _holds(self, sets: Sets) -> bool:
        """A mark's TTL does not matter, and some hosts set their own."""
        below = f".{marks.branch_of(self.zone.zone)}"
        return all(
            set(_values(self.zone.sets.get(key))) == set(_values(held))
            if key[0].endswith(below)
            else self.zone.sets.get(key) == held
            for key, held in sets.items()
        )

    def _is_half_written(self, swap: Swap) -> bool:
        """Whether the name lacks some of the new values, and has none but the old and the new."""
        now, old, new = (
            {(key, value) for key in swap.after for value in _values(sets.get(key))}
            for sets in (self.zone.sets, swap.before, swap.after)
        )
        return now <= old | new and not new <= now


def _values(held: HeldSet | None) -> tuple[str, ...]:
    return held.values if held else ()
