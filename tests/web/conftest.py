import pytest

from testbed.command import Workspace, document, eventually
from tests.production.zone import Zone, hosts, record

MARKUP = "<img/src=x/onerror=document.title='run'>&amp;\"{{7*7}}"


@pytest.fixture(scope="module")
def installation(etcd, tmp_path_factory):
    """A daemon with 1,200 Synced records, and one that has drifted and whose name is markup."""
    workspace, zone = Workspace(tmp_path_factory.mktemp("installation")), Zone(etcd)
    spec = {"name": "note.example.test", "type": "TXT", "values": [MARKUP]}
    odd = document("DnsRecord", MARKUP, spec, lifecycle={"mode": "observe"})
    workspace.write(zone.backend(), hosts(1199)[0], record("web", "10.0.0.1"), odd)
    with workspace.daemon() as daemon:
        eventually(lambda: daemon.metric("resources", status="Synced") == 1200, timeout=90)
        daemon.zone, daemon.markup = zone, MARKUP
        yield daemon
