"""Records that CoreDNS serves, but with effects that their author would not expect."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from reconciler.providers import SpecError, SpecWarning, Target
from reconciler.providers.dns.coredns.entries import MIRRORED_TYPES, Keys, has_bare
from reconciler.providers.dns.coredns.keys import Keyspace
from reconciler.providers.dns.names import zone_of
from reconciler.providers.dns.records import Entry, RecordSet

_ADDRESSES = frozenset(("A", "AAAA"))


def leaks(targets: Sequence[Target[RecordSet]]) -> Iterator[tuple[int, SpecWarning]]:
    """The first MX or TXT that would also answer for each name above it.

    A query reads all keys below its name, and only a value right below the name's own key keeps
    the others out. The apex's addresses lie deeper.
    """
    zone = targets[0].scope
    keyspace = Keyspace("", zone)
    types: dict[str, set[str]] = defaultdict(set, {zone: set()})
    for target in targets:
        types[target.body.name].add(target.body.type)
    told = set()
    for at, target in enumerate(targets):
        name, rtype = target.body.name, target.body.type
        if rtype not in ("MX", "TXT") or name == zone:
            continue
        above = next(each for each in keyspace.ancestors(name) if each in types)
        held = types[above]
        if rtype in held or (above, rtype) in told:
            continue
        guards = held - ({"A", "AAAA", "TXT"} if above == zone else {"TXT"})
        if rtype == "MX" and not guards:
            message = f"CoreDNS may give this MX for {above} too; declare an MX there, as `0 .`"
        # A TXT's copy in its bare key lies among the values of the name right above.
        elif rtype == "TXT" and held and (not guards or name.partition(".")[2] == above):
            message = f"CoreDNS from 1.9.2 may give this TXT for {above} too; declare a TXT there"
        else:
            continue
        told.add((above, rtype))
        yield at, SpecWarning("/name", f"{name}: {message}")


def spoilt_addresses(targets: Sequence[Target[RecordSet]]) -> Iterator[tuple[int, SpecError]]:
    """Each MX that would send the clients of its name to the mail host, and those addresses.

    Both are named, so that one which a set has generated fails alone.
    """
    zone, records = targets[0].scope, [target.body for target in targets]
    names = {r.name for r in records if r.type == "MX" and _leaves(r.name, r.values, zone)}
    names &= {r.name for r in records if r.type in _ADDRESSES} if names else names
    for at, record in enumerate(records) if names else ():
        if record.name in names and record.type in ("MX", *_ADDRESSES):
            yield at, SpecError("/values", _mail_in_addresses(record.name, zone))


def _leaves(name: str, exchanges: Iterable[str], zone: str) -> bool:
    """Whether an address query for the name would follow one of these MX values."""
    return name != zone and not all(zone_of(mx.split()[-1][:-1], (zone,)) for mx in exchanges)


def _mail_in_addresses(name: str, zone: str) -> str:
    return (
        f"CoreDNS adds a CNAME for each MX host outside {zone} to the addresses of "
        f"{name}; keep such MX records at the apex or at a name without addresses"
    )


def notices(name: str, entries: Sequence[Entry[Keys]], keyspace: Keyspace) -> Iterator[str]:
    """About the entries of one name, some of which are ours."""
    types = [entry.type for entry in entries]
    if types.count("TXT") > 1:
        yield "CoreDNS before 1.9.2 serves only one TXT value of a name"
    if any(entry.claim and entry.type in MIRRORED_TYPES for entry in entries):
        for entry in entries:
            if entry.id and entry.type != "TXT" and not entry.claim and has_bare(entry):
                key = keyspace.bare(name)
                yield (
                    f"CoreDNS looks for a CNAME or TXT of {name} in {key}, "
                    "which holds something else; delete that key"
                )
    exchanges = (entry.value for entry in entries if entry.type == "MX")
    if _ADDRESSES.intersection(types) and _leaves(name, exchanges, keyspace.zone):
        yield _mail_in_addresses(name, keyspace.zone)
