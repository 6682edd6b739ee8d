"""Sends updates and reads them back, since NOERROR does not mean that the server made them."""

from collections.abc import Sequence

import anyio
from dns.rcode import Rcode
from dns.rdatatype import DS, NS, TXT

from reconciler.model.value import replace
from reconciler.providers import BackendError, Done, Outcome, Outdated, Refused
from reconciler.providers.dns.edits import Edit
from reconciler.providers.dns.rfc2136.client import Client
from reconciler.providers.dns.rfc2136.mirror import Mirror
from reconciler.providers.dns.rfc2136.update import Swap, message, soa_message, swaps_for
from reconciler.providers.dns.soa import Soa

# What TCP carries, less the room for a signature.
_MAX_BYTES = 65_000
# A server that signs the zone shows an update a moment after it has accepted it.
_PAUSES = (0, 0.01, 0.05, 0.2, 0.5, 1.0)
_SOA_ATTEMPTS = 3

_UNMET = (Rcode.YXDOMAIN, Rcode.YXRRSET, Rcode.NXDOMAIN, Rcode.NXRRSET)
_ADVICE = {
    Rcode.REFUSED: (
        "the key may not write this name or its mark under _reconciler, or the record fails a "
        "check, as an address does whose name has an underscore"
    ),
    Rcode.SERVFAIL: "the set may have too many values, or the server cannot write its journal",
}


