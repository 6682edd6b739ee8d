import pytest

from testbed.cloudflare import CloudflareStandIn
from testbed.cloudflare.harness import CloudflareHarness


@pytest.fixture
def cloudflare():
    with CloudflareStandIn() as stand_in:
        yield stand_in


@pytest.fixture
def zone(cloudflare):
    return cloudflare.add_zone("example.com")


@pytest.fixture
def harness(cloudflare, zone):
    return CloudflareHarness(cloudflare, zone)


@pytest.fixture
def declare(driver, zone):
    """A resource for the provider, from a name within the zone."""

    def declare(label, rtype="A", *values, **fields):
        spec = {"name": f"{label}.{zone.name}", "type": rtype, "values": values or ["192.0.2.1"]}
        return driver.declare(f"{label}-{rtype}", spec=spec | fields)

    return declare
