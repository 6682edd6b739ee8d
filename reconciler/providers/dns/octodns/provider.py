"""The provider: one octoDNS package, which reads whole zones and writes whole sets."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

import anyio

from reconciler.model.value import replace
from reconciler.providers import (
    BackendError,
    Change,
    Context,
    Discovered,
    Key,
    Observation,
    Outcome,
    Present,
    Probe,
    SpecError,
    Target,
    Unknown,
)
from reconciler.providers.dns import leftovers, marks
from reconciler.providers.dns.edits import Edit
from reconciler.providers.dns.octodns.config import OctoDnsConfig, OctoDnsPlacement
from reconciler.providers.dns.octodns.contents import DISABLED
from reconciler.providers.dns.octodns.packages import abilities_of
from reconciler.providers.dns.octodns.process import Process
from reconciler.providers.dns.octodns.reader import Reader
from reconciler.providers.dns.octodns.writer import Setbacks, Writer
from reconciler.providers.dns.provider import DnsProvider
from reconciler.providers.dns.records import Listing, LiveSet, RecordSet, key_of, split_key
from reconciler.providers.dns.refusals import Refusals
from reconciler.providers.dns.spec import DnsRecord, Zones
from reconciler.providers.support.failures import as_outcome

# Whole reads on the timer leave the rest of the requests to repairs.
_SHARE_OF_READS = 0.5


class OctoDns(DnsProvider):
    Config = OctoDnsConfig
    Placement = OctoDnsPlacement
    ttl_per_value = False
    has_alias_type = True
    # Each call of `write` costs several whole reads.
    batch_size = 250
    same_place_advice = "use one Backend for it, or if these are two accounts, give each a `view`"

    def __init__(self, config: OctoDnsConfig, context: Context) -> None:
        super().__init__(config, context)
        self._process = Process(config, context)
        self._reader = Reader(self._process)
        self._turn = anyio.Lock()
        self._writers: dict[str, Writer] = {}
        self._refusals = {zone: Refusals() for zone in config.zones}
        self._setbacks = {zone: Setbacks() for zone in config.zones}

    @classmethod
    def locators(cls, config: OctoDnsConfig) -> Mapping[str, str]:
        return {zone: config.locator(zone) for zone in config.zones}

    @classmethod
    def targets(
        cls, zone: str, placement: Zones, spec: DnsRecord, record: RecordSet
    ) -> list[Target[RecordSet]]:
        assert isinstance(placement, OctoDnsPlacement)
        package, abilities = placement.package, abilities_of(placement.package)
        if abilities.types is not None and record.type not in abilities.types:
            served = ", ".join(sorted(each for each in abilities.types if "/" not in each))
            raise SpecError("/type", f"{package} cannot serve {record.type}, only {served}")
        if (record.name, record.type) == (zone, "NS") and not abilities.root_ns:
            raise SpecError("/type", f"{package} cannot set the zone's own NS records")
        return super().targets(zone, placement, spec, record)

    @classmethod
    def check(cls, record: RecordSet, zone: str) -> None:
        marks.check_room(record.name, zone)
        if record.shared:
            cause = "an interrupted write could lose the other values of the set"
            raise SpecError("/shared", f"through octoDNS, {cause}; own the whole set")
        if record.name == zone and record.type == "CNAME":
            raise SpecError("/type", "a zone's own name cannot be a CNAME; use ALIAS, A or AAAA")
        if record.type == "TXT" and any(set(value) & set('"\\') for value in record.values):
            cause = "octoDNS's packages do not agree on how to escape them"
            raise SpecError("/values", f"the text has a quote or a backslash, and {cause}")

    @classmethod
    def needs(cls, record: RecordSet, zone: str) -> tuple[Key, ...]:
        return (key_of(record.name, "NS"),) if record.type == "DS" else ()

    def least_interval(self) -> float:
        requests = sum(self._reader.requests.get(zone, 1) for zone in self.config.zones)
        return requests * self._process.pace.spacing / _SHARE_OF_READS

    async def aclose(self) -> None:
        await self._process.aclose()

    async def read(self, zone: str, names: Collection[str] | None) -> Listing:
        async with self._turn:
            return (await self._reader.read(zone)).listing

    async def recall(self, zone: str, names: Collection[str]) -> Listing:
        last = self._reader.last.get(zone)
        return last.listing if last else await self.read(zone, names)

    async def observe(
        self, scope: str, probes: Mapping[Key, Probe[RecordSet]], *, whole: bool
    ) -> Mapping[Key, Observation[LiveSet]]:
        found = dict(await super().observe(scope, probes, whole=whole))
        for key in probes:
            if (rtype := split_key(key)[1]) not in self._reader.last[scope].types:
                message = f"{self.config.package} passes over {rtype} records"
                found[key] = Unknown("Unsupported", message)
        return leftovers.shown(found, probes, self._leftovers(scope), whole=whole)

    async def inventory(
        self, scope: str, like: Sequence[Target[RecordSet]] = ()
    ) -> Mapping[Key, Observation[LiveSet]]:
        found = await super().inventory(scope, like)
        return {**self._leftovers(scope), **found}

    async def write(
        self, scope: str, changes: Sequence[Change[RecordSet, LiveSet]]
    ) -> Sequence[Outcome]:
        write_records = partial(super().write, scope)

        async def send(some: Sequence[Change], most_rejections: int) -> Sequence[Outcome]:
            async with self._turn:
                try:
                    zone = await self._reader.read(scope)
                except BackendError as error:
                    unsent = as_outcome(BackendError(error.reason, str(error), sent=False))
                    return [unsent] * len(some)
                setbacks = self._setbacks[scope]
                owner = self.context.owner
                writer = Writer(self._process, self._reader, zone, setbacks, most_rejections, owner)
                self._writers[scope] = writer
                return await leftovers.write(some, writer.remove_leftover, write_records)

        return await self._refusals[scope].write(changes, send)

    async def commit(self, zone: str, edits: Sequence[Edit]) -> Outcome:
        return await self._writers[zone].commit(edits)

    def describe(self, scope: str, key: Key, live: Present[LiveSet]) -> Discovered | None:
        """A set that is disabled is described by its values, so that history can show them."""
        entries = tuple(
            replace(each, value=each.value.removesuffix(DISABLED)) if each.flawed else each
            for each in live.body.entries
        )
        return super().describe(scope, key, replace(live, body=replace(live.body, entries=entries)))

    def _leftovers(self, zone: str) -> Mapping[Key, Present[LiveSet]]:
        return leftovers.find(self._reader.last[zone].leftovers, self.context.owner)
