"""`wait --revision` and its route, against a Git server on loopback."""

import socket

import pytest

from testbed.command import document, eventually
from testbed.git import git
from testbed.server import HOST

PROTECTED = {"lifecycle": {"protect": True}}


class Pipeline:
    def __init__(self, workspace, clone, server, zone):
        self.workspace, self.clone, self.server, self.zone = workspace, clone, server, zone
        source = ("--git", server.url, "--git-interval", "1h", "--unit", "teams/*")
        self.daemon = workspace.daemon(*source, "--prune-grace", "1h")
        clone.write(zone.backend())

    def commit(self, **teams):
        """Push without telling the daemon. Each team gives its documents."""
        for team, documents in teams.items():
            self.clone.write(*documents or ["# none"], file=f"teams/{team}/dns.yaml")
        return self.server.push(self.clone.directory)

    def push(self, **teams):
        commit = self.commit(**teams)
        self.daemon.post("/api/v1/sync")
        return commit

    def state(self, commit, *selectors):
        """What the route says once there is no use in waiting."""

        def final():
            query = "&".join(f"selector={each}" for each in selectors)
            answer = self.daemon.get(f"/api/v1/revisions/{commit}?{query}").json()
            return answer.get("state") in ("live", "failed", "rejected") and answer

        answer = eventually(final, f"a verdict on {commit}", timeout=60)
        return " ".join((answer["state"], *answer["problems"]))

    def wait(self, commit, *more, expect):
        return self.workspace.run("wait", "--revision", commit, *more, expect=expect).stdout


@pytest.fixture
def pipeline(workspace, clone, server, zone):
    return Pipeline(workspace, clone, server, zone)


def test_an_old_hold_turns_no_later_commit_red_even_across_a_restart(pipeline, zone):
    web = zone.record("web")
    first = pipeline.commit(a=[web, zone.record("old")], db=[zone.record("db", **PROTECTED)])
    with pipeline.daemon as daemon:
        assert pipeline.wait(first, expect=0) == f"Revision {first[:10]} (test: edit) is live.\n"
        assert set(zone.hosts()) == {"web", "old", "db"}

        held = pipeline.push(db=[])
        assert "DnsRecord/db is Held (Protected)" in pipeline.wait(held[:7], expect=1)

        watched = zone.record("watched", lifecycle={"mode": "observe"})
        later = pipeline.push(a=[zone.record("web", "10.0.0.2"), watched])
        assert pipeline.state(later) == "live", "nor does a delete in its grace, or observed drift"
        assert zone.hosts()["web"] == ["10.0.0.2"] and "old" in zone.hosts()
        assert pipeline.state(later, "DnsRecord/db").startswith("failed DnsRecord/db is Held")
        assert pipeline.state(held).startswith("failed")
        assert pipeline.state(first) == "live"
        pipeline.wait(later, "DnsRecord/wbe", expect=2)

        daemon.stop()
        assert "no daemon is running" in pipeline.wait(later, "--timeout", "0.1s", expect=1)
        unseen = pipeline.commit(a=[zone.record("web", "10.0.0.3")])
        assert "has not seen this commit" in pipeline.wait(unseen, "--timeout", "0.1s", expect=1)
        daemon.start()
        assert pipeline.state(unseen) == "live"
        assert zone.hosts()["web"] == ["10.0.0.3"]

        pipeline.workspace.run("approve", "DnsRecord/db", "--yes", expect=0)
        eventually(lambda: pipeline.state(held) == "live", "the daemon to hear of the approval")
        assert "db" not in zone.hosts()


@pytest.mark.slow
def test_a_skipped_commit_counts_as_the_later_one_until_it_is_pushed_away(
    pipeline, zone, postgres_url
):
    pipeline.workspace.database = postgres_url
    first = pipeline.commit(a=[zone.record("web")])
    with pipeline.daemon:
        assert pipeline.state(first) == "live"
        skipped = pipeline.commit(a=[zone.record("web", "10.0.0.2")])
        last = pipeline.push(b=[zone.record("api")])
        assert pipeline.state(skipped) == pipeline.state(last) == "live"
        assert f"was overtaken by {last[:10]}, which is live" in pipeline.wait(skipped, expect=0)
        assert zone.hosts()["web"] == ["10.0.0.2"]

        git(pipeline.clone.directory, "reset", "--hard", first)
        pipeline.server.stop()
        git(pipeline.clone.directory, "push", "--force", pipeline.server.bare, "HEAD:main")
        assert "a later commit" in pipeline.wait(first, "--timeout", "1s", expect=1)
        pipeline.server.start()
        pipeline.wait(first, expect=0)
        assert zone.hosts()["web"] == ["10.0.0.1"]
        assert pipeline.state(pipeline.push(c=[zone.record("other")])) == "live"
        assert "which lacks it" in pipeline.state(skipped)
        assert pipeline.state(first) == "live"


def test_what_uses_a_changed_output_is_not_live_while_it_has_the_old_value(pipeline, zone):
    alias = zone.record("alias")
    alias["spec"]["values"] = {"fromOutput": {"resource": "DnsRecord/web", "field": "values"}}
    first = pipeline.commit(a=[zone.record("web"), alias])
    with pipeline.daemon as daemon:
        assert pipeline.state(first) == "live"
        pipeline.workspace.run("pause", "DnsRecord/web", "--for", "1h", expect=0)
        moved = pipeline.push(a=[zone.record("web", "10.0.0.2"), alias])
        route = f"/api/v1/revisions/{moved}?selector=DnsRecord/alias"
        eventually(lambda: "outputs that it uses" in daemon.get(route).text, timeout=60)
        assert daemon.report()["DnsRecord/alias"]["status"] == "Synced"

        pipeline.workspace.run("pause", "DnsRecord/alias", "--for", "1h", expect=0)
        pipeline.workspace.run("resume", "DnsRecord/web", expect=0)
        daemon.wait_for("Drifted", "DnsRecord/alias")
        assert "alias is Drifted (Paused)" in pipeline.wait(moved, "--timeout", "0.1s", expect=1)
        pipeline.workspace.run("resume", expect=0)
        assert pipeline.state(moved) == "live"
        assert zone.hosts()["alias"] == ["10.0.0.2"]


