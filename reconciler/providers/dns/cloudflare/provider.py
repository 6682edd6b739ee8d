"""The provider: what Cloudflare serves, and how its records read as entries."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from reconciler.model.value import replace
from reconciler.providers import (
    Change,
    Context,
    Key,
    Observation,
    Outcome,
    Present,
    Probe,
    SpecWarning,
    Target,
)
from reconciler.providers.dns.cloudflare import limits
from reconciler.providers.dns.cloudflare.api import Api
from reconciler.providers.dns.cloudflare.attributes import (
    attributes_memo,
    canonical_tags,
    read_settings,
)
from reconciler.providers.dns.cloudflare.comments import comment_limit, fits, has_room
from reconciler.providers.dns.cloudflare.config import CloudflareConfig
from reconciler.providers.dns.cloudflare.content import read_strings, read_value, usual_if_ours
from reconciler.providers.dns.cloudflare.limits import AUTOMATIC_TTL, PROXIABLE
from reconciler.providers.dns.cloudflare.paging import list_records
from reconciler.providers.dns.cloudflare.replies import Record, Zone
from reconciler.providers.dns.cloudflare.writer import BATCH_LIMIT, Writer
from reconciler.providers.dns.cloudflare.zones import ZoneFinder, read_name
from reconciler.providers.dns.edits import Edit
from reconciler.providers.dns.provider import DnsProvider
from reconciler.providers.dns.records import Claim, Entry, Listing, LiveSet, RecordSet, key_of
from reconciler.providers.dns.refusals import Refusals
from reconciler.providers.dns.settings import ATTRIBUTES
from reconciler.providers.dns.survey import in_slices

# The rate limit counts requests, so beyond a few names the whole zone is cheaper.
_MOST_NAMES = 3


class Cloudflare(DnsProvider):
    Config = CloudflareConfig
    types = limits.TYPES
    proxies = True
    settings = ATTRIBUTES
    keeps_strings = True
    # Writes cannot be conditional, so each call of `write` costs a fresh read.
    batch_size = 5000
    commit_size = BATCH_LIMIT

    def __init__(self, config: CloudflareConfig, context: Context) -> None:
        super().__init__(config, context)
        self._api = Api(config, context)
        self._finder = ZoneFinder(self._api, config)
        self._zones: dict[str, Zone] = {}
        self._pages = dict.fromkeys(config.zones, 1)
        self._writers: dict[str, Writer] = {}
        self._refusals = {zone: Refusals() for zone in config.zones}
        self._api.budget.share(self, self._requests_per_read)

    @classmethod
    def locators(cls, config: CloudflareConfig) -> Mapping[str, str]:
        kind = "&type=internal" if config.internal else ""
        return {zone: f"{config.root}/zones?name={zone}{kind}" for zone in config.zones}

    @classmethod
    def as_stored(cls, record: RecordSet) -> RecordSet:
        if tags := record.settings.tags:
            record = replace(record, settings=replace(record.settings, tags=canonical_tags(tags)))
        if record.strings:
            strings = tuple((value, usual_if_ours(each)) for value, each in record.strings)
            record = replace(record, strings=strings)
        return replace(record, ttl=AUTOMATIC_TTL) if record.proxied else record

    @classmethod
    def check(cls, record: RecordSet, zone: str) -> None:
        limits.check(record, zone)

    @classmethod
    def cautions(cls, targets: Sequence[Target[RecordSet]]) -> Iterable[tuple[int, SpecWarning]]:
        return limits.cautions(targets)

    @classmethod
    def needs(cls, record: RecordSet, zone: str) -> tuple[Key, ...]:
        return (key_of(record.name, "NS"),) if record.type == "DS" else ()

    @classmethod
    def excludes(cls, one: str, other: str) -> str | None:
        types = {one, other}
        if "NS" in types and not types.isdisjoint(PROXIABLE):
            return "on Cloudflare, NS records cannot share their name with an A, AAAA or CNAME"
        if "CNAME" in types and types <= set(PROXIABLE):
            return "a CNAME cannot share its name with an A or AAAA record"
        return None

    def least_interval(self) -> float:
        return self._api.budget.least_interval()

    async def aclose(self) -> None:
        self._api.budget.unshare(self)
        await self._api.aclose()

    async def identify(self, scope: str) -> str:
        self._zones[scope] = await self._finder.find(scope)
        return self._zones[scope].id

    async def read(self, zone: str, names: Collection[str] | None) -> Listing:
        found = await self._zone(zone)
        # Which form of a Unicode name the filter takes is not documented, so a miss proves nothing.
        if names is None or len(names) > _MOST_NAMES or any("xn--" in name for name in names):
            return await self._list(zone, found, {})
        # A filter may be ignored, so whatever else it lets through is left out.
        return {
            name: (await self._list(zone, found, {"name.exact": name})).get(name, ())
            for name in names
        }

    async def observe(
        self, scope: str, probes: Mapping[Key, Probe[RecordSet]], *, whole: bool
    ) -> Mapping[Key, Observation[LiveSet]]:
        found = dict(await super().observe(scope, probes, whole=whole))
        for key, probe in probes.items():
            live = found[key]
            if isinstance(live, Present) and (memo := attributes_memo(live.body, probe)):
                found[key] = replace(live, memo={**live.memo, **memo})
        return found

    async def write(
        self, scope: str, changes: Sequence[Change[RecordSet, LiveSet]]
    ) -> Sequence[Outcome]:
        zone, write = await self._zone(scope), super().write

        async def send(some: Sequence[Change], most_rejections: int) -> Sequence[Outcome]:
            self._writers[scope] = Writer(self._api, zone, most_rejections)
            return await write(scope, some)

        return await self._refusals[scope].write(changes, send)

    async def commit(self, zone: str, edits: Sequence[Edit]) -> Outcome:
        limit = comment_limit(self._zones[zone])
        for edit in edits:
            written = [*edit.added, *(new for _, new in edit.changed)]
            if any(
                new.claim and not fits(new.settings.comment, new.claim, limit) for new in written
            ):
                self.context.warn(
                    f"the comment of {edit.name} leaves no room for the ownership mark, so only "
                    "the database knows that the record is ours; shorten the comment"
                )
        return await self._writers[zone].commit(edits)

    def _requests_per_read(self) -> int:
        return self._finder.requests_per_round + sum(self._pages.values())

    async def _zone(self, name: str) -> Zone:
        """Only `identify` moves on to another zone, so that the engine always learns of it."""
        if name not in self._zones:
            self._zones.setdefault(name, await self._finder.find(name))
        return self._zones[name]

    async def _list(self, apex: str, zone: Zone, filters: Mapping[str, str]) -> Listing:
        by_name: dict[str, list[Entry[str]]] = {}
        found, requests = await list_records(self._api, zone.id, filters)
        if not filters:
            self._pages[apex] = requests
        async for records in in_slices(found):
            for record in records:
                name = read_name(record.name)
                # An import can leave these. They exclude nothing, and cannot be declared.
                if (name, record.type) != (apex, "NS"):
                    by_name.setdefault(name, []).append(self._entry(record, zone))
        return {name: tuple(entries) for name, entries in by_name.items()}

    def _entry(self, record: Record, zone: Zone) -> Entry[str]:
        comment = record.comment or ""
        claim = Claim.find(comment)
        locked = record.meta and record.meta.get("read_only")
        return Entry(
            record.type,
            read_value(record),
            record.ttl,
            bool(record.proxied),
            claim,
            record.id,
            manager="Cloudflare (a read-only record)" if locked else "",
            markable=bool(claim) or has_room(comment, self.context.owner, comment_limit(zone)),
            ref=comment,
            settings=read_settings(record),
            strings=read_strings(record),
        )
