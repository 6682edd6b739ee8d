"""`run --git`, alone and as replicas."""

import os
import signal
import subprocess
from pathlib import Path

import httpx
import pytest

from testbed.command import eventually
from testbed.git import git
from testbed.tools import Unavailable


@pytest.fixture
def push(clone, server, zone):
    """Each team's record ends in a number. None breaks its file, and 0 removes the record."""
    clone.write(zone.backend())

    def push(**teams):
        for team, n in teams.items():
            text = "kind: [" if n is None else zone.record(team, f"10.0.0.{n}") if n else "# none"
            clone.write(text, file=f"teams/{team}/dns.yaml")
        return server.push(clone.directory)

    return push


@pytest.fixture
def replica(workspace, server, tmp_path):
    """It fetches only when it is asked to."""

    def replica(cache, *more):
        source = ("--git", server.url, "--git-cache", tmp_path / cache, "--git-interval", "1h")
        return workspace.daemon(*source, "--prune-grace", "0", *more)

    return replica


def sync(daemon):
    assert httpx.post(f"{daemon.url}/api/v1/sync", trust_env=False, timeout=30).is_success


def holds(zone, **teams):
    expected = {team: [f"10.0.0.{n}"] for team, n in teams.items()}
    eventually(lambda: zone.hosts() == expected, f"the records {expected}", timeout=60)


def reports(daemon, revision, problem=None):
    def check():
        state = daemon.get("/api/v1/resources").json().get("manifests", {})
        assert (state.get("revision"), state.get("valid")) == (revision, not problem), state
        return not problem or any(problem in each for each in state["problems"])

    eventually(check, "the state of the manifests", timeout=60)


@pytest.mark.slow
def test_the_last_good_commit_is_enforced_through_all_that_fails(
    replica, push, server, zone, workspace
):
    def revisions_of(address):
        events = workspace.run("history", "-o", "json", expect=0).json["events"]
        return {event["revision"] for event in events if event["address"] == address}

    good = push(a=1, b=1)
    with replica("cache") as daemon:
        holds(zone, a=1, b=1)
        reports(daemon, good)
        assert daemon.metric("revision_info", revision=good) == 1

        bad = push(a=None, b=0)
        sync(daemon)
        reports(daemon, good, f"commit {bad} is rejected")

        server.stop()
        daemon.stop()
        zone.delete("a")
        daemon.start()
        holds(zone, a=1, b=1)
        reports(daemon, good, "cannot fetch")

        server.start()
        mended = push(a=2)
        sync(daemon)
        holds(zone, a=2)
        reports(daemon, mended)
        # The delete is recorded only once a later pass has confirmed it.
        eventually(lambda: revisions_of("DnsRecord/b") == {good, mended}, timeout=60)
        log = daemon.log()

    stored = "".join(
        path.read_text("latin-1") for path in workspace.directory.glob(".reconciler/*")
    )
    assert "t0ken" not in log + stored


def test_beside_a_broken_unit_the_others_deploy_and_nothing_is_pruned(replica, push, zone):
    push(a=1, b=1, c=1)
    with replica("cache", "--unit", "teams/*") as daemon:
        holds(zone, a=1, b=1, c=1)
        newest = push(a=None, b=2, c=0)
        sync(daemon)
        reports(daemon, newest, "teams/a/dns.yaml")
        assert (
            daemon.wait_for("Deleting", "DnsRecord/c")["DnsRecord/c"]["reason"]
            == "InvalidManifests"
        )
        zone.delete("a")
        holds(zone, a=1, b=2, c=1)

        push(a=3)
        sync(daemon)
        holds(zone, a=3, b=2)


def test_fail_over_never_goes_back_but_a_force_push_does(
    replica, push, server, zone, workspace, postgres_url
):
    workspace.database = postgres_url
    old = push(a=1)
    with replica("one") as one:
        holds(zone, a=1)
        with replica("two") as two:
            eventually(lambda: two.metric("revision_info", revision=old), timeout=60)
            two.stop()
            push(a=2)
            sync(one)
            holds(zone, a=2)

            server.stop()
            one.stop()
            two.start()
            eventually(lambda: "only observing" in two.log(), timeout=60)
            assert two.metric("revision_info", revision=old) and not two.metric("leader")
            holds(zone, a=2)

            git(server.bare, "update-ref", "refs/heads/main", old)
            server.start()
            sync(two)
            holds(zone, a=1)


def test_a_new_replica_passes_on_a_sync_and_takes_over_the_last_good_commit(
    replica, push, zone, workspace, postgres_url
):
    workspace.database = postgres_url
    good = push(a=1)
    with replica("one") as one:
        holds(zone, a=1)
        bad = push(a=None)
        with replica("empty") as two:
            eventually(lambda: two.metric("revision_info", revision=good), timeout=60)
            sync(two)
            eventually(lambda: f"commit {bad} is rejected" in one.log(), timeout=60)

            one.stop()
            zone.delete("a")
            holds(zone, a=1)


def test_as_a_containers_first_process_it_leaves_no_zombie(workspace, tmp_path):
    """A script stands in for ssh. Like git's own helpers after a failure, its child outlives it."""
    container = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]
    if subprocess.run([*container, "true"]).returncode:
        raise Unavailable("a container's first process needs namespaces")
    tries = tmp_path / "tries"
    workspace.program = (*container, *workspace.program)
    workspace.env["GIT_SSH_COMMAND"] = f"(sleep 0.05 &); echo >> {tries}; false"
    with workspace.daemon("--git", "git@git.invalid:a.git", "--git-interval", "0.1s") as daemon:
        eventually(lambda: tries.exists() and tries.stat().st_size > 6, "failed fetches")
        (first,) = children(daemon.process.pid)
        eventually(lambda: len(children(first)) == 1, "the orphans' end", timeout=10)
        os.kill(first, signal.SIGTERM)
        assert daemon.process.wait(30) == 0


def children(pid):
    states = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [int(child) for text in states for child in text.split()]