def test_a_commit_that_its_leader_did_not_finish_is_judged_by_the_next(pipeline, zone):
    """The first leader is killed while a backend that never answers keeps it from a verdict."""
    first = pipeline.commit(db=[zone.record("db", backend="internal", **PROTECTED)])
    with pipeline.daemon as daemon, socket.create_server((HOST, 0)) as silent:
        assert pipeline.state(first) == "live"
        endpoint = f"http://{HOST}:{silent.getsockname()[1]}"
        pipeline.clone.write(zone.backend(), zone.backend("mute", endpoints=[endpoint]))
        held = pipeline.push(db=[])
        daemon.wait_for("Held", "DnsRecord/db")
        assert "not every backend" in daemon.get(f"/api/v1/revisions/{held}").text
        daemon.kill()
        silent.close()
        daemon.start()
        assert pipeline.state(held).startswith("failed DnsRecord/db is Held")


def test_a_set_that_cannot_be_read_holds_up_only_the_commits_that_edit_it(pipeline, zone, tmp_path):
    def previews(address):
        source = {"gitRefs": {"url": str(tmp_path / "missing.git"), "match": "refs/heads/*"}}
        spec = {"forEach": source, "resources": [zone.record("${each.name}", address)]}
        return [document("ResourceSet", "previews", spec)]

    pipeline.commit(previews=previews("10.0.0.1"))
    with pipeline.daemon as daemon:
        daemon.wait_for("Unknown", "ResourceSet/previews")
        assert pipeline.state(pipeline.push(a=[zone.record("web")])) == "live"
        route = f"/api/v1/revisions/{pipeline.push(previews=previews('10.0.0.2'))}"
        eventually(lambda: "previews is Unknown" in daemon.get(route).text, timeout=60)


def test_an_item_that_is_edited_and_fails_as_before_fails_its_commit(pipeline, zone):
    def tenant(ttl):
        pipeline.clone.write(f"ip: nowhere\nttl: {ttl}", file="../tenants/alpha.yaml")

    member = zone.record("${each.name}", "${each.content.ip}")
    spec = {"forEach": {"files": "../../../tenants/*.yaml"}, "resources": [member]}
    tenant(60)
    pipeline.commit(tenants=[document("ResourceSet", "tenants", spec)])
    with pipeline.daemon as daemon:
        daemon.wait_for("Failed", "ResourceSet/tenants")
        assert pipeline.state(pipeline.push(a=[zone.record("web")])) == "live"
        tenant(300)
        assert pipeline.state(pipeline.push()).startswith("failed ResourceSet/tenants")


def test_a_broken_unit_rejects_only_the_commits_that_touch_it(pipeline, zone):
    pipeline.commit(a=[zone.record("web")], b=[zone.record("api")])
    with pipeline.daemon as daemon:
        daemon.wait_for("Synced")
        assert "rejected manifests/teams/a/dns.yaml" in pipeline.state(pipeline.push(a=["kind: ["]))
        others = pipeline.push(b=[zone.record("api", "10.0.0.2")])
        assert pipeline.state(others) == "live"
        assert "unit that is broken" in pipeline.state(others, "DnsRecord/web")
        assert "its unit is broken" in daemon.report()["DnsRecord/web"]["notes"][0]
        assert daemon.get("/").text.count("Unit broken") == 1
        assert pipeline.state(pipeline.push(a=["kind: [ "])).startswith("rejected")


def test_a_backend_that_is_down_holds_up_only_its_own_commits(pipeline, zone, server):
    down = zone.backend("down", endpoints=["http://127.0.0.1:1"], zones=["down.test"])
    pipeline.clone.write(zone.backend(), down)
    far = zone.record("far", backend="down")
    far["spec"]["name"] = "far.down.test"
    first = pipeline.commit(far=[far])
    with pipeline.daemon as daemon:
        daemon.wait_for("Unknown")
        assert "DnsRecord/far is Unknown" in pipeline.wait(first, "--timeout", "2s", expect=1)
        assert pipeline.state(pipeline.push(a=[zone.record("web", backend="internal")])) == "live"
        assert daemon.get(f"/api/v1/revisions/{first}").json()["state"] == "deploying"
        assert "<title>down unreachable" in daemon.get("/").text

        server.stop()
        daemon.post("/api/v1/sync")
        eventually(lambda: "fetch failed" in daemon.get("/history?topic=outages").text)
        page = daemon.get("/").text
        assert "cannot be fetched" in page and "are invalid" not in page


def test_a_first_commit_that_is_invalid_is_rejected(pipeline):
    pipeline.clone.write("kind: [")
    commit = pipeline.commit()
    with pipeline.daemon as daemon:
        assert "main.yaml:" in pipeline.wait(commit, expect=1)
        assert [e["event"] for e in daemon.get("/api/v1/history").json()["events"]] == ["rejected"]


def test_a_name_is_no_commit_and_a_missing_database_is_no_success(workspace):
    assert "git rev-parse" in workspace.run("wait", "--revision", "main", expect=2).stderr
    answer = workspace.run("wait", "--revision", "a" * 40, "--timeout", "0.1s", "-o", "json")
    assert (answer.code, answer.json["state"]) == (1, "unseen")
    assert "there is no database" in answer.json["problems"][0]
