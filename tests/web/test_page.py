"""The status page in a real browser, and the routes beside it."""

import re
import socket
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from testbed.command import eventually
from testbed.etcd import Etcd
from testbed.server import HOST
from tests.production.zone import Zone, hosts, record


def rows(page):
    return page.locator("#resources tbody tr")


def test_trouble_comes_first_and_the_rest_is_paged_and_filtered(page, installation):
    page.goto(installation.url)
    expect(page.locator("#backends")).to_contain_text("internal Up")
    expect(rows(page)).to_have_count(100)
    expect(rows(page).first).to_contain_text("Drifted")

    page.get_by_role("link", name="Synced 1,200").click()
    page.get_by_role("link", name="Next").click()
    expect(rows(page).first).to_contain_text("DnsRecord/host-00099")

    page.get_by_role("searchbox").fill("HOST-0119 example")
    page.keyboard.press("Enter")
    expect(rows(page)).to_have_count(8)
    expect(page.get_by_role("link", name="Synced 8")).to_have_attribute("aria-current", "true")


def test_markup_stays_text_and_nothing_is_loaded_from_elsewhere(page, installation):
    markup, requested, complaints = installation.markup, [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    policy = page.goto(installation.url).headers["content-security-policy"]
    page.get_by_role("searchbox").fill(markup)
    page.keyboard.press("Enter")
    expect(rows(page)).to_have_count(1)
    rows(page).get_by_role("link").click()

    expect(page.locator("#detail h2")).to_contain_text(f"DnsRecord/{markup}")
    expect(page.locator(".difference")).to_contain_text(["<img/src=x"] * 2)  # Now, and in history.
    assert "a   b" in page.locator(".difference").first.inner_text()
    expect(page.locator(".advice")).to_contain_text("lifecycle.mode: enforce")
    expect(page.get_by_role("searchbox")).to_have_value(markup)
    assert page.locator("main img").count() == 0
    assert all(url.startswith(installation.url) for url in requested)
    assert complaints == []
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy


def test_opening_a_row_far_down_keeps_scroll_and_focus(page, installation):
    page.goto(installation.url)
    link = rows(page).nth(60).get_by_role("link")
    link.focus()
    top = link.bounding_box()["y"]
    assert page.evaluate("scrollY") > 1000

    page.keyboard.press("Enter")
    expect(page.locator("#detail h2")).to_contain_text(link.inner_text())
    expect(page.locator("#detail")).to_be_in_viewport()
    with page.expect_response(lambda response: "address=" in response.url):
        pass
    expect(page.locator("#detail")).to_be_focused()
    assert link.bounding_box()["y"] == pytest.approx(top, abs=2)

    page.keyboard.press("Escape")
    expect(page.locator("#detail")).to_have_count(0)
    expect(link).to_be_focused()
    assert link.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_the_box_and_the_list_agree_after_escape_and_back(page, installation):
    page.goto(installation.url)
    box = page.get_by_role("searchbox")
    page.locator("#backends").get_by_role("link", name="internal").click()
    chip = page.get_by_role("link", name="Backend: internal")
    expect(chip).to_be_visible()

    box.fill("books")
    box.press("Enter")
    expect(rows(page)).to_have_count(1)
    box.press("Escape")
    expect(rows(page)).to_have_count(100)
    expect(box).to_have_value("")
    page.go_back()
    expect(rows(page)).to_have_count(1)
    expect(box).to_have_value("books")

    chip.click()
    expect(chip).to_have_count(0)
    expect(box).to_have_value("books")


@pytest.mark.parametrize(
    ("search", "found"),
    [
        ("web.example.test.", 1),
        ("bücher", 1),
        ("BU\N{COMBINING DIAERESIS}CH", 1),
        ("host-0001*", 10),
        ("DnsRecord/host-0000?", 10),
        ("ost-0001*", 0),
    ],
)
def test_names_are_found_as_people_type_them(installation, search, found):
    assert installation.get(f"/?q={quote(search)}").text.count('class="address"') == found


def test_a_phone_shows_whole_names(page, installation):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(installation.url)
    link = rows(page).nth(5).get_by_role("link")
    assert link.bounding_box()["height"] < 25, "on one line"
    expect(rows(page).nth(5).locator(".backend")).to_be_visible()
    link.click()
    expect(page.locator("#detail h2")).to_be_in_viewport()
    cut = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
    assert page.locator("html, td.name, .id, #detail").evaluate_all(cut) == 0


@pytest.mark.slow
def test_old_data_is_never_shown_as_current(page, workspace):
    with Etcd() as etcd:
        workspace.write(Zone(etcd).backend(), hosts(40)[0])
        with workspace.daemon("--http-token", "sesame", "--interval", "1s") as daemon:
            page.goto(daemon.url)
            expect(page.locator("#backends")).to_contain_text("internal Up")
            page.locator("#backends").get_by_role("link").select_text()
            etcd.stop()
            expect(page.locator("#backends")).to_contain_text("internal Unreachable")
            expect(page).to_have_title(re.compile("^internal unreachable"))
            assert page.evaluate("getSelection().toString()") == "internal"

            rows(page).last.scroll_into_view_if_needed()
            daemon.stop()
            warning = page.get_by_role("alert")
            expect(warning).to_have_text(re.compile(r"does not answer\. This page is \d+ s old"))
            expect(warning).to_be_in_viewport()
            expect(page).to_have_title(re.compile(r"\d+ s old"))

            daemon.args = ("--http-token", "another")
            daemon.start()
            expect(warning.get_by_role("link", name="Log in again")).to_be_in_viewport()
            expect(warning).not_to_contain_text("does not answer")


def test_it_follows_the_colour_scheme(page, installation):
    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").partition(",")[0])

    page.goto(installation.url)
    assert brightness("dark") < 50 and brightness("light") > 200


def test_behind_a_login_it_refreshes_itself_and_keeps_what_was_typed(page, workspace, etcd):
    zone = Zone(etcd)
    workspace.write(zone.backend(), record("web", "10.0.0.1", lifecycle={"protect": True}))
    with workspace.daemon("--http-token", "sesame", "--prune-grace", "0") as daemon:
        zone.wait_for("10.0.0.1")
        page.goto(f"{daemon.url}/?address=DnsRecord/web")
        page.get_by_role("searchbox").fill("half a thou")

        workspace.write(zone.backend())
        expect(page.locator(".advice")).to_contain_text("reconciler approve DnsRecord/web --owner")
        expect(page.locator(".history")).to_contain_text("created")

        workspace.write("kind: [")
        expect(page.locator("#notices")).to_contain_text("main.yaml:")
        expect(page.get_by_role("searchbox")).to_have_value("half a thou")
        expect(page.get_by_role("alert")).to_be_hidden()
        assert daemon.metric("manifests_valid") == 0
        assert daemon.get("/readyz").is_success
        expect(page.get_by_role("button")).to_have_count(0)

    expect(page.get_by_role("alert")).to_contain_text("The daemon does not answer")


@pytest.mark.parametrize(
    "query",
    ["page=-1", "page=²", f"page={'9' * 5000}", "page=999", "status=odd", "address=%00[", "q=%ff"],
    ids=lambda query: query[:12],
)
def test_an_odd_query_still_gives_the_page(installation, query):
    assert installation.get(f"/?{query}").status_code == 200


def test_a_foreign_host_name_gets_neither_the_page_nor_the_api(installation):
    for path in ("/", "/api/v1/resources"):
        assert installation.get(path, {"Host": "example.test"}).status_code == 403


def test_the_api_says_what_status_says(installation):
    assert (
        installation.report().json["resources"] == installation.workspace.status().json["resources"]
    )


def test_a_sync_is_accepted_but_not_from_another_site(installation):
    assert installation.post("/api/v1/sync").status_code == 202
    assert installation.post("/api/v1/sync", headers={"Origin": "null"}).status_code == 403
    assert installation.post("/api/v1/pause", json={"for": "1h"}).status_code == 403


def test_a_database_that_has_not_answered_yet_is_no_fault(workspace):
    workspace.write("kind: [")
    with socket.create_server((HOST, 0)) as slow:
        workspace.database = f"postgresql://me@{HOST}:{slow.getsockname()[1]}/x?connect_timeout=60"
        with workspace.daemon() as daemon:
            first = daemon.get("/").text
            # Under load the first attempt may have timed out by now, and the log then says so.
            if "is unusable" not in daemon.log():
                assert "Starting." in first and "until the database is back" not in first
            slow.close()
            eventually(lambda: "until the database is back" in daemon.get("/").text, timeout=60)


def test_after_a_restart_on_invalid_manifests_the_figures_are_called_stale(workspace, etcd):
    workspace.write(Zone(etcd).backend(), record("web", "10.0.0.1"))
    workspace.apply(expect=0)
    workspace.write("kind: [")
    with workspace.daemon() as daemon:
        eventually(lambda: "Not being read" in daemon.get("/").text, timeout=60)
        document = daemon.report().json
        assert document == workspace.status().json
        assert (document["stale"], document["manifests"]["valid"]) == (True, False)
        assert "main.yaml:" in document["manifests"]["problems"][0]
        text = workspace.run("explain", "DnsRecord/web", expect=0).stdout
        assert "stale" in text and "is up" not in text


def test_a_repair_shows_in_the_metrics(installation):
    zone, backend = installation.zone, {"backend": "internal"}
    drift = installation.metric("drift_total", kind="DnsRecord", **backend)

    zone.etcd.delete(f"{zone.prefix}/test/example/web/", prefix=True)

    eventually(lambda: installation.metric("repair_seconds_count", **backend) == 1)
    assert installation.metric("drift_total", kind="DnsRecord", **backend) == drift + 1
    assert installation.metric("actions_total", action="create", result="done", **backend) == 1201
    assert installation.metric("backend_requests_total", result="ok", **backend) > 0
    assert installation.metric("pass_duration_seconds_count", **backend) > 0
    assert installation.metric("backend_last_observed_timestamp_seconds", **backend) > 0
    for name in ("backend_up", "manifests_valid", "store_up", "leader", "build_info"):
        assert installation.metric(name) == 1, name
    assert "host-0" not in installation.get("/metrics").text
