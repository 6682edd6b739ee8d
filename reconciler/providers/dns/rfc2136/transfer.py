"""Zone transfers, whole (RFC 5936) or of what changed (RFC 1995). A part of one is never given."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import dns.exception
from dns.opcode import QUERY
from dns.rcode import Rcode
from dns.rdatatype import AXFR, IXFR, SOA

from reconciler.providers import BackendError
from reconciler.providers.dns.rfc2136.client import Client
from reconciler.providers.dns.rfc2136.wire import Record, pack, render, write_name

_FAULTS = {
    Rcode.REFUSED: ("Forbidden", "allow the TSIG key to transfer it"),
    Rcode.NOTAUTH: ("Forbidden", "the zone is not served there, or the key may not transfer it"),
    Rcode.SERVFAIL: ("ServerError", "the zone may have failed to load; see the server's log"),
}


@dataclass(slots=True)
class Transfer:
    zone: str
    since: Record | None = None
    """The SOA of the copy that we have."""
    records: list[Record] = field(default_factory=list)
    """The SOA, then the zone or its changes, then the SOA again. Or the SOA alone: no changes."""
    _markers: int = 0

    @property
    def incremental(self) -> bool:
        """Then each further SOA starts, in turn, what was removed and what was added."""
        return self.since is not None and (len(self.records) == 1 or self.records[1].type == SOA)

    def consume(self, answers: Sequence[Record]) -> bool:
        self.records += answers
        if not self.records or self.records[0][:2] != (self.zone, SOA):
            raise dns.exception.FormError
        serial = _serial(self.records[0])
        self._markers += sum(_serial(record) == serial for record in answers if record.type == SOA)
        if len(self.records) == 1:
            return self.since is not None and not 0 < (serial - _serial(self.since)) % 2**32 < 2**31
        return self.records[-1].type == SOA and self._markers == (3 if self.incremental else 2)


async def whole_zone(client: Client, zone: str) -> Transfer:
    transfer = Transfer(zone)
    rcode = await client.transfer(render(QUERY, zone, AXFR), transfer.consume)
    if rcode != Rcode.NOERROR:
        reason, advice = _FAULTS.get(rcode, ("BadResponse", "see the server's log"))
        message = f"{client.endpoint} answered {rcode.name} to a transfer of {zone}: {advice}"
        raise BackendError(reason, message, sent=False)
    return transfer


async def changes_since(client: Client, soa: Record) -> Transfer | None:
    """None if the server will not tell, or if its history does not lead through `soa`."""
    transfer = Transfer(soa.name, soa)
    request = render(
        QUERY, soa.name, IXFR, authority=[pack(write_name(soa.name), SOA, 0, soa.data)]
    )
    if await client.transfer(request, transfer.consume) != Rcode.NOERROR:
        return None
    start = transfer.records[:2][-1]
    return None if transfer.incremental and start.data != soa.data else transfer


def _serial(soa: Record) -> int:
    return int.from_bytes(soa.data[-20:-16])
