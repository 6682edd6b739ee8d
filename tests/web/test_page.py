"""The status page in a real browser, and the routes beside it."""

import pytest
from playwright.sync_api import expect

from testbed.chromium import chromium
from testbed.command import eventually
from tests.production.zone import Zone, record

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    with browser.new_context(http_credentials={"username": "me", "password": "sesame"}) as context:
        yield context.new_page()


def rows(page):
    return page.locator("#resources tbody tr")


def test_trouble_comes_first_and_the_rest_is_paged_and_filtered(page, installation):
    page.goto(installation.url)
    expect(page.locator("#backends")).to_contain_text("internal Up")
    expect(rows(page)).to_have_count(100)
    expect(rows(page).first).to_contain_text("Drifted")

    page.get_by_role("link", name="Synced 1,200").click()
    page.get_by_role("link", name="Next").click()
    expect(rows(page).first).to_contain_text("DnsRecord/host-00100")

    page.get_by_role("searchbox").fill("HOST-0119 example")
    page.keyboard.press("Enter")
    expect(rows(page)).to_have_count(9)
    expect(page.get_by_role("link", name="Synced 9")).to_have_attribute("aria-current", "true")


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
    expect(page.locator(".difference", has_text="values")).to_contain_text("<img/src=x")
    expect(page.locator(".advice")).to_contain_text("lifecycle.mode: enforce")
    expect(page.get_by_role("searchbox")).to_have_value(markup)
    assert page.locator("main img").count() == 0
    assert all(url.startswith(installation.url) for url in requested)
    assert complaints == []
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy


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
        expect(page.locator(".advice")).to_have_text("reconciler approve DnsRecord/web")
        expect(page.locator(".history")).to_contain_text("created")

        workspace.write("kind: [")
        expect(page.locator("#notices")).to_contain_text("main.yaml:")
        expect(page.get_by_role("searchbox")).to_have_value("half a thou")
        expect(page.get_by_role("alert")).to_be_hidden()
        assert daemon.metric("manifests_valid") == 0
        assert daemon.get("/readyz").is_success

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
