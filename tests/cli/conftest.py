import pytest

from testbed.command import Workspace
from tests.cli.zone import Zone


@pytest.fixture
def zone(etcd):
    return Zone(etcd)


@pytest.fixture
def on_each_database(tmp_path, database_url):
    return Workspace(tmp_path / "workspace", database=database_url)