class Writer:
    def __init__(self, client: Client, mirror: Mirror) -> None:
        self._client = client
        self._mirror = mirror
        self._landed: dict[str, Edit] = {}
        # Updates whose prerequisites failed although a whole transfer showed them to hold.
        self._disputed: set[int] = set()
        self._ignored_soas = 0

    async def commit(self, edits: Sequence[Edit]) -> Outcome:
        # Where one edit was ignored, all are offered again, although the others have landed.
        edits = [edit for edit in edits if self._landed.get(edit.name) is not edit]
        if any(self._mirror.listing.get(edit.name, ()) != edit.before for edit in edits):
            return Outdated()
        work = [(edit, swaps_for(edit, self._mirror)) for edit in edits]
        if objection := await self.send([swap for _, swaps in work for swap in swaps]):
            return objection
        outcome: Outcome = Done()
        ignored = {edit.name: swaps for edit, swaps in work if any(map(self._is_ignored, swaps))}
        if ignored:
            outcome = self._explain(next(iter(ignored.values())))
            self._landed |= {edit.name: edit for edit in edits if edit.name not in ignored}
            await self._undo([swap for swaps in ignored.values() for swap in swaps])
        return outcome

    async def commit_soa(self, soa: Soa) -> Outcome:
        """A server ignores an SOA whose serial is not ahead, as after somebody else's update."""
        mirror, endpoint = self._mirror, self._client.endpoint
        rcode = await self._client.update(soa_message(mirror.zone, soa))
        if rcode != Rcode.NOERROR:
            return Refused("Rejected", f"{endpoint} answered {rcode.name} to an update of it")
        for pause in _PAUSES:
            await anyio.sleep(pause)
            await mirror.refresh()
            if replace(mirror.soa, serial=soa.serial) == soa:
                return Done()
        self._ignored_soas += 1
        if mirror.soa.serial != soa.serial and self._ignored_soas % _SOA_ATTEMPTS:
            return Outdated()
        return Refused("Ignored", f"{endpoint} accepted and ignored an update of it")

    def forget(self) -> None:
        """Call when a batch is over."""
        self._landed.clear()

    async def send(self, swaps: Sequence[Swap]) -> Outdated | Refused | None:
        """One message. None if it was accepted, and then the mirror shows what came of it."""
        changing = [swap for swap in swaps if swap.before != swap.after]
        if not changing:
            return None
        request = message(self._mirror.zone, swaps, loosely=hash(tuple(swaps)) in self._disputed)
        if len(request) > _MAX_BYTES:
            limit = f"the {_MAX_BYTES:,} bytes of one update"
            return Refused("TooLarge", f"the old and the new values together exceed {limit}")
        rcode = await self._client.update(request)
        if rcode == Rcode.NOERROR:
            self._disputed.discard(hash(tuple(swaps)))
            await self._read_back(changing)
            return None
        try:
            return await (self._catch_up(swaps) if rcode in _UNMET else self._refusal(rcode))
        except BackendError as error:
            raise BackendError(error.reason, str(error), sent=False) from None

    async def _read_back(self, changing: Sequence[Swap]) -> None:
        try:
            for pause in _PAUSES:
                await anyio.sleep(pause)
                await self._mirror.refresh()
                if not all(map(self._is_ignored, changing)):
                    return
            await self._mirror.refresh(anew=True)
        except BackendError as error:
            raise BackendError(error.reason, f"the update was not read back: {error}") from None
        # No server ignores a plain TXT record, so where even that is missing, all may yet come.
        if any(
            self._is_ignored(s) for s in changing if s.type == TXT and s.before.data != s.after.data
        ):
            late = "accepted the update and does not show it yet; check that it is the primary"
            raise BackendError("Delayed", f"{self._client.endpoint} {late}")

    async def _catch_up(self, swaps: Sequence[Swap]) -> Outdated | Refused:
        """If no change explains the unmet prerequisite, the zone was rebuilt behind the mirror.

        Or else the server disagrees with itself. PowerDNS compares the text that it has stored,
        so no prerequisite matches an IPv6 address that was entered with all its zeros.
        """
        for anew in (False, True):
            await self._mirror.refresh(anew=anew)
            if any(self._mirror.rrset(swap.name, swap.type) != swap.before for swap in swaps):
                return Outdated()
        if (update := hash(tuple(swaps))) not in self._disputed:
            self._disputed.add(update)
            return Outdated()
        return Refused(
            "Disputed",
            f"{self._client.endpoint} says that the record set is not as its own transfer shows "
            "it. PowerDNS does so for a value that it has stored in an unusual spelling, such as "
            "an IPv6 address in full; store it there in the short one",
        )

    async def _refusal(self, rcode: Rcode) -> Refused:
        answered = f"{self._client.endpoint} answered {rcode.name}"
        # If even an empty update is refused, there is no culprit to look for.
        if await self._client.update(message(self._mirror.zone, ())) != Rcode.NOERROR:
            advice = "check that it is the primary and allows the TSIG key to update"
            text = f"{answered} to any update of {self._mirror.zone}: {advice}"
            raise BackendError("Forbidden", text)
        advice = _ADVICE.get(rcode, "it does not take this record")
        return Refused("Rejected", f"{answered}: {advice}; the server's log has the cause")

    async def _undo(self, swaps: Sequence[Swap]) -> None:
        """Takes back the rest of an ignored edit, such as the mark of a dropped record."""
        made = [swap for swap in swaps if self._mirror.rrset(swap.name, swap.type) == swap.after]
        left = f"{self._client.endpoint} ignored a part of the update, and the rest still stands"
        try:
            if not await self.send([Swap(s.name, s.type, s.after, s.before) for s in made]):
                return
        except BackendError as error:
            left = f"{left}: {error}"
        raise BackendError("Ignored", left)

    def _is_ignored(self, swap: Swap) -> bool:
        return swap.before != swap.after and self._mirror.rrset(swap.name, swap.type) == swap.before

    def _explain(self, swaps: Sequence[Swap]) -> Refused:
        swap = next(filter(self._is_ignored, swaps))
        if (swap.name, swap.type) == (self._mirror.zone, NS):
            cause = "a zone's own NS records cannot be deleted; set lifecycle.onRemove: keep"
        elif swap.type == DS:
            cause = "a DS record needs NS records at its name"
        elif swap.before.data == swap.after.data:
            cause = f"it keeps the TTL at {swap.before.ttl}"
        else:
            cause = "it does not allow this record at this name; the server's log has the cause"
        return Refused(
            "Ignored", f"{self._client.endpoint} accepted and ignored the update: {cause}"
        )
