"""A DnsZone as the record sets that one backend is to hold."""

from collections.abc import Container, Hashable
from typing import Any, ClassVar, Protocol

from reconciler.model.digest import digest
from reconciler.model.errors import ManifestError, Problem
from reconciler.model.value import Value, replace
from reconciler.providers import Key, SpecError, Target
from reconciler.providers.contract.zones import Memo, ZoneMember, ZoneMembers
from reconciler.providers.dns.external_dns import Affix
from reconciler.providers.dns.names import canonical_name
from reconciler.providers.dns.records import RecordSet, address_name, key_of
from reconciler.providers.dns.soa import Soa, soa_key, soa_target
from reconciler.providers.dns.spec import DnsRecord, DnsZone, Zones, cause_of
from reconciler.providers.dns.targets import record_of
from reconciler.providers.dns.zones.source import SourceSet, ZoneSource
from reconciler.providers.dns.zones.spared import Exemptions, Spared, is_ignored, is_servers_own

# Where a backend cannot have one of these beside other types, it is what stays.
_SOLE = ("CNAME", "NS")


class Serving(Protocol):
    """What a provider says of the records that it can serve. See `DnsProvider` for each."""

    proxies: ClassVar[bool]
    writes_soa: ClassVar[bool]

    @classmethod
    def targets(
        cls, zone: str, placement: Zones, spec: DnsRecord, record: RecordSet
    ) -> list[Target[RecordSet]]: ...

    @classmethod
    def excludes(cls, one: str, other: str) -> str | None: ...

    @classmethod
    def names_the_servers(cls, name: str, rtype: str, zone: str) -> bool: ...


class _Made(Value, gc=False):
    """What follows from a set's spec, wherever it stands in its file."""

    name: str
    type: str
    key: Key
    member_name: str
    targets: tuple[Target[RecordSet], ...]


