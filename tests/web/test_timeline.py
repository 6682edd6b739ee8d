"""Somebody opens the page cold, after a night in which much has happened."""

import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from reconciler.model.clock import timestamp
from reconciler.model.history import Event
from reconciler.store import schema
from reconciler.store.database import Database
from reconciler.store.state import StateStore
from testbed.command import Workspace, eventually
from testbed.etcd import Etcd
from tests.production.zone import Zone, hosts, record

LOGIN = {"Authorization": "Bearer sesame"}
LAST_WEEK = time.time() - 7 * 86400


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """A record was edited by hand, a zone was wiped, Ada approved a delete, and etcd was down."""
    directory = tmp_path_factory.mktemp("night")
    workspace = Workspace(directory, f"sqlite:///{directory}/state.db", "team")
    with closing(Database(workspace.database)) as database:
        schema.migrate(database)
        with StateStore(database, "team").editing() as (_, edits):
            for n in range(60):
                edits.events.append(Event(LAST_WEEK + 100 * n, "DnsRecord/web", "old", "updated"))

    def happens(event, count=1):
        def found():
            events = daemon.get("/api/v1/history?limit=1000", LOGIN).json().get("events", ())
            return sum(each["event"] == event for each in events) >= count

        eventually(found, event, timeout=90)

    with Etcd() as etcd:
        zone, (records, addresses) = Zone(etcd), hosts(300)
        edge, other = Zone(etcd), record("www", "10.9.0.1", zone="edge.test", backend="edge")
        records = records.replace('"kind"', '"backend": "internal", "kind"')
        workspace.write(zone.backend(), edge.backend(name="edge", zone="edge.test"), records, other)
        db = record("db", "10.9.9.9", zone="edge.test", backend="edge", lifecycle={"protect": True})
        workspace.write(db, file="db.yaml")
        tokens = ("--operator-token", "sesame", "--http-token", "only-reads")
        with workspace.daemon(*tokens, "--prune-grace", "0", "--interval", "1s") as daemon:
            eventually(lambda: daemon.metric("resources", status="Synced") == 302, timeout=90)
            key = next(key for key in etcd.items(f"{edge.prefix}/test/edge/www/"))
            etcd.put(key, etcd.items(key)[key].replace("10.9.0.1", "10.6.6.6"))
            happens("updated", 61)
            zone.wipe()
            zone.wait_for(*addresses)
            happens("created", 602)
            (workspace.manifests / "db.yaml").unlink()
            happens("held")
            daemon.post("/api/v1/approve", json={"selectors": ["*/db"]}, auth=("ada", "sesame"))
            happens("deleted")
            etcd.stop()
            happens("unknown", 2)
            etcd.start()
            happens("reachable", 2)
            yield daemon


def lines(page):
    return page.locator("#timeline > ol > li")


def choose(page, name):
    """The page follows a filter's link in place, so this waits until the new lines are shown."""
    link = page.get_by_role("link", name=name, exact=True)
    link.click()
    expect(link).to_have_attribute("aria-current", "true")


def test_what_drifted_what_was_deleted_and_who_approved_it(page, night):
    page.goto(night.url)
    page.get_by_role("link", name="Timeline").click()
    choose(page, "Last 12 h")
    expect(lines(page).filter(has_text="300 drifted, 300 created")).to_have_count(1)
    expect(lines(page).filter(has_text="Backend/internal")).to_contain_text(
        ["reachable", "unreachable"]
    )
    assert lines(page).count() < 20

    choose(page, "Drift")
    expect(lines(page)).to_contain_text(["300 drifted", "DnsRecord/www"])
    lines(page).last.get_by_text("Difference").click()
    expect(lines(page).last.locator("del")).to_contain_text(["live", "10.6.6.6"])
    expect(lines(page).last.locator("time")).to_contain_text(":")

    choose(page, "Deleted")
    expect(lines(page)).to_contain_text(["deleted DnsRecord/db", "by ada"])
    page.reload()
    expect(lines(page)).to_have_count(2)
    expect(page.get_by_role("link", name="Last 12 h")).to_have_attribute("aria-current", "true")

    lines(page).first.get_by_role("link", name="DnsRecord/db").click()
    expect(page.locator("#detail")).to_contain_text("No resource has this address now")
    expect(page.locator("#detail")).to_contain_text("by ada")


