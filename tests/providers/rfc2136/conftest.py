from contextlib import ExitStack, closing

import pytest
from anyio.from_thread import start_blocking_portal

from reconciler.conformance import Proxy
from reconciler.conformance.driver import Driver
from testbed.bind import Bind
from testbed.knot import Knot
from testbed.server import HOST
from tests.providers.rfc2136.harness import ZoneHarness


@pytest.fixture(params=[Bind, Knot])
def server(request):
    with request.param() as server:
        yield server


@pytest.fixture
def bind():
    with Bind() as server:
        yield server


@pytest.fixture
def connect():
    """Gives the provider on a server, by way of `driver.harness.proxy`."""
    with ExitStack() as stack:

        def connect(server, **config):
            harness = ZoneHarness(server, stack.enter_context(Proxy(HOST, server.port)))
            harness.config |= config
            portal = stack.enter_context(start_blocking_portal())
            driver = stack.enter_context(closing(Driver(harness, portal)))
            driver.scope = server.zones[0]
            return driver

        yield connect