class Expansion:
    """One use only."""

    def __init__(
        self,
        provider: type[Serving],
        backend: str,
        placement: Zones,
        spec: DnsZone,
        memo: Memo | None,
    ) -> None:
        self._provider, self._backend = provider, backend
        self._placement, self._spec = placement, spec
        self._affix = Affix(**spec.external_dns.model_dump()) if spec.external_dns else None
        self._memo = memo
        self._context = repr((backend, provider, placement, spec.zone, self._affix))
        self._members: dict[str, ZoneMember] = {}
        self._soles: set[str] = set()
        """The names that have a member of a type in `_SOLE`."""
        self._left_out: set[tuple[str, str]] = set()
        self._problems: list[Problem] = []
        self._warnings: list[Problem] = []

    def members(self, source: ZoneSource) -> ZoneMembers:
        """Raises `ManifestError`."""
        spec = self._spec
        for each in sorted(source.sets.values(), key=lambda each: each.spec["type"] not in _SOLE):
            try:
                self._take(each)
            except (SpecError, ValueError) as error:
                self._problems.append(each.problem(cause_of(error)))
        self._problems += self._unwanted(source)
        if problems := source.problems + self._problems:
            raise ManifestError(problems)
        self._warn_of_proxies(source)
        self._tie_name_servers()
        if source.soa and not is_ignored(spec.zone, spec.zone, spec.ignore):
            self._take_soa(source.soa)
        if incomplete := self._incomplete(source):
            path = ("spec", "file" if spec.file else "records")
            message = f"{incomplete}; it is taken to be cut short, and nothing is deleted"
            self._warnings.append(source.files.document.problem(path, message))
        left_out = frozenset(self._left_out | source.maybe_meant.difference(source.sets))
        spared = Spared(spec.zone, spec.ignore, left_out, self._provider.names_the_servers)
        rules = sorted(each.model_dump_json() for each in (*spec.spare, spec.external_dns) if each)
        return ZoneMembers(
            "DnsRecord",
            spec.zone,
            list(self._members.values()),
            exclusive=spec.exclusive,
            spares=spared,
            spared=digest(*sorted(spec.ignore), *map(str, sorted(left_out)), *rules),
            exemptions=Exemptions(spec.zone, spec.spare, self._affix),
            incomplete=incomplete,
            warnings=source.warnings + self._warnings,
        )

    def _take(self, each: SourceSet) -> None:
        zone, written = self._spec.zone, self._written(each)
        memo_key = self._memo and (self._context, repr(written))
        made: _Made | None = self._memo.get(memo_key) if self._memo else None
        name, rtype = made.name if made else canonical_name(written["name"]), written["type"]
        if not made and is_servers_own(name, rtype, zone):
            return
        if is_ignored(name, zone, self._spec.ignore):
            advice = "to publish it and leave only undeclared sets alone, use spare"
            self._warnings.append(each.problem(f"left out, since ignore matches it; {advice}"))
        elif each.ignored or self._backend in each.excluded:
            self._left_out.add((name, rtype))
        elif each.included and self._backend not in each.included:
            # Most likely the Backend is not named as octoDNS's provider was.
            self._leave_out(each, name, rtype, f"it is only for {', '.join(each.included)}")
        elif rtype == "URLFWD" or "/" in rtype:
            self._cannot_serve(each, name, rtype, f"this backend has no {rtype} records")
        elif made := made or self._make(each, written, memo_key):
            self._declare(each, made)

    def _written(self, each: SourceSet) -> dict[str, Any]:
        if not self._provider.proxies:
            return each.spec
        # Cloudflare flattens a CNAME at the apex, which is what an ALIAS asks for.
        flattened = {"type": "CNAME"} if each.spec["type"] == "ALIAS" else {}
        return {**each.spec, **flattened, **(each.cloudflare or {})}

    def _make(self, each: SourceSet, written: dict[str, Any], memo_key: Hashable) -> _Made | None:
        spec = DnsRecord.model_validate(written)
        record = record_of(spec)
        record = replace(record, affix=self._affix) if self._affix else record
        try:
            targets = self._provider.targets(self._spec.zone, self._placement, spec, record)
        except SpecError as error:
            self._cannot_serve(each, spec.name, spec.type, str(error))
            return None
        key = key_of(spec.name, spec.type)
        made = _Made(spec.name, spec.type, key, address_name(key), tuple(targets))
        if self._memo:
            self._memo.put(memo_key, made)
        return made

    def _declare(self, each: SourceSet, made: _Made) -> None:
        name, rtype = made.name, made.type
        if cause := self._rival(name, rtype):
            self._cannot_serve(each, name, rtype, cause)
            return
        if each.routed:
            cause = "dynamic and geo rules are not supported"
            if not self._spec.skip_unsupported:
                self._cannot_serve(each, name, rtype, cause)
            self._warnings.append(each.problem(f"{cause}, so everyone gets the default values"))
        member = ZoneMember(made.member_name, made.targets, each.file, each.line)
        if (first := self._members.setdefault(made.key, member)) is not member:
            raise ValueError(f"it is already declared at {first.file}:{first.line}")
        if rtype in _SOLE:
            self._soles.add(name)

    def _take_soa(self, each: SourceSet) -> None:
        if not self._provider.writes_soa:
            cause = "it keeps its own SOA, so the timers are not enforced"
            self._warnings.append(each.problem(f"left out on backend {self._backend}: {cause}"))
            return
        target = soa_target(self._spec.zone, Soa.parse(each.spec["values"][0], each.spec["ttl"]))
        key = soa_key(self._spec.zone)
        self._members[key] = ZoneMember(address_name(key), (target,), each.file, each.line)

    def _tie_name_servers(self) -> None:
        """Have a name server's address come before the zone's NS records name it, and go after."""
        key = key_of(self._spec.zone, "NS")
        if member := self._members.get(key):
            (target,) = member.targets
            hosts = (key_of(v[:-1], rtype) for v in target.body.values for rtype in ("A", "AAAA"))
            target = replace(target, needs=(*target.needs, *filter(self._members.get, hosts)))
            self._members[key] = replace(member, targets=(target,))

    def _unwanted(self, source: ZoneSource) -> list[Problem]:
        """Left on in a zone that has records, `empty` would lift the guard on a file cut short."""
        own = source.sets.get((self._spec.zone, "NS"))
        servers = {value.lower().removesuffix(".") for value in own.spec["values"]} if own else ()
        first = self._first_record(source, but=servers) if self._spec.empty else None
        cause = "the zone is meant to hold only its NS; remove this, or empty: true"
        return [first.problem(cause)] if first else []

    def _first_record(self, source: ZoneSource, but: Container[str] = ()) -> SourceSet | None:
        zone = self._spec.zone
        for (name, rtype), each in source.sets.items():
            own = (name, rtype) == (zone, "NS") or (name in but and rtype in ("A", "AAAA"))
            if not own and not is_servers_own(name, rtype, zone):
                return each
        return None

    def _rival(self, name: str, rtype: str) -> str | None:
        """Return why the set cannot stand beside a member at its name, if it cannot."""
        for sole in _SOLE if name in self._soles else ():
            other = self._members.get(key_of(name, sole)) if sole != rtype else None
            if other and (cause := self._provider.excludes(sole, rtype)):
                return f"{cause}, and there is one at {other.file}:{other.line}"
        return None

    def _cannot_serve(self, each: SourceSet, name: str, rtype: str, cause: str) -> None:
        # Nearly every zone file has NS records for itself, and some backends set their own.
        if self._spec.skip_unsupported or (name, rtype) == (self._spec.zone, "NS"):
            self._leave_out(each, name, rtype, cause)
        else:
            advice = "to go on without such records, set skipUnsupported: true"
            self._problems.append(each.problem(f"on backend {self._backend}: {cause} ({advice})"))

    def _leave_out(self, each: SourceSet, name: str, rtype: str, cause: str) -> None:
        # What answers for an ALIAS today must not be deleted for being undeclared.
        types = ("A", "AAAA", "CNAME") if rtype == "ALIAS" else (rtype,)
        self._left_out.update((name, one) for one in types)
        self._warnings.append(each.problem(f"left out on backend {self._backend}: {cause}"))

    def _warn_of_proxies(self, source: ZoneSource) -> None:
        sets = () if self._provider.proxies else source.sets.values()
        if proxied := [each for each in sets if each.cloudflare and "proxied" in each.cloudflare]:
            message = (
                f"only Cloudflare can proxy, so backend {self._backend} gives out the origin of "
                f"this and every other proxied set ({len(proxied)} in all)"
            )
            self._warnings.append(proxied[0].problem(message))

    def _incomplete(self, source: ZoneSource) -> str:
        if self._spec.empty:
            return ""
        if source.blank:
            return f"{source.blank[0]} holds no records"
        if self._first_record(source):
            return ""
        where = ", ".join(map(source.files.name_of, self._spec.file or ())) or "spec.records"
        advice = "if that is meant, set empty: true"
        return f"{where} holds no records of {self._spec.zone} besides SOA and NS ({advice})"