def test_an_incident_opens_by_keyboard_on_a_phone(page, night):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{night.url}/history")
    toggle = page.get_by_role("link", name="300 drifted, 300 created")
    toggle.focus()
    page.keyboard.press("Enter")
    inner = page.locator(".incident li:has(time)")
    expect(inner).to_have_count(50)
    expect(toggle).to_be_focused()
    newest = inner.first.inner_text()
    page.get_by_role("link", name="Its older events").click()
    expect(inner.first).not_to_have_text(newest, use_inner_text=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_search_pages_and_a_period_of_ones_own(page, night):
    page.goto(f"{night.url}/?q=record/db")
    page.get_by_role("link", name="look for it in the timeline").click()
    expect(lines(page).first).to_contain_text("deleted")
    page.get_by_role("searchbox").fill("dnsrecord/WEB")
    expect(lines(page)).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(lines(page)).to_have_count(10)

    page.get_by_label("Until").fill(timestamp(LAST_WEEK + 250))
    page.keyboard.press("Enter")
    expect(lines(page)).to_have_count(3)


def test_only_the_start_of_a_revision_finds_its_events(night):
    def deletes(word):
        path = f"/api/v1/history?q=deleted+record/db+{word}"
        return night.get(path, LOGIN).json()["events"]

    (event,) = deletes("")
    assert deletes(event["revision"][:7]) == [event]
    assert deletes(event["revision"][1:8]) == []


def test_a_panel_says_that_its_history_goes_on(page, night):
    page.goto(f"{night.url}/?address=DnsRecord/web")
    expect(page.locator("#detail")).to_contain_text("Only the newest are shown")
    page.get_by_role("link", name="All of its history").click()
    expect(lines(page)).to_have_count(50)


def test_the_api_pages_through_what_the_command_prints(night):
    events, path = [], "/api/v1/history?limit=400"
    while path:
        answer = night.get(path, LOGIN).json()
        events, path = events + answer["events"], answer["next"]
    printed = night.workspace.run("history", "--limit", 9999, "-o", "json", expect=0).json
    assert len(events) > 900 and events[::-1] == printed["events"][: len(events)]

    deleted = night.get("/api/v1/history?selector=*/d[b]&since=1h", LOGIN).json()["events"]
    assert [each["event"] for each in deleted] == ["deleted", "approved", "held", "created"]
    assert deleted[1]["actor"].startswith("ada")
    assert night.get("/api/v1/history").status_code == night.get("/history").status_code == 401


def test_the_command_takes_a_period_and_folds_an_incident(night):
    def history(*arguments):
        return night.workspace.run("history", *arguments, expect=0).stdout.splitlines()

    assert len(history("--since", "8d", "--until", timestamp(LAST_WEEK + 250))) == 3
    (wipe,) = (line for line in history("--since", "12h", "--fold") if "300 drifted" in line)
    number = wipe.partition("--incident ")[2].split()[0]
    assert len(history("--incident", number, "--limit", 1000)) == 600
    assert "    before (-) and after (+):" in history("DnsRecord/www", "--diff")
    assert "nor a time" in night.workspace.run("history", "--since", "noon", expect=2).stderr


@pytest.mark.parametrize(
    "query",
    ["since=noon", "until=9999-99-01", "before=-1", f"before={'9' * 30}", "q=%00", "topic=x"],
)
def test_a_faulty_filter_is_named(night, query):
    for path in ("/history", "/api/v1/history"):
        answer = night.get(f"{path}?{query}", LOGIN)
        assert answer.status_code == 400 and query.partition("=")[0] in answer.text


def test_the_characters_of_sql_patterns_stay_text(night):
    assert night.get("/api/v1/history?q=%25", LOGIN).json()["events"] == []
    assert night.get("/api/v1/history?q=d_", LOGIN).json()["events"] == []
