import pytest

from reconciler.conformance import (
    AtomicChanges,
    ConditionalWrites,
    Discovery,
    HttpFaults,
    HttpProxy,
    ProviderSuite,
    Refusals,
)
from testbed.cloudflare.harness import CloudflareHarness


class TestCloudflare(
    ProviderSuite, ConditionalWrites, AtomicChanges, Refusals, Discovery, HttpFaults
):
    @pytest.fixture
    def harness(self, cloudflare, zone):
        zone.quota = 100_000
        with HttpProxy(cloudflare.url) as proxy:
            yield CloudflareHarness(cloudflare, zone, proxy)
