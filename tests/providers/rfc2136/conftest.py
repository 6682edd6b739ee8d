from contextlib import ExitStack

import pytest

from reconciler.conformance import Proxy
from reconciler.conformance.driver import driving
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
            driver = stack.enter_context(driving(harness))
            driver.scope = server.zones[0]
            return driver

        yield connect
