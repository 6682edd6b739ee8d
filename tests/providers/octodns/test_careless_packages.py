"""What the packages do that the bridge must absorb, on one that deletes first."""

import pytest
from requests.exceptions import InvalidSchema

from reconciler.conformance import Hang, Reply, Reset
from reconciler.providers import Absent, BackendError, Done, InDoubt, Present, Refused, Unknown
from reconciler.providers.dns.octodns import packages
from reconciler.providers.dns.octodns.pace import Pace
from testbed.digitalocean import LEAST_TTL, REFUSED_ADDRESS, TOKEN
from testbed.digitalocean_package import OnLoopback
from tests.providers.octodns.harness import ZONE, creates

NOT_FOUND = Reply(404, '{"id": "not_found"}')


@pytest.fixture
def harness(on_ocean):
    return on_ocean


def edit(driver, resource, **fields):
    spec = driver.harness.spec(resource.name, "192.0.2.1") | fields
    resource.target = driver.target(resource.name, spec)


def marks(ocean):
    return [each for each in ocean.zones[ZONE].values() if each["name"].endswith("._reconciler")]


def test_the_package_can_reach_nothing_but_the_stand_in(ocean):
    client = OnLoopback("test", TOKEN, ocean.url)._client
    assert client.domain(ZONE) == {"domain": {"name": ZONE}}
    assert list(client._sess.adapters) == [f"{ocean.url}/"]
    with pytest.raises(InvalidSchema):
        client._sess.get_adapter(type(client).BASE)


def test_a_missing_zone_is_unknown_and_never_created(driver, ocean):
    web, live = driver.create()
    driver.edit(web, 1)
    # It goes between the read and the write, which is where the package would create it.
    with driver.harness.proxy.record() as requests:
        asks_for_zone = lambda request: request.path == f"/domains/{ZONE}"  # noqa: E731
        with driver.harness.proxy.inject(NOT_FOUND, when=asks_for_zone):
            assert not isinstance(driver.write(web.put(live)), Done)
        del ocean.zones[ZONE]
        assert isinstance(driver.observe(web), Unknown)
        assert isinstance(driver.write(driver.declare("new").put()), Refused)
    assert {request.method for request in requests} == {"GET"}
    assert not ocean.zones


def test_a_write_that_the_host_has_not_published_is_finished_after_a_restart(
    driver, ocean, monkeypatch
):
    served, cut_short = [], []

    def publish(request):
        """Fails the first request that would have changed the answer."""
        if "publish" not in request.path or served == (listed := driver.harness.read(web.name)):
            return False
        cut_short.append(listed)
        if fails := len(cut_short) % 2:
            return fails
        served[:] = listed
        return False

    monkeypatch.setitem(packages._TRAITS, "testbed", packages.Traits(10**6, publishes=True))
    driver.harness.config["class"] = "testbed.digitalocean_package.Publishing"
    driver.restart()
    web = driver.declare()
    with driver.harness.proxy.inject(Reply(500, "{}"), when=publish):
        assert isinstance(driver.write(web.put()), InDoubt)
        driver.restart()
        driver.converge(web)
        assert served == ["192.0.2.1"]

        for mark in marks(ocean):  # As a stranger's set in an exclusive zone.
            ocean.delete(ZONE, mark["name"], "TXT")
        assert isinstance(driver.write(web.delete(driver.live(web))), InDoubt)
        driver.must_write(web.delete(driver.live(web, declared=False)))
    assert (served, marks(ocean)) == ([], [])


def test_a_listing_with_neither_name_servers_nor_marks_is_not_believed(driver, ocean):
    web = driver.declare()
    assert driver.observe(web) == Absent()
    ocean.zones[ZONE].clear()
    assert isinstance(driver.observe(web), Unknown)


def test_a_record_that_slips_between_two_pages_is_not_absent(driver, ocean):
    for n in range(18):
        ocean.add(ZONE, f"filler{n}", "A", "192.0.2.9")
    first_on_second_page = driver.plant()
    driver.live(first_on_second_page)

    def shift(request):
        if request.path.endswith("page=2"):
            ocean.delete(ZONE, "filler0", "A")

    with driver.harness.proxy.inject(Reset(), when=shift):
        assert isinstance(driver.observe(first_on_second_page), Present)
    assert not ocean.find(ZONE, "filler0", "A")


