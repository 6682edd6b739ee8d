from dns.rdatatype import AXFR, IXFR

from reconciler.conformance import Harness
from reconciler.providers.dns.rfc2136 import Rfc2136

ZONE = "example.test"


def is_update(request):
    return request.body[4] >> 3 == 5


def transfers(requests):
    """The kind of each transfer of `ZONE` among the requests."""
    kinds = [int.from_bytes(each.body[16 + len(ZONE) :][:2]) for each in requests]
    return [{AXFR: "AXFR", IXFR: "IXFR"}[kind] for kind in kinds if kind in (AXFR, IXFR)]


def record(label, kind, *values, **fields):
    name = ZONE if label == "@" else f"{label}.{ZONE}"
    return {"name": name, "type": kind, "values": list(values), **fields}


def marks(server):
    return {line for line in server.records() if f"._reconciler.{ZONE}. " in line}


def unmarked(server):
    return server.records() - marks(server)


class ZoneHarness(Harness):
    provider = Rfc2136
    kind = "DnsRecord"
    values = ("192.0.2.1", "192.0.2.2", "192.0.2.3")

    def __init__(self, server, proxy):
        self.server = server
        self.proxy = proxy
        self.config = server.backend(port=proxy.port)
        del self.config["provider"]

    def spec(self, name, value):
        return record(name, "A", value)

    def read(self, name):
        return self.server.resolve(f"{name}.{ZONE}", "A")

    def plant(self, name, value):
        self.server.add(f"{name}.{ZONE}", "A", value)

    def alter(self, name, value):
        update = self.server.update(ZONE)
        update.replace(name, 300, "A", value)
        self.server.send(update)

    def delete(self, name):
        self.server.delete(f"{name}.{ZONE}", "A")

    def is_write(self, request):
        return is_update(request)

    def refused_spec(self, name):
        """Neither server takes a DNAME's child, or an address whose name is no host name."""
        self.server.add(f"{name}.{ZONE}", "DNAME", "elsewhere.invalid.")
        return record(f"_x.{name}", "A", self.values[0])
