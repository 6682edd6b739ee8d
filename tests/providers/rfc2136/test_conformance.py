import pytest

from reconciler.conformance import (
    AtomicChanges,
    ConditionalWrites,
    Discovery,
    ProviderSuite,
    Proxy,
    Refusals,
    WireFaults,
)
from testbed.bind import Bind
from testbed.knot import Knot
from testbed.server import HOST
from tests.providers.rfc2136.harness import ZoneHarness


@pytest.fixture(scope="module", params=[Bind, Knot])
def server(request):
    with request.param() as server:
        yield server


class TestRfc2136(ProviderSuite, ConditionalWrites, AtomicChanges, Refusals, Discovery, WireFaults):
    @pytest.fixture
    def harness(self, server):
        with Proxy(HOST, server.port) as proxy:
            yield ZoneHarness(server, proxy)
