import os

import pytest

from reconciler.conformance import HttpProxy
from testbed.route53 import Route53
from tests.providers.route53.harness import HostedZoneHarness


@pytest.fixture(scope="session")
def route53():
    with Route53() as server:
        yield server


@pytest.fixture(autouse=True)
def only_moto(route53, monkeypatch):
    """Whatever keys and settings the developer has, no test can reach AWS."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in route53.env.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def add_zone(route53):
    zones = []

    def add_zone(name="example.com", **options):
        zones.append(route53.add_zone(name, **options))
        return zones[-1]

    yield add_zone
    for zone in zones:
        route53.remove(zone)


@pytest.fixture
def zone(add_zone):
    return add_zone()


@pytest.fixture
def proxy(route53):
    with HttpProxy(route53.url) as proxy:
        yield proxy


@pytest.fixture
def harness(zone, proxy):
    return HostedZoneHarness(zone, proxy)


@pytest.fixture
def declare(driver, zone):
    """A resource for the provider, from a name within the zone."""

    def declare(label, rtype="A", *values, **fields):
        name = zone.name if label == "@" else f"{label}.{zone.name}"
        spec = {"name": name, "type": rtype, "values": values or ["192.0.2.1"]}
        return driver.declare(f"{label}-{rtype}", spec=spec | fields)

    return declare
