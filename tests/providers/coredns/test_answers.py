"""What CoreDNS answers for what the provider wrote."""

import itertools

import pytest

from reconciler.providers import Equal, Refused, SpecError, Update
from testbed.command import document
from tests.providers.coredns.installation import ROOT, ZONE, put, record


def answer(coredns, label, type="A"):
    """The whole answer section, with any CNAME in it."""
    reply = coredns.query(f"{label}.{ZONE}".strip("."), type)
    return sorted(value.to_text() for rrset in reply.answer for value in rrset)


@pytest.mark.parametrize(
    ("type", "written", "served"),
    [
        ("A", ["10.0.0.2", "10.0.0.1"], ["10.0.0.1", "10.0.0.2"]),
        ("AAAA", ["2001:DB8:0:0::1"], ["2001:db8::1"]),
        ("CNAME", ["Elsewhere.ORG"], ["elsewhere.org."]),
        ("TXT", ['v=1; a="b" \\065 c\\'], ['"v=1; a=\\"b\\" \\\\065 c\\\\"']),
        ("MX", ["20 mx.other.org", f"0 mail.{ZONE}."], [f"0 mail.{ZONE}.", "20 mx.other.org."]),
        ("MX", ["0 ."], ["0 ."]),
        ("SRV", ["0 25 80 a.org", "0 75 0 b.org"], ["0 25 80 a.org.", "0 75 0 b.org."]),
    ],
)
def test_each_type_is_served_as_declared_and_leaves_nothing_behind(
    blue, etcd, coredns, type, written, served
):
    spec = record("Web", type, *written, ttl=60)
    blue.apply(spec)
    assert answer(coredns, "web", type) == served
    assert coredns.query(f"web.{ZONE}", type).answer[0].ttl == 60
    blue.delete(spec)
    assert etcd.items() == {}


def test_long_and_foreign_text_is_served_whole(blue, coredns):
    text = "grüße; " * 100
    blue.apply(record("bücher", "TXT", text))
    ((served,),) = coredns.query(f"xn--bcher-kva.{ZONE}", "TXT").answer
    assert b"".join(served.strings).decode() == text


def test_a_pointer_and_a_cname_are_told_apart_in_a_reverse_zone(install, coredns):
    install(zones=["10.in-addr.arpa"]).apply(
        {"name": "1.0.0.10.in-addr.arpa", "type": "PTR", "values": [f"web.{ZONE}"]},
        {"name": "2.0.0.10.in-addr.arpa", "type": "CNAME", "values": ["two.other.org"]},
    )
    assert coredns.resolve("1.0.0.10.in-addr.arpa", "PTR") == [f"web.{ZONE}."]
    assert coredns.resolve("2.0.0.10.in-addr.arpa", "CNAME") == ["two.other.org."]


def test_types_at_one_name_do_not_spoil_each_other(blue, coredns):
    blue.apply(
        record("mail", "A", "10.0.0.25"),
        record("web", "A", "10.0.0.1"),
        record("web", "AAAA", "2001:db8::1"),
        record("web", "TXT", "hello"),
        record("web", "MX", f"10 mail.{ZONE}"),
    )
    assert answer(coredns, "web") == ["10.0.0.1"]
    assert answer(coredns, "web", "AAAA") == ["2001:db8::1"]
    assert answer(coredns, "web", "TXT") == ['"hello"']
    assert answer(coredns, "web", "MX") == [f"10 mail.{ZONE}."]


FAMILY = [
    [record("web", "A", "10.0.0.1"), record("", "A", "10.0.0.9"), record("", "MX", "5 a.org")],
    [record("1.web", "A", "10.0.0.2"), record("api.web", "A", "10.0.0.3")],
    [record("www.web", "CNAME", f"far.{ZONE}"), record("alias", "CNAME", f"web.{ZONE}")],
    [record("deep.www.web", "A", "10.0.0.4"), record("lists", "MX", "7 b.org")],
]


@pytest.mark.parametrize("order", [*list(itertools.permutations(range(4)))[::5], "at once"])
def test_parents_and_children_answer_with_their_own_values(blue, etcd, coredns, order):
    everything = [spec for group in FAMILY for spec in group]
    far = record("far", "A", "10.0.0.5")
    blue.apply(far)
    for group in [everything] if order == "at once" else (FAMILY[at] for at in order):
        blue.apply(*group)

    assert blue.pending(*everything) == []
    assert answer(coredns, "") == ["10.0.0.9"]
    assert answer(coredns, "", "MX") == ["5 a.org."]
    assert answer(coredns, "web") == ["10.0.0.1"]
    assert answer(coredns, "1.web") == ["10.0.0.2"]
    assert answer(coredns, "api.web") == ["10.0.0.3"]
    assert answer(coredns, "www.web") == ["10.0.0.5", f"far.{ZONE}."]
    assert answer(coredns, "www.web", "CNAME") == [f"far.{ZONE}."]
    assert answer(coredns, "deep.www.web") == ["10.0.0.4"]
    assert answer(coredns, "alias") == ["10.0.0.1", f"web.{ZONE}."]
    blue.delete(far, *everything)
    assert etcd.items() == {}


def test_a_service_with_an_alias_below_it_keeps_its_own_answer(blue, coredns):
    blue.apply(record("svc", "SRV", "10 100 80 a.org"), record("old.svc", "CNAME", "b.org"))
    assert answer(coredns, "svc", "SRV") == ["10 100 80 a.org."]


