import pytest

from testbed.cloudflare import CloudflareStandIn


@pytest.fixture
def cloudflare():
    with CloudflareStandIn() as stand_in:
        yield stand_in


@pytest.fixture
def zone(cloudflare):
    return cloudflare.add_zone("example.com")
