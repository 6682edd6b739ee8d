"""What the real command and daemon make of a Cloudflare that cannot be seen, or has changed."""

from testbed.cloudflare import Reply
from testbed.cloudflare.manifests import backend, record
from testbed.waiting import eventually

FAST = ("--interval", "200ms", "--prune-grace", "1ms")
FAULTS = {
    "Unreachable": None,
    "Unauthorized": Reply.refusing(1000, "Invalid API Token", 401),
    "Forbidden": Reply.refusing(10000, "Authentication error", 403),
    "RateLimited": Reply(429, b"", {"Retry-After": "0"}),
    "ServerError": Reply(500, b"oops"),
    "BadResponse": Reply(200, b"<html>Please sign in</html>"),
}


def test_no_fault_makes_the_daemon_write_or_forget(cloudflare, zone, workspace):
    workspace.write(backend(cloudflare), record("web"), record("old"))
    with workspace.daemon(*FAST) as daemon:
        daemon.wait_for("Synced")
        before, writes, current = zone.records(), len(cloudflare.writes), []
        for reason, reply in FAULTS.items():
            current.append(reply)
            cloudflare.intercept(lambda _: True, lambda _: current[-1])
            eventually(lambda r=reason: daemon.report()["DnsRecord/web"]["reason"] == r, reason)
            workspace.write(backend(cloudflare), record("web"), record("new"))
        daemon.wait_for("Unknown", "DnsRecord/web", "DnsRecord/old", "DnsRecord/new")
        assert len(cloudflare.writes) == writes

        cloudflare.heal()
        eventually(lambda: zone.records("new.example.com") and len(zone.records()) == 2)
        assert zone.records()[1] == before[1]


def test_apply_deletes_and_creates_nothing_when_page_two_fails(cloudflare, zone, workspace):
    cloudflare.quirks.page_cap = 5
    hosts = [record(f"host{number}") for number in range(8)]
    workspace.write(backend(cloudflare), *hosts)
    workspace.apply(expect=0)
    before = zone.records()
    workspace.write(backend(cloudflare), *hosts[1:], record("new"))
    cloudflare.intercept(lambda request: request.page == 2, lambda _: FAULTS["ServerError"])
    result = workspace.apply("--yes", expect=4)
    assert list(result.statuses.values()) == ["Unknown"] * 9
    assert zone.records() == before


def test_a_zone_that_was_deleted_and_added_again_is_held_until_accepted(
    cloudflare, zone, workspace
):
    workspace.write(backend(cloudflare), record("web"))
    with workspace.daemon(*FAST) as daemon:
        daemon.wait_for("Synced")
        cloudflare.delete_zone(zone)
        daemon.wait_for("Unknown")
        again = cloudflare.add_zone("example.com")
        assert daemon.wait_for("Held")["DnsRecord/web"]["reason"] == "BackendChanged"
        assert again.records() == []
        workspace.run("backend", "accept", "edge", expect=0)
        eventually(lambda: again.contents("web.example.com", "A") == ["192.0.2.1"])


def test_a_zone_that_was_added_again_is_refilled_if_the_backend_follows(
    cloudflare, zone, workspace
):
    workspace.write(backend(cloudflare, onNewIdentity="follow"), record("web"))
    workspace.apply(expect=0)
    cloudflare.delete_zone(zone)
    again = cloudflare.add_zone("example.com")
    workspace.apply(expect=0)
    assert again.contents("web.example.com", "A") == ["192.0.2.1"]


def test_a_forbidden_zone_stops_only_its_own_records(cloudflare, zone, workspace):
    cloudflare.add_zone("example.org").forbidden = True
    workspace.write(backend(cloudflare), record("web"), record("shop", name="shop.example.org"))
    result = workspace.apply(expect=4)
    assert result.statuses == {"DnsRecord/web": "Synced", "DnsRecord/shop": "Unknown"}
    assert "Zone Read and DNS Edit" in result["DnsRecord/shop"]["message"]
    assert zone.contents("web.example.com", "A") == ["192.0.2.1"]


def test_a_rotated_token_file_is_picked_up_with_no_restart(cloudflare, zone, workspace):
    token_file = workspace.directory / "token"
    token_file.write_text(f"{cloudflare.token}\n")
    workspace.write(backend(cloudflare, apiToken={"fromFile": "../token"}), record("web"))
    with workspace.daemon(*FAST) as daemon:
        daemon.wait_for("Synced")
        cloudflare.rotate_token()
        daemon.wait_for("Unknown")
        zone.delete(zone.records()[0]["id"])
        token_file.write_text(f"{cloudflare.token}\n")
        daemon.wait_for("Synced")
    assert zone.contents("web.example.com", "A") == ["192.0.2.1"]


def test_a_token_that_the_server_quotes_is_shown_and_stored_nowhere(cloudflare, zone, workspace):
    token = workspace.env["TOKEN"] = cloudflare.token
    workspace.write(backend(cloudflare, apiToken={"fromEnv": "TOKEN"}), record("web"))
    quote = f"Bearer {token} may not do that"
    cloudflare.intercept(lambda request: request.writes, lambda _: Reply.refusing(9999, quote, 400))
    result = workspace.apply(expect=1)
    assert "may not do that" in result["DnsRecord/web"]["message"]
    cloudflare.intercept(lambda _: True, lambda _: Reply.refusing(9109, quote, 403))
    with workspace.daemon(*FAST) as daemon:
        assert "may not do that" in daemon.wait_for("Unknown").text
        shown = [
            daemon.log(),
            *(daemon.get(p).text for p in ("/", "/metrics", "/api/v1/resources")),
        ]
    shown += [result.stdout, result.stderr]
    stored = [path for path in workspace.directory.rglob("*") if path.is_file()]
    assert any(path.name == "state.db" for path in stored)
    shown += [path.read_text("latin-1") for path in stored]
    assert not [text for text in shown if token in text]
