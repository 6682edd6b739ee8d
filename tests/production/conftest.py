from contextlib import ExitStack

import pytest

from reconciler.conformance import HttpProxy, Proxy
from testbed.command import Workspace
from testbed.server import HOST
from tests.production.zone import Zone


@pytest.fixture
def zone(etcd):
    return Zone(etcd)


@pytest.fixture
def etcd_link(etcd):
    with HttpProxy(etcd.url) as proxy:
        yield proxy


@pytest.fixture
def database_link(postgres, postgres_url):
    """A proxy in front of Postgres, with the URL that leads through it."""
    with Proxy(HOST, postgres.port) as proxy:
        proxy.url = postgres_url.replace(f":{postgres.port}/", f":{proxy.port}/")
        yield proxy


@pytest.fixture
def replica(tmp_path, postgres_url):
    """Starts a daemon on the test's Postgres, with a copy of the manifests of its own."""

    def start(*documents, database=postgres_url, wait=True, **env):
        workspace = Workspace(tmp_path / f"replica-{next(numbers)}", database, env=env)
        workspace.write(*documents)
        daemon = stack.push(workspace.daemon("--prune-grace", "0"))
        daemon.start(wait=wait)
        return daemon

    numbers = iter(range(100))
    with ExitStack() as stack:
        yield start
