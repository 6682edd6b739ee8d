import pytest

from reconciler.conformance import HttpProxy
from testbed.digitalocean import DigitalOcean
from testbed.powerdns import PowerDns
from tests.providers.octodns.harness import ZONE, DigitalOceanHarness, PowerDnsHarness


@pytest.fixture(scope="session")
def powerdns():
    with PowerDns() as server:
        yield server


@pytest.fixture
def ocean():
    with DigitalOcean() as server:
        server.add_zone(ZONE)
        yield server


@pytest.fixture
def on_powerdns(powerdns):
    with HttpProxy(powerdns.url) as proxy:
        yield PowerDnsHarness(powerdns, proxy)


@pytest.fixture
def on_ocean(ocean):
    with HttpProxy(ocean.url) as proxy:
        yield DigitalOceanHarness(ocean, proxy)
