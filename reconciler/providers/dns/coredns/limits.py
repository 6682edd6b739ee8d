"""What CoreDNS's etcd plugin cannot answer as it is declared."""

from reconciler.providers import SpecError
from reconciler.providers.dns.names import zone_of
from reconciler.providers.dns.records import RecordSet

TYPES = ("A", "AAAA", "CNAME", "MX", "PTR", "SRV", "TXT")
_STRING_BYTES = 255


def check(record: RecordSet, zone: str) -> None:
    if reason := _against_name(record, zone):
        raise SpecError("/name", reason)
    if record.ttl == 0:
        raise SpecError("/ttl", "CoreDNS serves a ttl of 0 as 300; use 1")
    if record.type == "PTR" and (record.shared or len(record.values) > 1):
        raise SpecError("/values", "CoreDNS serves one PTR value for a name, and cannot share it")
    if record.type == "SRV" and _mixes_weights(record):
        cause = "CoreDNS takes the weight 0 for 100, beside the others of its priority"
        raise SpecError("/values", f"{cause}; use 1")
    for value in record.values if record.type != "A" else ():
        if reason := _against_value(record, value):
            raise SpecError("/values", reason)


def _mixes_weights(record: RecordSet) -> bool:
    kinds = {(priority, weight == "0") for priority, weight, *_ in map(str.split, record.values)}
    return len(kinds) > len({priority for priority, _ in kinds})


def _against_name(record: RecordSet, zone: str) -> str | None:
    name = record.name
    if name.startswith("*"):
        return "CoreDNS's etcd plugin cannot serve a wildcard; declare each name"
    if "/" in name:
        return "CoreDNS's etcd plugin cannot serve a name with a slash"
    if ".any." in f".{name}.":
        return "CoreDNS takes the label `any` in a query for a wildcard; choose another name"
    if f".{name}".endswith(f".apex.dns.{zone}"):
        return f"CoreDNS keeps this name for the addresses of {zone}; declare {zone} itself"
    if record.type == "CNAME" and name == zone:
        return "a zone's apex cannot be a CNAME"
    if record.type == "PTR" and not name.endswith(".arpa"):
        return "CoreDNS serves PTR only under in-addr.arpa and ip6.arpa"
    return None


def _against_value(record: RecordSet, value: str) -> str | None:
    if record.type == "TXT":
        return _against_text(value)
    if record.type == "AAAA":
        mapped = value.startswith("::ffff:") and "." in value
        return "CoreDNS serves an IPv4-mapped address as an A record" if mapped else None
    host = value.rpartition(" ")[2].removesuffix(".")
    if host.replace(".", "").isdecimal() or ":" in host:
        return f"a {record.type} record points at a name, not at an address"
    if record.type == "CNAME" and zone_of(host, (record.name,)):
        return "CoreDNS takes a CNAME to the name itself, or to a name below it, for a loop"
    return None


def _against_text(text: str) -> str | None:
    if not text:
        return "CoreDNS cannot serve an empty TXT value"
    stored = text.replace("\\", "\\\\").encode()
    for end in range(_STRING_BYTES, len(stored), _STRING_BYTES):
        if (end - len(stored[:end].rstrip(b"\\"))) % 2:
            return "CoreDNS splits text every 255 bytes, and would lose the backslash at that place"
    return None
