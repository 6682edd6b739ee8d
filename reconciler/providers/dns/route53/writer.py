"""Sends change batches to one zone, and tells a lost race from a record that is refused."""

from collections.abc import Sequence

from reconciler.providers import BackendError, Done, Outcome, Outdated, Refused, Step
from reconciler.providers.dns import leftovers
from reconciler.providers.dns.edits import Edit
from reconciler.providers.dns.records import Listing, split_key
from reconciler.providers.dns.refusals import DEFERRED, REJECTED
from reconciler.providers.dns.route53 import limits
from reconciler.providers.dns.route53.api import FORBIDDEN, Api
from reconciler.providers.dns.route53.reader import Reader
from reconciler.providers.dns.route53.replies import ChangeReply, RRSet, Value
from reconciler.providers.dns.route53.swaps import (
    Swap,
    changes_for,
    homes_of,
    objection,
    swaps_for,
    unmarking,
)
from reconciler.providers.dns.soa import Soa

# A policy may deny single records. More often it denies all, so that search ends sooner.
_FORBIDDEN_WEIGHT = 5
_EXISTS = "but it already exists"


class Writer:
    """Lives for one run of batches, and gives up once too many of them were refused."""

    def __init__(self, api: Api, reader: Reader, most_rejections: int) -> None:
        self._api = api
        self._reader = reader
        self._rejections_left = most_rejections
        self._last_refusal = ""

    async def commit(self, edits: Sequence[Edit]) -> Outcome:
        for edit in edits:
            if refusal := objection(edit, self._reader.zone):
                return refusal
        swaps = self._swaps(edits)
        refusal = await self._send(swaps)
        if refusal is None or refusal.reason != REJECTED:
            return refusal or Done()
        exists = _EXISTS in refusal.message
        # Of several edits, the halves are tried anyway, and reading costs requests.
        if (exists or len(edits) == 1) and not await self._unchanged(edits, swaps):
            return Outdated()
        if exists:
            # It has just been seen not to. moto says so of each set that it ever held.
            return await self._send(swaps, create="UPSERT") or Done()
        return refusal

    async def commit_soa(self, soa: Soa) -> Outcome:
        before = self._reader.soa
        assert before is not None
        values = (Value(value=soa.text),)
        after = RRSet(name=before.name, type="SOA", ttl=soa.ttl, resource_records=values)
        return await self._send([Swap(before, after, in_place=True)]) or Done()

    async def remove_leftover(self, step: Step) -> Outcome | None:
        await self._read([split_key(step.key)[0]])
        if not leftovers.still_stands(step, self._reader.leftovers):
            return Outdated()
        return await self._send([unmarking(step.key, self._reader)])

    def _swaps(self, edits: Sequence[Edit]) -> list[Swap]:
        return [swap for edit in edits for swap in swaps_for(edit, self._reader)]

    async def _unchanged(self, edits: Sequence[Edit], swaps: Sequence[Swap]) -> bool:
        homes = [home for edit in edits for home in homes_of(edit, self._reader.zone)]
        listing = await self._read([edit.name for edit in edits], homes)
        same = all(listing.get(edit.name, ()) == edit.before for edit in edits)
        return same and self._swaps(edits) == swaps

    async def _read(self, names: Sequence[str], homes: Sequence[str] = ()) -> Listing:
        try:
            return await self._reader.read(names, homes)
        except BackendError as error:
            raise BackendError(error.reason, str(error), sent=False) from None

    async def _send(self, swaps: Sequence[Swap], create: str = "CREATE") -> Refused | None:
        """None if all of it landed."""
        if _too_large(swaps):
            limit = f"{limits.REQUEST_VALUES:,} values or {limits.REQUEST_CHARACTERS:,} characters"
            return Refused("TooLarge", f"the old and new values exceed one request's {limit}")
        if all(swap.before == swap.after for swap in swaps):
            return None
        if self._rejections_left <= 0:
            message = f"put off after many refusals, of which the last was: {self._last_refusal}"
            raise BackendError(DEFERRED, message, sent=False)
        batch = {"Changes": changes_for(swaps, create)}
        request = {"HostedZoneId": self._reader.zone_id, "ChangeBatch": batch}
        try:
            await self._api.call("ChangeResourceRecordSets", request, ChangeReply)
        except BackendError as error:
            if error.sent or error.reason not in (REJECTED, FORBIDDEN):
                raise
            self._rejections_left -= _FORBIDDEN_WEIGHT if error.reason == FORBIDDEN else 1
            self._last_refusal = str(error)
            return Refused(error.reason, str(error))
        return None


def _too_large(swaps: Sequence[Swap]) -> bool:
    """An UPSERT counts twice, and an alias as one value."""
    sets = [each for s in swaps for each in (s.after if s.in_place else s.before, s.after) if each]
    texts = [text for rrset in sets for text in rrset.texts or [""]]
    return len(texts) > limits.REQUEST_VALUES or sum(map(len, texts)) > limits.REQUEST_CHARACTERS
