"""Comments, tags and switches are kept when they are declared, and left alone when not."""

import pytest

from reconciler.providers import Equal, Update
from reconciler.providers.dns.cloudflare import Cloudflare
from reconciler.providers.dns.spec import DnsRecord, Zones
from testbed.cloudflare.manifests import backend, record

MARK = "reconciler/1:conformance:c"


@pytest.fixture
def zone(cloudflare):
    return cloudflare.add_zone("example.com", "pro")


def attributes(zone):
    return [(each["comment"], each["tags"], each["settings"]) for each in zone.records()]


def test_declared_settings_are_created_repaired_and_cleared(zone, driver, declare):
    web = declare("web", "CNAME", "example.net", comment="door", tags=["Team:Web"], flatten=True)
    driver.converge(web)
    declared = [(f"door {MARK}", ["team:Web"], {"flatten_cname": True})]
    assert attributes(zone) == declared

    zone.patch(zone.records()[0]["id"], {"comment": f"x {MARK}", "tags": [], "settings": {}})
    drift = driver.assess(web.put(driver.live(web)))
    assert {each.path for each in drift.diff} == {"comment", "tags", "flatten"}
    assert driver.assess(web.put(driver.live(web), ("/comment", "/tags", "/flatten"))) == Equal()
    driver.converge(web)
    assert attributes(zone) == declared

    driver.converge(declare("web", "CNAME", "example.net", comment="", tags=[], flatten=False))
    assert attributes(zone) == [(MARK, [], {"flatten_cname": False})]


def test_undeclared_settings_are_no_drift_and_outlive_other_changes(zone, driver, declare):
    zone.add("web", "CNAME", "example.net", ttl=300, comment="door", tags=["a:b"])
    zone.records()[0]["settings"] = {"ipv4_only": True}
    web = declare("web", "CNAME", "example.net")
    assert driver.assess(web.put(driver.live(web))) == Equal()
    assert web.target.fields.keys() == {"name", "type", "values", "ttl", "proxied", "shared"}
    driver.converge(declare("web", "CNAME", "example.org", flatten=True))
    switches = {"flatten_cname": True, "ipv4_only": True}
    assert attributes(zone) == [(f"door {MARK}", ["a:b"], switches)]


def test_a_value_that_is_deleted_comes_back_with_its_undeclared_settings(zone, driver, declare):
    web = declare("web", "A", "192.0.2.1", "192.0.2.2", proxied=True, tags=["declared"])
    driver.converge(web)
    first, second = (each["id"] for each in zone.records())
    zone.patch(first, {"comment": f"door {MARK}", "settings": {"ipv4_only": True}})
    for comment in (f"soon removed {MARK}", MARK):
        zone.patch(second, {"comment": comment})
        driver.converge(web)
    before = sorted(attributes(zone), key=str)
    for count in (1, 2):
        for each in zone.records()[:count]:
            zone.delete(each["id"])
        driver.converge(web)
        assert sorted(attributes(zone), key=str) == before
    assert "door" in str(web.memo) and "declared" not in str(web.memo)


def test_each_value_of_a_set_gets_the_comment(zone, driver, declare):
    web = declare("web", "A", "192.0.2.1", "192.0.2.2", comment="pool")
    driver.converge(web)
    zone.patch(zone.records()[1]["id"], {"comment": MARK})
    assert isinstance(driver.assess(web.put(driver.live(web))), Update)
    driver.converge(web)
    assert [each["comment"] for each in zone.records()] == [f"pool {MARK}"] * 2


def test_discover_a_wipe_and_apply_lose_nothing(cloudflare, zone, workspace):
    def contents():
        fields = ("name", "type", "content", "ttl", "proxied", "tags", "settings")
        return [
            (*map(each.get, fields), (each["comment"] or "").split("reconciler/")[0].strip())
            for each in zone.records()
        ]

    zone.add("cdn", "CNAME", "example.net", tags=["a:b"], settings={"flatten_cname": True})
    zone.add("old", "A", "192.0.2.1", proxied=True, settings={"ipv4_only": True})
    zone.add("full", "A", "192.0.2.1", comment="x" * 495)
    zone.add("@", "TXT", '"token=1"', comment="for the mail service")
    zone.add("@", "TXT", '"a=1" "b=2"', comment="for the printer")
    zone.add("sub", "NS", "ns.example.net")
    zone.add(
        "sub", "DS", data={"key_tag": 1, "algorithm": 13, "digest_type": 2, "digest": "ab" * 32}
    )
    before = contents()
    workspace.write(backend(cloudflare))
    workspace.write(workspace.run("discover", "-f", "manifests", "edge").stdout, file="found.yaml")
    workspace.apply(expect=0)
    for each in zone.records():
        zone.delete(each["id"])
    workspace.apply(expect=0)
    assert contents() == before


def test_validate_names_what_cloudflare_would_not_serve_as_declared(cloudflare, zone, workspace):
    workspace.write(
        backend(cloudflare),
        record("web", proxied=True),
        record("web6", "AAAA", "2001:db8::1", name="web.example.com"),
        record("empty", "TXT", ""),
        *(record(c, "TXT", c * 3000, name="long.example.com", shared=True) for c in "abc"),
    )
    result = workspace.run("validate", "-f", "manifests", expect=0)
    lines = (result.stdout + result.stderr).splitlines()
    for cause in ("proxies this one too", "an empty TXT", "8,192 characters"):
        assert any("main.yaml:" in line and cause in line for line in lines), lines


def test_the_largest_set_without_a_warning_is_accepted(zone, driver, declare):
    def warnings(length):
        spec = DnsRecord(name="example.com", type="TXT", values=["a" * 4049, "b" * length])
        return list(Cloudflare.cautions(Cloudflare.declare(Zones(zones=["example.com"]), spec)))

    assert warnings(4050) and not warnings(4049)
    assert driver.write(declare("over", "TXT", "a" * 4049, "b" * 4050).put()).reason == "Rejected"
    driver.converge(declare("long", "TXT", "a" * 4049, "b" * 4049))
