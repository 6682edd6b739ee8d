"""The `coredns` provider."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from reconciler.providers import (
    Absent,
    Assessment,
    Context,
    Invalid,
    Key,
    Observation,
    Outcome,
    Present,
    Probe,
    Put,
    SpecError,
    SpecWarning,
    Target,
    Update,
)
from reconciler.providers.dns.coredns import cautions, limits
from reconciler.providers.dns.coredns.config import CoreDnsConfig
from reconciler.providers.dns.coredns.entries import entries_of
from reconciler.providers.dns.coredns.etcd import MAX_GUARDS, Etcd
from reconciler.providers.dns.coredns.gateway import Gateway
from reconciler.providers.dns.coredns.keys import Keyspace, Role, Stored
from reconciler.providers.dns.coredns.reader import Reader
from reconciler.providers.dns.coredns.watcher import Watcher
from reconciler.providers.dns.coredns.writer import Writer
from reconciler.providers.dns.edits import Edit
from reconciler.providers.dns.names import zone_of
from reconciler.providers.dns.provider import DnsProvider
from reconciler.providers.dns.records import Listing, LiveSet, RecordSet, split_key


class CoreDns(DnsProvider):
    Config = CoreDnsConfig
    types = limits.TYPES
    batch_size = MAX_GUARDS
    sliced = True
    separate_zones = False

    def __init__(self, config: CoreDnsConfig, context: Context) -> None:
        super().__init__(config, context)
        self._tls_files = self._read_tls_files()
        self._gateway = Gateway(config, context)
        self._etcd = Etcd(self._gateway)
        self._keyspaces = {zone: Keyspace(config.prefix, zone) for zone in config.zones}
        self._outer_zones = {zone_of(z.partition(".")[2], self._keyspaces) for z in config.zones}
        self._readers: dict[str, Reader] = {}
        self._writers: dict[str, Writer] = {}
        for zone, keyspace in self._keyspaces.items():
            self._readers[zone] = Reader(self._etcd, keyspace, context)
            self._writers[zone] = Writer(self._etcd, self._readers[zone], keyspace, context)
        self._watcher = Watcher(self._etcd, self._keyspaces, self._readers)

    @classmethod
    def locators(cls, config: CoreDnsConfig) -> Mapping[str, str]:
        cluster = ",".join(sorted(set(config.endpoints)))
        return {zone: f"{cluster} {config.prefix or '/'} {zone}" for zone in config.zones}

    @classmethod
    def check(cls, record: RecordSet, zone: str) -> None:
        limits.check(record, zone)

    @classmethod
    def cautions(
        cls, targets: Sequence[Target[RecordSet]]
    ) -> Iterable[tuple[int, SpecWarning | SpecError]]:
        return [*cautions.leaks(targets), *cautions.spoilt_addresses(targets)]

    @classmethod
    def names_the_servers(cls, name: str, rtype: str, zone: str) -> bool:
        # CoreDNS makes the zone's NS records from the addresses here.
        return f".{name}".endswith(f".ns.dns.{zone}")

    @classmethod
    def excludes(cls, one: str, other: str) -> str | None:
        if "PTR" in (one, other):
            return "CoreDNS serves a PTR only when it is alone at its name"
        if "SRV" in (one, other) and {"A", "AAAA", "MX"} & {one, other}:
            return "CoreDNS mixes an SRV with the addresses and MX hosts of its name"
        return super().excludes(one, other)

    def stale(self) -> bool:
        return self._read_tls_files() != self._tls_files

    async def aclose(self) -> None:
        await self._gateway.aclose()

    async def observe(
        self, scope: str, probes: Mapping[Key, Probe[RecordSet]], *, whole: bool
    ) -> Mapping[Key, Observation[LiveSet]]:
        found = await super().observe(scope, probes, whole=whole)
        if scope not in self._outer_zones:
            return found
        # A zone that was added inside this one has the very same keys, and finds its records by
        # their marks. Pruning them here would delete what is still declared there.
        ceded = (
            key
            for key, probe in probes.items()
            if probe.target is None
            and isinstance(found.get(key), Present)
            and not self._in_zone(scope, split_key(key)[0])
        )
        return {**found, **dict.fromkeys(ceded, Absent())}

    async def versions(
        self, scope: str, probes: Mapping[Key, Probe[RecordSet]]
    ) -> Mapping[Key, Observation[LiveSet] | str]:
        """As `ListsVersions.versions`."""
        reader = self._readers[scope]
        listing, versions = await reader.whole(partial(self._summarize, scope))
        others = versions.keys() - probes.keys()
        if undeclared := [key for key in others if not self.context.declares(scope, key)]:
            # A stray may be a declared value that was edited, which only the probe's ids show.
            names = {split_key(key)[0] for key in undeclared}
            listing = {**listing, **await reader.read(names)}
            versions = {k: each for k, each in versions.items() if split_key(k)[0] not in names}
        return versions | await self._surveys[scope].whole(listing, probes, omitted=versions)

    async def read(self, zone: str, names: Collection[str] | None) -> Listing:
        listing = await self._readers[zone].read(names)
        self._writers[zone].note_vacancies(listing, names)
        return listing

    async def recall(self, zone: str, names: Collection[str]) -> Listing:
        if len(names) > self.batch_size:  # A preview, for which the zone may be cheaper to list.
            return await self.read(zone, names)
        return await self._writers[zone].recall(names)

    async def commit(self, zone: str, edits: Sequence[Edit]) -> Outcome:
        return await self._writers[zone].commit(edits)

    async def assess(
        self, scope: str, puts: Sequence[Put[RecordSet, LiveSet]], *, thorough: bool
    ) -> Sequence[Assessment]:
        assessments = list(await super().assess(scope, puts, thorough=thorough))
        if thorough and (new := {put.target.body.name for put in puts if not put.live}):
            changing = {put.target.body.name for put in puts if put.live}
            refusals = await self._writers[scope].preview(new, changing)
            for at, put in enumerate(puts):
                refusal = refusals.get(put.target.body.name)
                if refusal and not put.live and isinstance(assessments[at], Update):
                    assessments[at] = Invalid(refusal.reason, refusal.message)
        return assessments

    async def watch(self, scope: str, wake: Callable[[Collection[Key] | None], None]) -> None:
        await self._watcher.watch(scope, wake)

    def _summarize(self, zone: str, name: str, keys: Sequence[Stored]) -> dict[Key, str] | None:
        """Return the versions at a name, if all of its keys are ours and give no warning."""
        owner, viewpoint = self.context.owner, self._rules.viewpoint
        for stored in keys:
            ours = stored.claim and stored.claim.mark.owner == owner and not stored.manager
            adopted = stored.role is Role.LEAF and not stored.our_leaf
            if stored.role is not Role.FENCE and (adopted or not (ours and stored.type)):
                return None
        entries = entries_of(keys, owner)
        if not self._in_zone(zone, name) or any(
            cautions.notices(name, entries, self._keyspaces[zone]) if entries[1:] else ()
        ):
            return None
        seen = {key: viewpoint.see(key, entries) for key in viewpoint.marked_keys(name, entries)}
        return {key: live.version for key, live in seen.items() if isinstance(live, Present)}

    def _read_tls_files(self) -> dict[Path, bytes]:
        contents = {}
        for path in filter(None, (self.config.tls.ca, self.config.tls.cert, self.config.tls.key)):
            with suppress(OSError):
                contents[path] = path.read_bytes()
        return contents