@pytest.mark.parametrize("children", [1, 60])
def test_the_addresses_of_an_inner_zone_that_is_removed_are_found(install, etcd, coredns, children):
    old, new = (record("inner", "A", value) for value in ("10.0.0.1", "10.0.0.2"))
    below = [record(f"host{n}.inner", "A", "10.0.0.3") for n in range(children)]
    install(zones=[f"inner.{ZONE}", ZONE]).apply(old, *below)
    outer = install()
    for spec in (old, new):
        outer.apply(spec, *below)
        assert answer(coredns, "inner") == spec["values"]
    outer.delete(new, *below)
    assert etcd.items() == {}


@pytest.mark.parametrize(
    ("type", "value", "cause"), [("MX", "5 a.org", "adds a CNAME"), ("SRV", "0 1 2 a.org", "mixes")]
)
def test_a_record_that_would_spoil_the_addresses_of_its_name_is_an_error(
    workspace, etcd, type, value, cause
):
    workspace.write(
        document(
            "Backend", "dns", {"provider": "coredns", "endpoints": [etcd.url], "zones": [ZONE]}
        ),
        document("DnsRecord", "web", record("web", "A", "10.0.0.1")),
        document("DnsRecord", "other", record("web", type, value)),
    )
    result = workspace.run("validate", "-f", "manifests", expect=2)
    assert "main.yaml:" in result.stderr and cause in result.stderr


def test_deleting_a_name_spares_its_neighbours(blue, etcd, coredns):
    web = record("web", "A", "10.0.0.1")
    blue.apply(web, *(record(label, "A", "10.0.0.2") for label in ("web2", "web-2", "api.web")))
    put(etcd, "web/db", host="10.0.0.3")
    others = {key: text for key, text in etcd.items().items() if "10.0.0.1" not in text}
    blue.delete(web)
    assert etcd.items() == others
    assert answer(coredns, "db.web") == ["10.0.0.3"]


def test_an_address_becomes_a_cname_and_back_in_one_revision(blue, etcd, coredns):
    address, alias = record("web", "A", "10.0.0.1", "10.0.0.2"), record("web", "CNAME", "a.org")
    blue.apply(address)
    revision = etcd.revision()
    blue.apply(alias, replacing=[address])
    assert answer(coredns, "web", "CNAME") == ["a.org."]
    blue.apply(address, replacing=[alias])
    assert answer(coredns, "web") == ["10.0.0.1", "10.0.0.2"]
    assert answer(coredns, "web", "CNAME") == []
    assert etcd.revision() == revision + 2


def test_a_set_with_more_values_than_a_transaction_has_operations_lands_whole(blue, etcd, coredns):
    for third in (0, 1):
        values = [f"10.0.{third}.{n}" for n in range(250)]
        revision = etcd.revision()
        blue.apply(record("pool", "A", *values))
        assert etcd.revision() == revision + 1
        assert answer(coredns, "pool") == sorted(values)


@pytest.mark.parametrize("spec", [record("api.web", "A", "10.0.0.2"), record("web", "TXT", "hi")])
def test_a_write_that_would_hide_someone_elses_bare_key_is_refused(blue, etcd, coredns, spec):
    put(etcd, "web", host="10.0.0.1")
    steps = blue.pending(spec, record("other", "A", "10.0.0.3"))
    preview, _ = blue.call(blue.provider.assess, steps, thorough=True)
    refusal, _ = blue.write([(step,) for step in steps])
    assert refusal == Refused(preview.reason, preview.message)
    assert f"{ROOT}/web" in refusal.message
    assert answer(coredns, "web") == ["10.0.0.1"]
    assert answer(coredns, "other") == ["10.0.0.3"]


def test_a_bare_key_that_is_adopted_at_the_same_time_is_not_in_the_way(blue, etcd, coredns):
    put(etcd, "web", host="10.0.0.1")
    specs = record("api.web", "A", "10.0.0.2"), record("web", "A", "10.0.0.1")
    previews = blue.call(blue.provider.assess, blue.pending(*specs), thorough=True)
    assert list(map(type, previews)) == [Update, Equal]
    blue.apply(*specs)
    assert (answer(coredns, "web"), answer(coredns, "api.web")) == (["10.0.0.1"], ["10.0.0.2"])


def test_foreign_keys_that_spoil_our_answer_are_named_and_left(blue, etcd):
    web = record("web", "A", "10.0.0.1")
    blue.apply(web)
    put(etcd, "web/db", host="10.0.0.3")
    etcd.put(f"{ROOT}/web/cache", "junk")
    assert blue.pending(web, whole=True) == []
    assert [text.split("'")[1] for text in blue.warnings] == [f"{ROOT}/web/cache", f"{ROOT}/web/db"]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (record("*.web", "A", "10.0.0.1"), "wildcard"),
        (record("any.web", "A", "10.0.0.1"), "`any`"),
        (record("apex.dns", "A", "10.0.0.1"), "itself"),
        (record("web", "CAA", '0 issue "a.org"'), "cannot serve CAA"),
        (record("web", "A", "10.0.0.1", ttl=0), "as 300"),
        (record("web", "A", "10.0.0.1", proxied=True), "Cloudflare"),
        (record("web", "AAAA", "::ffff:10.0.0.1"), "IPv4-mapped"),
        (record("", "CNAME", "a.org"), "apex"),
        (record("web", "CNAME", "10.0.0.1"), "not at an address"),
        (record("web", "CNAME", f"api.web.{ZONE}"), "loop"),
        (record("web", "PTR", "a.org"), "in-addr.arpa"),
        (record("web", "SRV", "1 10 80 a.org", "1 0 80 b.org"), "weight 0"),
        (record("web", "TXT", ""), "empty"),
        (record("web", "TXT", "x" * 254 + "\\y"), "backslash"),
    ],
)
def test_what_coredns_cannot_serve_is_refused_with_the_reason(blue, spec, cause):
    with pytest.raises(SpecError, match=cause):
        blue.targets([spec])
