"""Servers that all suites share. A test that stops, wipes or freezes one starts its own."""

import os

import pytest

from testbed.command import Workspace
from testbed.coredns import CoreDns
from testbed.etcd import Etcd
from testbed.postgres import Postgres
from testbed.tools import Unavailable

LEFT_OUT = "left out: "
# The cluster starts late, since it uses CPU for as long as it runs. Short files fill the end.
LAST = ("providers/kubernetes", "engine", "store", "planning", "manifests", "model", "reporting")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def etcd():
    with Etcd() as server:
        yield server


@pytest.fixture(scope="session")
def coredns(etcd):
    with CoreDns(etcd) as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    url = postgres.new_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path}/state.db"


@pytest.fixture
def workspace(tmp_path):
    """On the default database. For both kinds, set `workspace.database = database_url`."""
    return Workspace(tmp_path / "workspace")


def pytest_collection_modifyitems(items):
    def turn(item):
        return next((n for n, suite in enumerate(LAST) if f"tests/{suite}/" in item.nodeid), -1)

    items.sort(key=turn)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A program that cannot be installed leaves its tests out, except in CI, where they fail."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(Unavailable) and os.environ.get("CI") != "true":
        report.outcome = "skipped"
        report.longrepr = (str(item.path), 0, f"{LEFT_OUT}{call.excinfo.value}")
    return report


def pytest_terminal_summary(terminalreporter):
    suites = {}
    for report in terminalreporter.stats.get("skipped", ()):
        if (reason := report.longrepr[2]).startswith(LEFT_OUT):
            suites.setdefault(reason.removeprefix(LEFT_OUT), set()).add(report.location[0])
    if suites:
        terminalreporter.section("suites left out", yellow=True)
    for advice, files in suites.items():
        terminalreporter.line(f"{', '.join(sorted(files))}\n    {advice}")