def test_a_mark_comes_before_its_record_outlasts_an_edit_and_goes_after_it(driver, ocean):
    web = driver.declare()
    with driver.harness.proxy.inject(Reset(), when=creates("TXT")):
        assert isinstance(driver.write(web.put()), InDoubt)
    assert driver.stands(web) == []
    driver.converge(web)
    before = marks(ocean)
    driver.edit(web, 1)
    live = driver.converge(web)
    assert marks(ocean) == before != []

    of_the_mark = f"/{before[0]['id']}"
    with driver.harness.proxy.inject(Reset(), when=lambda r: r.path.endswith(of_the_mark)):
        assert isinstance(driver.write(web.delete(live)), InDoubt)
    assert driver.stands(web) == []
    driver.must_write(web.delete(driver.live(web, declared=False)))
    assert marks(ocean) == []


def test_an_update_that_breaks_after_its_delete_is_finished_at_once(driver):
    web, live = driver.create()
    driver.edit(web, 1)
    with driver.harness.proxy.inject(Reset(), when=creates("A"), nth=1):
        assert isinstance(driver.write(web.put(live)), InDoubt)
    assert driver.stands(web) == [1]


def test_values_that_the_host_refuses_leave_the_old_ones_and_are_not_tried_again(driver, ocean):
    (web, live), (other, other_live) = driver.create("web"), driver.create("other")
    edit(driver, web, values=["192.0.2.2", REFUSED_ADDRESS])
    driver.edit(other, 2)
    new = driver.declare("new", spec=driver.harness.refused_spec(driver.name("new")))
    changes = [(web.put(live),), (other.put(other_live),), (new.put(),)]
    assert [type(each) for each in driver.write_all(changes)] == [Refused, Done, Refused]
    assert [driver.stands(each) for each in (web, other, new)] == [[0], [2], []]
    assert len(marks(ocean)) == 2
    with driver.harness.proxy.record() as requests:
        assert isinstance(driver.write(web.put(driver.live(web))), Refused)
    assert {request.method for request in requests} <= {"GET"}


def test_a_name_keeps_its_old_type_if_the_new_one_is_refused(driver, ocean):
    name = driver.name("web")
    old = driver.declare(spec={"name": f"{name}.{ZONE}", "type": "CNAME", "values": ["a.invalid"]})
    new = driver.declare(spec=driver.harness.refused_spec(name))
    assert isinstance(driver.write(old.delete(driver.converge(old)), new.put()), Refused)
    assert ocean.values(ZONE, name, "CNAME") == ["a.invalid"]
    assert driver.live(old).mark == old.mark


def test_a_write_that_the_host_stores_otherwise_is_not_done(driver):
    web, live = driver.create()
    edit(driver, web, ttl=LEAST_TTL - 1)
    outcome = driver.write(web.put(live))
    assert (type(outcome), outcome.reason) == (Refused, "NotStored")
    assert driver.stands(web) == [0]


def test_a_request_that_is_turned_away_for_the_rate_limit_is_sent_again(driver):
    web, live = driver.create()
    driver.edit(web, 1)
    too_many = Reply(429, "{}", headers={"Retry-After": "0"})
    with driver.harness.proxy.inject(too_many, when=creates("A"), nth=1):
        driver.must_write(web.put(live))
    assert driver.stands(web) == [1]


def test_a_host_that_never_answers_and_a_package_that_never_ends_are_unknown(driver):
    web = driver.declare()
    driver.restart(timeout=0.2)
    with driver.harness.proxy.inject(Hang()):
        assert isinstance(driver.observe(web), Unknown)
    driver.harness.config["deadline"] = 1
    driver.restart()
    endless = Reply(200, '{"domain_records": [], "links": {"pages": {"last": "..."}}}')
    with driver.harness.proxy.inject(endless):
        assert driver.observe(web).reason == "Timeout"


def test_a_credential_that_the_host_quotes_is_masked(driver):
    driver.harness.config["options"]["token"] = "mistyped-token"
    driver.restart()
    seen = driver.observe(driver.declare())
    assert (seen.reason, "Bearer (secret)" in seen.message) == ("Unauthorized", True)


def test_an_hour_holds_the_rate_and_one_burst_and_a_long_pause_fails_at_once():
    now, sent = 0.0, 0
    pace = Pace(1800, lambda: now)
    while (now := now + pace.reserve()) <= 3600:
        sent += 1
    assert sent == 1900
    pace.pause("30")
    assert pace.reserve() == 30
    pace.pause("3000")
    with pytest.raises(BackendError, match="rate limit"):
        pace.reserve()
