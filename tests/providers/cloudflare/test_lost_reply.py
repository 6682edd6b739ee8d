"""A create whose reply is lost ends as one managed record, through the real command and daemon."""

import threading
from contextlib import ExitStack

import pytest

from testbed.cloudflare import CloudflareStandIn
from testbed.cloudflare.manifests import backend, record
from testbed.command import Workspace
from testbed.waiting import eventually

NAME = "_verify.example.com"
ADDRESS = "DnsRecord/_verify"
PROOF = record("_verify", "TXT", "proof", ttl=1, proxied=False)
FAST = ("--interval", "300ms", "--prune-grace", "1ms")


@pytest.fixture(autouse=True)
def declared(cloudflare, zone, workspace):
    workspace.write(backend(cloudflare), PROOF)


@pytest.fixture
def undeclare(cloudflare, workspace):
    return lambda: workspace.write(backend(cloudflare))


class Crash:
    """A command that was killed while Cloudflare had its create, which lands on `land`."""

    def __init__(self, cloudflare, directory, *command):
        self.cloudflare, self.zone = cloudflare, cloudflare.add_zone("example.com")
        self.workspace = Workspace(directory)
        self.workspace.write(backend(cloudflare), PROOF)
        arrived, killed = threading.Event(), threading.Event()

        def hang(perform):
            self.land = perform
            arrived.set()
            killed.wait(60)

        cloudflare.intercept(lambda request: request.writes, hang, times=1)
        with self.workspace.popen(*command, "-f", "manifests") as process:
            arrived.wait(60)
            process.kill()
        killed.set()

    def undeclare(self):
        self.workspace.write(backend(self.cloudflare))


@pytest.fixture(scope="module", autouse=True)
def crashes(tmp_path_factory):
    """Staged first, so that the dead processes' leases lapse while the other tests run."""
    with ExitStack() as stack:

        def crash(*command):
            stand_in = stack.enter_context(CloudflareStandIn())
            return Crash(stand_in, tmp_path_factory.mktemp("crash"), *command)

        yield {
            "apply": crash("apply"),
            "apply, undeclared": crash("apply"),
            "run": crash("run", "--listen", "127.0.0.1:0"),
        }


def lose_reply_and_list_late(cloudflare, zone):
    return cloudflare.lose_reply(lambda: zone.unlisted.update(r["id"] for r in zone.records()))


def assert_one_record_that_goes_with_its_manifest(zone, workspace, undeclare):
    [made] = zone.records()
    assert (made["name"], made["content"], made["ttl"]) == (NAME, '"proof"', 1)
    undeclare()
    assert workspace.apply("--yes", expect=0).actions == {ADDRESS: "delete"}
    assert zone.records() == []


def test_apply_finds_the_record_whose_reply_was_lost(cloudflare, zone, workspace, undeclare):
    struck = cloudflare.lose_reply()
    assert workspace.apply(expect=0).statuses == {ADDRESS: "Synced"}
    assert struck.is_set()
    assert len(cloudflare.writes) == 1
    assert_one_record_that_goes_with_its_manifest(zone, workspace, undeclare)


def test_apply_outwaits_a_record_that_exists_but_is_listed_late(
    cloudflare, zone, workspace, undeclare
):
    lose_reply_and_list_late(cloudflare, zone)
    with workspace.popen("apply", "-f", "manifests", "-o", "json") as apply:
        eventually(lambda: len(cloudflare.writes) >= 3, "two retries that meet the hidden record")
        cloudflare.heal()
        result = workspace.finish(apply)
    assert (result.code, result.statuses) == (0, {ADDRESS: "Synced"})
    assert_one_record_that_goes_with_its_manifest(zone, workspace, undeclare)


def test_a_create_that_lands_after_its_retry_leaves_one_record(
    cloudflare, zone, workspace, undeclare
):
    cloudflare.quirks.accepts_duplicates = True
    _, land = cloudflare.delay_write()
    workspace.apply(expect=0)
    land()
    assert len(zone.records()) == 2
    assert workspace.apply(expect=0).statuses == {ADDRESS: "Synced"}
    assert zone.contents(NAME, "TXT") == ["proof"]


def test_a_create_that_lands_after_its_record_was_deleted_is_cleaned_up(
    cloudflare, zone, workspace, undeclare
):
    _, land = cloudflare.delay_write()
    workspace.apply(expect=0)
    assert_one_record_that_goes_with_its_manifest(zone, workspace, undeclare)
    land()
    assert zone.contents(NAME, "TXT") == ["proof"]
    workspace.apply("--yes", expect=0)
    assert zone.records() == []


def test_a_job_that_throws_its_database_away_still_cleans_up(cloudflare, zone, workspace, tmp_path):
    workspace.owner = "pr-17"
    cloudflare.lose_reply()
    workspace.apply(expect=0)
    assert len(zone.records()) == 1
    workspace.database = f"sqlite:///{tmp_path}/next-job.db"
    workspace.run("destroy", "-f", "manifests", "--yes", expect=0)
    assert zone.records() == []


def test_the_daemon_finds_the_record_whose_reply_was_lost(cloudflare, zone, workspace, undeclare):
    struck = cloudflare.lose_reply()
    with workspace.daemon(*FAST) as daemon:
        daemon.wait_for("Synced", ADDRESS)
        assert struck.is_set()
        assert zone.contents(NAME, "TXT") == ["proof"]
        undeclare()
        eventually(lambda: not zone.records(), "the record to go")


def test_the_daemon_never_fails_a_record_that_is_listed_late(cloudflare, zone, workspace):
    lose_reply_and_list_late(cloudflare, zone)
    statuses = set()
    with workspace.daemon(*FAST) as daemon:

        def retried():
            statuses.update(daemon.report().statuses.values())
            return len(cloudflare.writes) >= 3

        eventually(retried)
        cloudflare.heal()
        daemon.wait_for("Synced", ADDRESS)
    assert statuses.isdisjoint({"Failed", "Conflict"})
    assert zone.contents(NAME, "TXT") == ["proof"]


def test_the_daemon_deletes_a_record_that_appears_after_its_manifest_went(
    cloudflare, zone, workspace, undeclare
):
    struck = lose_reply_and_list_late(cloudflare, zone)
    with workspace.daemon(*FAST) as daemon:
        assert struck.wait(60)
        undeclare()
        daemon.wait_for("Deleting", ADDRESS)
        assert zone.contents(NAME, "TXT") == ["proof"]
        cloudflare.heal()
        eventually(lambda: not zone.records(), "the late record to go")


def test_apply_killed_between_request_and_reply_leaves_one_managed_record(crashes):
    crash = crashes["apply"]
    crash.land()
    assert crash.workspace.apply(expect=0).statuses == {ADDRESS: "Synced"}
    assert_one_record_that_goes_with_its_manifest(crash.zone, crash.workspace, crash.undeclare)


def test_a_killed_applys_record_is_deleted_though_its_manifest_went_before_it_appeared(crashes):
    crash = crashes["apply, undeclared"]
    crash.undeclare()
    assert crash.workspace.apply("--yes", expect=0)[ADDRESS]["reason"] == "CreateInDoubt"
    crash.land()
    assert_one_record_that_goes_with_its_manifest(crash.zone, crash.workspace, crash.undeclare)


def test_a_killed_daemons_successor_deletes_a_record_that_it_never_saw_declared(crashes):
    crash = crashes["run"]
    crash.undeclare()
    crash.land()
    assert crash.zone.contents(NAME, "TXT") == ["proof"]
    with crash.workspace.daemon(*FAST):
        eventually(lambda: not crash.zone.records(), "the record to go", timeout=60)
