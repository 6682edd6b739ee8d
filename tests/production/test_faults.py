"""Faults of the daemon's own surroundings. Each is told plainly, and loses nothing."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from reconciler.conformance import Hang, Refuse
from testbed.command import eventually
from testbed.postgres import Postgres
from testbed.server import HOST
from testbed.tools import Unavailable
from tests.production.zone import hosts, is_write, record

WEB = record("web", "10.0.0.1")


def assert_waits_for_its_database(daemon, cause):
    eventually(lambda: cause in daemon.log(), f"{cause!r} in the log", timeout=60)
    assert daemon.get("/healthz").is_success
    assert daemon.get("/readyz").status_code == 503
    assert daemon.metric("store_up") == 0
    assert "until the database is back" in daemon.get("/").text


def wait_for_requests(link, count):
    """Which shows that the daemon has had the time to write."""
    enough = link.count + count
    eventually(lambda: link.count >= enough, "further requests")


def test_with_the_database_down_nothing_is_written_until_it_is_back(
    workspace, zone, etcd_link, database_link
):
    workspace.database = database_link.url.replace("postgres@", "postgres:hunter2@")
    workspace.write(zone.backend(etcd_link.url), WEB)
    outage = database_link.inject(Refuse())

    with workspace.daemon("--interval", "200ms") as daemon:
        assert_waits_for_its_database(daemon, "Connection refused")
        assert daemon.get("/api/v1/resources").status_code == 503
        assert etcd_link.count == 0
        outage.remove()
        daemon.wait_for("Synced")

        with database_link.inject(Refuse()):
            zone.wipe()
            eventually(lambda: daemon.metric("store_up") == 0)
            wait_for_requests(etcd_link, 10)
            assert zone.addresses() == []

        zone.wait_for("10.0.0.1")
        eventually(lambda: daemon.get("/readyz").is_success)
        assert "hunter2" not in daemon.log()
        assert daemon.stop() == 0


def test_a_guard_that_came_and_went_with_the_database_down_counts(workspace, zone, database_link):
    def declare(*documents):
        loads = daemon.log().count("manifests loaded")
        workspace.write(zone.backend(), *documents)
        eventually(lambda: daemon.log().count("manifests loaded") > loads)

    workspace.database = database_link.url
    workspace.write(zone.backend(), WEB)
    with workspace.daemon("--prune-grace", "0") as daemon:
        daemon.wait_for("Synced")
        with database_link.inject(Refuse()):
            declare({**WEB, "lifecycle": {"protect": True}})
            declare()
            eventually(lambda: daemon.metric("leader") == 0, timeout=60)

        daemon.wait_for("Held")
        assert zone.addresses() == ["10.0.0.1"]


def test_postgres_crashes_in_the_middle_of_many_writes(workspace, zone, etcd_link):
    records, addresses = hosts(1000)
    workspace.write(zone.backend(etcd_link.url), records)
    with Postgres() as postgres:
        workspace.database = postgres.url()
        stall = etcd_link.inject(Hang(landed=True), when=is_write, nth=3)
        with workspace.daemon() as daemon:
            assert stall.struck.wait(60)
            postgres.kill()
            stall.remove()
            assert_waits_for_its_database(daemon, "is unusable")

            postgres.start()

            daemon.wait_for("Synced", timeout=90)
            assert zone.addresses() == sorted(addresses)
            assert daemon.stop() == 0
        assert postgres.execute("SELECT count(*) FROM objects") == [(1000,)]


@pytest.fixture
def small_disk(workspace):
    """Gives the daemon 8 MB for its database, in a mount namespace that ends with it."""
    directory = workspace.directory / ".reconciler"
    directory.mkdir()
    script = 'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"'
    confined = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, directory]
    if subprocess.run(["env", *confined, "true"], capture_output=True).returncode:
        raise Unavailable("filling a disk needs Linux, and root or unprivileged user namespaces")
    workspace.program = [*confined, *workspace.program]
    return lambda daemon: Path(f"/proc/{daemon.process.pid}/root{directory}")


def test_a_disk_with_no_room_for_the_intents_stops_their_writes(workspace, zone, small_disk):
    records, addresses = hosts(1000)
    workspace.write(zone.backend(), WEB)
    with workspace.daemon() as daemon:
        daemon.wait_for("Synced")
        ballast, disk = small_disk(daemon) / "ballast", os.statvfs(small_disk(daemon))
        # What is left is enough for renewing the lease.
        ballast.write_bytes(bytes(disk.f_bavail * disk.f_frsize - 100_000))

        workspace.write(zone.backend(), WEB, records)

        assert_waits_for_its_database(daemon, "disk is full")
        assert zone.addresses() == ["10.0.0.1"]
        ballast.unlink()
        zone.wait_for("10.0.0.1", *addresses)
        assert len(daemon.wait_for("Synced").statuses) == 1001


def test_sigterm_lets_the_batch_in_flight_finish_and_records_it(workspace, zone, etcd_link):
    records, addresses = hosts(500)
    workspace.write(zone.backend(etcd_link.url), records)
    daemon = workspace.daemon()

    def stop_while_it_waits(request):
        if is_write(request):
            daemon.process.terminate()
            eventually(lambda: "stopping" in daemon.log())
        return False

    with etcd_link.inject(Hang(), when=stop_while_it_waits):
        daemon.start(wait=False)
        assert daemon.process.wait(90) == 0
    daemon.close()

    created = workspace.run("history", "-o", "json", "--limit", 1000).json["events"]
    assert 0 < len(zone.addresses()) < len(addresses)
    assert [event["event"] for event in created] == ["created"] * len(zone.addresses())
    workspace.apply(expect=0)
    assert zone.addresses() == sorted(addresses)


def test_sigterm_does_not_wait_for_ever_for_a_reply(workspace, zone, etcd_link):
    backend = zone.backend(etcd_link.url, timeout="10m")
    workspace.write(backend, WEB)
    stall = etcd_link.inject(Hang(landed=True), when=is_write)
    with stall, workspace.daemon() as daemon:
        assert stall.struck.wait(60)
        assert daemon.stop() == 0

    workspace.write(backend)
    workspace.apply("--yes", expect=0)
    assert zone.addresses() == []


def test_a_port_in_use_ends_the_daemon_before_it_touches_anything(workspace, zone):
    workspace.write(zone.backend(), WEB)
    with socket.create_server((HOST, 0)) as taken:
        address = f"{HOST}:{taken.getsockname()[1]}"
        result = workspace.run("run", "-f", "manifests", "--listen", address, expect=1)

    assert f"cannot listen on {address}: Address already in use" in result.stderr
    assert zone.addresses() == []
    assert not (workspace.directory / ".reconciler").exists()


def test_a_log_that_cannot_be_written_does_not_end_the_daemon(workspace, zone):
    workspace.write(zone.backend(), WEB)
    with workspace.popen("run", "-f", "manifests", "--listen", f"{HOST}:0") as process:
        try:
            process.stderr.close()
            zone.wait_for("10.0.0.1")
        finally:
            process.kill()
