"""A zone of its own in a shared etcd: its manifests, and what etcd holds of it."""

import json
import secrets

from testbed.command import document, eventually


class Zone:
    def __init__(self, etcd):
        self.etcd, self.prefix = etcd, f"/zone-{secrets.token_hex(4)}"

    def backend(self, endpoint=None, name="internal", zone="example.test", **spec):
        place = {"endpoints": [endpoint or self.etcd.url], "zones": [zone], "prefix": self.prefix}
        return document("Backend", name, {"provider": "coredns", **place, **spec})

    def addresses(self):
        """As a list, so that a record that was written twice shows."""
        values = map(json.loads, self.etcd.items(f"{self.prefix}/").values())
        return sorted(value["host"] for value in values if "host" in value)

    def wait_for(self, *addresses):
        eventually(lambda: self.addresses() == sorted(addresses), "the records", timeout=90)

    def wipe(self):
        self.etcd.delete(f"{self.prefix}/", prefix=True)


def record(name, *addresses, zone="example.test", **envelope):
    spec = {"name": f"{name}.{zone}", "type": "A", "values": list(addresses)}
    return document("DnsRecord", name, spec, **envelope)


def hosts(count):
    """That many records, as one file's text, and their addresses."""
    addresses = [f"10.{1 + n // 65536}.{n // 256 % 256}.{n % 256}" for n in range(count)]
    records = (json.dumps(record(f"host-{n:05}", each)) for n, each in enumerate(addresses))
    return "\n---\n".join(records), addresses


def is_write(request):
    return b"request_put" in request.body or b"request_delete_range" in request.body
