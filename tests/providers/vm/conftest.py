from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal

from reconciler.conformance.driver import Driver
from testbed.libvirtd import Libvirtd
from testbed.vcsim import Vcsim


@pytest.fixture
def vcsim():
    with Vcsim() as server:
        yield server


@pytest.fixture(scope="session")
def libvirtd():
    with Libvirtd() as server:
        server.add_pool("default")
        yield server


@pytest.fixture
def drive():
    """Opens a provider on a harness, to be called as the engine calls it."""
    with start_blocking_portal() as portal, ExitStack() as stack:

        def open_driver(harness):
            driver = Driver(harness, portal)
            stack.callback(driver.close)
            return driver

        yield open_driver
