"""Edits by hand, and what it takes to undo them."""

import json

import pytest

from reconciler.providers import Absent, Delete, Done, Outdated
from tests.providers.coredns.installation import ROOT, ZONE, put, record

RECORDS = {
    "A": [record("web", "A", "10.0.0.1", "10.0.0.2")],
    "shared A": [record("web", "A", "10.0.0.1", shared=True)],
    "CNAME": [record("web", "CNAME", "a.org")],
    "TXT": [record("web", "TXT", "hello")],
    "MX": [record("web", "MX", f"10 mail.{ZONE}")],
    "apex": [record("", "A", "10.0.0.1")],
    "fenced": [record("web", "A", "10.0.0.1"), record("www.web", "CNAME", "a.org")],
}


def services(etcd):
    """All that is stored, whatever numbers the leaves have."""
    items = etcd.items().items()
    return sorted((key.split("+")[0], sorted(json.loads(text).items())) for key, text in items)


def edited(text, **fields):
    return json.dumps({k: v for k, v in {**json.loads(text), **fields}.items() if v is not None})


DAMAGE = {
    "junk": lambda text: "oops",
    "empty": lambda text: "",
    "ttl as text": lambda text: edited(text, ttl="60"),
    "other address": lambda text: '{"host":"10.9.9.9"}',
    "other name": lambda text: '{"host":"evil.org"}',
    "other text": lambda text: '{"text":"bye"}',
    "host edited": lambda text: edited(text, host="10.9.9.9"),
    "ttl edited": lambda text: edited(text, ttl=7),
    "mark erased": lambda text: edited(text, reconciler=None),
    "group erased": lambda text: edited(text, group=None),
}


@pytest.mark.parametrize("specs", RECORDS.values(), ids=RECORDS)
def test_any_key_of_ours_that_is_overwritten_or_deleted_is_put_right(blue, etcd, specs):
    blue.apply(*specs)
    sound = services(etcd)
    for at in range(len(sound)):
        for damage, spoil in [*DAMAGE.items(), ("deleted", None)]:
            key, text = list(etcd.items().items())[at]
            if spoil and spoil(text) == edited(text):
                continue
            etcd.put(key, spoil(text)) if spoil else etcd.delete(key)
            for step in blue.pending(*specs):
                ours = step.live and (
                    step.live.mark or set(step.live.ids) & set(blue.ids[step.key])
                )
                assert not step.live or ours, f"{key}, {damage}"
            blue.apply(*specs)
            assert services(etcd) == sound, f"{key}, {damage}"


@pytest.mark.parametrize("specs", RECORDS.values(), ids=RECORDS)
def test_all_keys_of_a_record_overwritten_at_once_are_put_right(blue, etcd, specs):
    blue.apply(*specs)
    sound = services(etcd)
    for damage, spoil in DAMAGE.items():
        for key, text in etcd.items().items():
            etcd.put(key, spoil(text))
        blue.apply(*specs)
        assert services(etcd) == sound, damage


def test_text_that_cannot_take_its_bare_key_says_so_and_takes_it_when_it_is_free(
    blue, etcd, coredns
):
    etcd.put(f"{ROOT}/web", "not ours")
    blue.apply(*RECORDS["TXT"])
    assert etcd.get(f"{ROOT}/web") == "not ours"
    assert f"in {ROOT}/web, which holds something else" in blue.warnings[0]
    etcd.delete(f"{ROOT}/web")
    blue.apply(*RECORDS["TXT"])
    assert coredns.resolve(f"web.{ZONE}", "TXT") == ['"hello"']


def test_junk_in_the_leaf_of_a_shared_text_is_repaired_though_its_mirror_is_sound(blue, etcd):
    text = record("web", "TXT", "hello", shared=True)
    blue.apply(text)
    sound = services(etcd)
    etcd.put(f"{ROOT}/web/+TXT-1", "oops")
    blue.apply(text)
    assert services(etcd) == sound


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("web/x9", {}),
        ("web/5f3a9c01", {}),
        ("web/extra", {"targetstrip": 1}),
        ("web/extra", {"group": f"web.{ZONE}."}),
        ("web", {}),
    ],
)
def test_a_value_added_to_a_set_that_we_own_is_removed(blue, etcd, path, fields):
    web = record("web", "A", "10.0.0.1")
    blue.apply(web)
    sound = etcd.items()
    put(etcd, path, host="10.9.9.9", **fields)
    blue.apply(web)
    assert etcd.items() == sound


def test_a_value_that_slips_in_before_the_transaction_is_not_written_over(install, etcd):
    def intrude():
        put(etcd, "web/x1", host="10.9.9.9")

    blue = install(context={"before_write": intrude})
    steps = blue.pending(record("web", "A", "10.0.0.1"), record("other", "A", "10.0.0.2"))
    assert blue.write([(step,) for step in steps]) == [Outdated(), Done()]
    assert list(etcd.items(f"{ROOT}/web")) == [f"{ROOT}/web/x1"]


def test_a_value_deleted_just_before_the_transaction_is_not_brought_back(blue, install, etcd):
    blue.apply(record("web", "A", "10.0.0.1"))
    late = install(context={"before_write": lambda: etcd.delete(ROOT, prefix=True)})
    steps = late.pending(record("web", "A", "10.0.0.2"))
    assert late.write([tuple(steps)]) == [Outdated()]
    assert etcd.items() == {}


def test_a_write_to_a_name_nearby_does_not_stop_ours(install, etcd, coredns):
    pending = ["web/db"]

    def neighbour():
        if pending:
            put(etcd, pending.pop(), host="10.0.0.3", group=f"db.web.{ZONE}.")

    install(context={"before_write": neighbour}).apply(record("web", "A", "10.0.0.1"))
    assert coredns.resolve(f"web.{ZONE}") == ["10.0.0.1"]


def test_our_mark_without_a_manifest_is_found_and_can_be_deleted(blue, green, install, etcd):
    green.apply(record("theirs", "A", "10.0.0.2"))
    theirs = etcd.items()
    blue.apply(record("web", "CNAME", "a.org"), record("spf", "TXT", "x", shared=True))
    forgetful = install("blue")
    strays = forgetful.observe(whole=True)
    assert len(strays) == 2
    forgetful.write([(Delete(key, live),) for key, live in strays.items()])
    assert etcd.items() == theirs


def test_a_name_belongs_to_the_longest_zone(install):
    inner = install(zones=[f"sub.{ZONE}", ZONE])
    inner.apply(record("web.sub", "A", "10.0.0.1"))
    assert install(zones=[ZONE, f"sub.{ZONE}"]).observe(whole=True) == {}
    assert inner.see(record("other.sub", "A", "10.0.0.1")) == Absent()
