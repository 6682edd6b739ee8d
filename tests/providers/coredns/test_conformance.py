import json

import pytest

from reconciler import conformance
from reconciler.providers.dns.coredns import CoreDns
from tests.providers.coredns.installation import ROOT, ZONE, put, record


class AddressHarness(conformance.Harness):
    provider = CoreDns
    kind = "DnsRecord"
    values = ("10.0.0.1", "10.0.0.2", "10.0.0.3")

    def __init__(self, etcd, coredns, proxy):
        self.etcd, self.coredns, self.proxy = etcd, coredns, proxy
        self.config = {"endpoints": [proxy.url], "zones": [ZONE]}

    def spec(self, name, value):
        return record(name, "A", value)

    def read(self, name):
        stored = [json.loads(text)["host"] for text in self.etcd.items(f"{ROOT}/{name}/").values()]
        assert sorted(set(stored)) == self.coredns.resolve(f"{name}.{ZONE}")
        return stored

    def plant(self, name, value):
        put(self.etcd, f"{name}/x1", host=value)

    def alter(self, name, value):
        for key, text in self.etcd.items(f"{ROOT}/{name}/").items():
            self.etcd.put(key, json.dumps({**json.loads(text), "host": value}))

    def delete(self, name):
        self.etcd.delete(f"{ROOT}/{name}/", prefix=True)

    def is_write(self, request):
        return b"request_put" in request.body or b"request_delete_range" in request.body

    def refused_spec(self, name):
        """Larger than etcd lets one request be."""
        return record(name, "TXT", *(str(n) * 30_000 for n in range(10, 40)))


class TestCoreDns(
    conformance.ProviderSuite,
    conformance.ConditionalWrites,
    conformance.AtomicChanges,
    conformance.Refusals,
    conformance.Watching,
    conformance.Discovery,
    conformance.HttpFaults,
):
    @pytest.fixture
    def harness(self, etcd, coredns):
        with conformance.HttpProxy(etcd.url) as proxy:
            yield AddressHarness(etcd, coredns, proxy)
