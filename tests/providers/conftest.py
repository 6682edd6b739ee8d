import pytest

from reconciler.conformance.driver import driving


@pytest.fixture
def driver(harness):
    with driving(harness) as driver:
        yield driver
