"""A guard counts even if its manifest is removed before any pass has stored it."""

import shutil

import pytest

from reconciler.manifests.git.skipped import MOST_COMMITS
from testbed.command import document, eventually
from testbed.git import git
from testbed.server import HOST, free_port

KEEP, PROTECT = {"onRemove": "keep"}, {"protect": True}


@pytest.fixture
def commit(clone, zone):
    """Commits, without pushing, each record with a lifecycle. None removes the record."""
    clone.write(zone.backend(), zone.record("stays"))
    git(clone.directory, "init", "--initial-branch=main")

    def commit(**records):
        for name, lifecycle in records.items():
            path = clone.write(zone.record(name, lifecycle=lifecycle or {}), file=f"{name}.yaml")
            if lifecycle is None:
                path.unlink()
        git(clone.directory, "add", "--all")
        git(clone.directory, "commit", "--allow-empty", "--message=edit")

    return commit


@pytest.fixture
def daemon(workspace, server, tmp_path):
    source = ("--git", server.url, "--git-cache", tmp_path / "copy", "--git-interval", "200ms")
    return workspace.daemon(*source, "--prune-grace", "0")


@pytest.fixture
def stopped_without_cache(commit, daemon, server, clone, tmp_path):
    """The daemon has applied `kept` and `plain` with no guard, is down, and has lost its cache."""
    commit(kept={}, plain={})
    server.push(clone.directory)
    with daemon:
        daemon.wait_for("Synced")
        daemon.stop()
        shutil.rmtree(tmp_path / "copy")
        yield


def settles(daemon, zone, *, held=(), kept=()):
    """Wait until all else is deleted, and no longer managed."""
    statuses = {"DnsRecord/stays": "Synced", **{f"DnsRecord/{name}": "Held" for name in held}}

    def check():
        found = daemon.report().statuses
        assert {a: each for a, each in found.items() if a.startswith("DnsRecord/")} == statuses
        return True

    eventually(check, "the statuses", timeout=30)
    assert zone.hosts().keys() == {"stays", *held, *kept}


def test_a_guard_that_is_pushed_along_with_the_removal_counts(commit, daemon, server, clone, zone):
    def declare_set(lifecycle):
        spec = {"resources": [zone.record("member")]}
        return clone.write(document("ResourceSet", "set", spec, lifecycle=lifecycle), file="s.yaml")

    declare_set({})
    commit(kept={}, held={}, watched={}, plain={}, lifted={}, renamed={})
    server.push(clone.directory)
    with daemon:
        daemon.wait_for("Synced")
        the_set = declare_set(KEEP)
        new = zone.record("new", host="renamed", aliases=["renamed"], lifecycle=KEEP)
        clone.write(new, file="renamed.yaml")
        commit(kept=KEEP, held=PROTECT, watched={"mode": "observe"}, lifted=KEEP)
        broken = clone.write("kind: [", file="broken.yaml")
        commit(kept=None)
        broken.unlink()
        commit(lifted={})
        the_set.unlink()
        commit(held=None, watched=None, plain=None, lifted=None, renamed=None)
        server.push(clone.directory)
        settles(daemon, zone, held=["held"], kept=["kept", "watched", "member", "renamed"])

        daemon.workspace.run("approve", "DnsRecord/held", "--yes", expect=0)
        settles(daemon, zone, kept=["kept", "watched", "member", "renamed"])


def test_a_merged_branch_brings_its_own_guards_and_no_old_ones(commit, daemon, server, clone, zone):
    commit(kept={}, plain=KEEP)
    commit(plain=None)
    commit(plain=KEEP)
    git(clone.directory, "branch", "stale")
    commit(plain={})
    git(clone.directory, "branch", "retire")
    commit()
    server.push(clone.directory)
    with daemon:
        daemon.wait_for("Synced")
        git(clone.directory, "switch", "retire")
        commit(kept=KEEP)
        commit(kept=None, plain=None)
        git(clone.directory, "switch", "stale")
        commit()
        git(clone.directory, "switch", "main")
        for branch in ("retire", "stale"):
            git(clone.directory, "merge", "--no-ff", "--no-edit", branch)
        server.push(clone.directory)
        settles(daemon, zone, kept=["kept"])


@pytest.mark.parametrize("ours, theirs", [(KEEP, None), (None, KEEP)])
def test_a_guard_on_either_side_of_a_merge_that_removes_counts(
    commit, daemon, server, clone, zone, ours, theirs
):
    commit(kept={})
    server.push(clone.directory)
    with daemon:
        daemon.wait_for("Synced")
        git(clone.directory, "switch", "--create", "side")
        commit(kept=theirs)
        git(clone.directory, "switch", "main")
        commit(kept=ours)
        git(clone.directory, "merge", "--strategy=ours", "--no-commit", "side")
        commit(kept=None)
        server.push(clone.directory)
        settles(daemon, zone, kept=["kept"])


@pytest.mark.usefixtures("stopped_without_cache")
def test_a_guard_counts_after_a_force_push_and_a_lost_cache_and_in_a_broken_commit(
    commit, daemon, server, clone, zone
):
    git(clone.directory, "commit", "--amend", "--allow-empty", "--message=reworded")
    broken = clone.write("kind: [", file="broken.yaml")
    commit(kept=KEEP)
    broken.unlink()
    commit(kept=None, plain=None)
    server.push(clone.directory)
    daemon.start()
    settles(daemon, zone, kept=["kept"])


@pytest.mark.parametrize("between", [0, MOST_COMMITS])
@pytest.mark.usefixtures("stopped_without_cache")
def test_a_daemon_that_was_down_and_lost_its_cache_reads_what_it_missed(
    commit, daemon, server, clone, zone, between
):
    commit(kept=PROTECT)
    commit(kept=None, plain=None)
    for _ in range(between):
        git(clone.directory, "commit", "--allow-empty", "--message=more")
    server.push(clone.directory)
    daemon.start()
    settles(daemon, zone, held=["kept", "plain"] if between else ["kept"])


@pytest.mark.usefixtures("stopped_without_cache")
def test_while_the_commits_cannot_be_read_nothing_is_deleted(commit, daemon, server, clone, zone):
    commit(kept=KEEP)
    commit(kept=None, plain=None)
    newest = server.push(clone.directory)
    # A new cache gets the newest commit alone, from a daemon that cannot lead.
    database = daemon.workspace.database
    daemon.workspace.database = f"postgresql://{HOST}:{free_port()}/nobody"
    daemon.start()
    eventually(lambda: daemon.metric("revision_info", revision=newest))
    daemon.stop()
    server.stop()
    daemon.workspace.database = database

    for _ in range(2):
        daemon.start()
        report = daemon.wait_for("Held", "DnsRecord/kept", "DnsRecord/plain")
        assert "cannot be read" in report["DnsRecord/plain"]["message"]
        daemon.stop()
    daemon.start()
    server.start()
    settles(daemon, zone, kept=["kept"])
