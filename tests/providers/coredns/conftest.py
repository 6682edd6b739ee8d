from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal

from testbed.coredns import CoreDns
from testbed.etcd import Etcd
from tests.providers.coredns.installation import ZONE, Installation


@pytest.fixture(scope="module")
def servers():
    with Etcd() as etcd, CoreDns(etcd) as coredns:
        yield etcd, coredns


@pytest.fixture
def etcd(servers):
    """Empty, since the answers for a zone's apex depend on all that is in it."""
    servers[0].delete("/", prefix=True)
    return servers[0]


@pytest.fixture
def coredns(servers, etcd):
    return servers[1]


@pytest.fixture
def install(etcd):
    with start_blocking_portal() as portal, ExitStack() as stack:

        def install(owner="blue", context=None, **config):
            config = {"endpoints": [etcd.url], "zones": [ZONE], **config}
            installation = Installation(portal, owner, config, **context or {})
            stack.callback(portal.call, installation.provider.aclose)
            return installation

        yield install


@pytest.fixture
def blue(install):
    return install("blue")


@pytest.fixture
def green(install):
    return install("green")
