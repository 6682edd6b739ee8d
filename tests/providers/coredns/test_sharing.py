"""Several owners at one name."""

import pytest

from reconciler.providers import Absent, Done, Mark, Refused, Release
from tests.providers.coredns.installation import ROOT, ZONE, put, record

WEB = f"web.{ZONE}"


def shared(*values, type="A"):
    return record("web", type, *values, shared=True)


def test_each_sharer_keeps_to_its_own_values(blue, green, etcd, coredns):
    put(etcd, "web/x1", host="10.0.0.9")
    blue.apply(shared("10.0.0.1", "10.0.0.2"))
    green.apply(shared("10.0.0.3"))
    assert coredns.resolve(WEB) == ["10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.9"]
    blue.delete(shared("10.0.0.1", "10.0.0.2"))
    assert coredns.resolve(WEB) == ["10.0.0.3", "10.0.0.9"]


def test_shared_text_is_all_in_leaves_and_an_old_coredns_serves_one(blue, green, etcd, coredns):
    blue.apply(shared("blue", type="TXT"))
    green.apply(shared("green", type="TXT"))
    assert len(etcd.items(f"{ROOT}/web/")) == 2
    assert '"blue"' in coredns.resolve(WEB, "TXT")
    assert "1.9.2" in green.warnings[0]

    blue.delete(shared("blue", type="TXT"))
    green.apply(shared("green", type="TXT"))
    assert coredns.resolve(WEB, "TXT") == ['"green"']


def test_deleting_the_text_that_an_old_coredns_serves_brings_up_our_next(blue, coredns):
    blue.apply(shared("one", type="TXT"))
    blue.apply(shared("two", type="TXT"))
    blue.delete(shared("one", type="TXT"))
    assert coredns.resolve(WEB, "TXT") == ['"two"']


def test_someone_elses_text_in_the_bare_key_stays(blue, etcd):
    put(etcd, "web", text="theirs")
    theirs = etcd.items()
    blue.apply(shared("ours", type="TXT"))
    blue.delete(shared("ours", type="TXT"))
    assert etcd.items() == theirs


def test_a_shared_value_is_not_taken_for_the_one_that_it_follows(blue):
    old = shared("10.0.0.1")
    blue.apply(old)
    blue.apply(shared("10.0.0.2"), replacing=[old])
    assert blue.see(old) == Absent()


def test_a_set_held_whole_is_theirs_for_a_shared_value_too(blue, green):
    green.apply(record("web", "A", "10.0.0.1"))
    assert blue.see(shared("10.0.0.1")).mark == Mark("green")
    assert blue.see(shared("10.0.0.2")).mark == Mark("green")


def test_a_set_with_their_shared_value_cannot_be_claimed_whole(blue, green):
    blue.apply(shared("10.0.0.1"))
    green.apply(shared("10.0.0.2"))
    assert blue.see(record("web", "A", "10.0.0.1")).mark == Mark("green")


@pytest.mark.parametrize("type", ["A", "TXT"])
def test_sharing_is_switched_on_and_off_in_one_revision_each(blue, etcd, type):
    values = ("10.0.0.1", "10.0.0.2")
    whole, parts = record("web", type, *values), shared(*values, type=type)
    blue.apply(whole)
    before, revision = etcd.items(), etcd.revision()

    assert set(blue.observe(parts).values()) == {Absent()}
    blue.apply(parts, replacing=[whole])
    assert etcd.items().keys() == before.keys()
    assert blue.see(whole) == Absent()
    blue.apply(whole, replacing=[parts])
    assert (etcd.items(), etcd.revision()) == (before, revision + 2)


def test_switching_sharing_on_keeps_a_value_that_someone_has_added(blue, etcd, coredns):
    whole = record("web", "A", "10.0.0.1")
    blue.apply(whole)
    put(etcd, "web/x1", host="10.0.0.9")
    blue.apply(shared("10.0.0.1"), replacing=[whole])
    assert coredns.resolve(WEB) == ["10.0.0.1", "10.0.0.9"]


def test_switching_sharing_off_beside_an_unmarked_value_takes_an_adoption(blue, etcd):
    blue.apply(shared("10.0.0.1"))
    put(etcd, "web/x1", host="10.0.0.9")
    seen = blue.see(record("web", "A", "10.0.0.1"))
    assert (seen.mark, seen.ids) == (None, ())


def test_an_address_is_not_created_beside_their_cname(blue, green, etcd):
    green.apply(record("web", "CNAME", "a.org"))
    theirs = etcd.items()
    steps = blue.pending(record("web", "A", "10.0.0.1"))
    (preview,) = blue.call(blue.provider.assess, steps, thorough=True)
    (outcome,) = blue.write([tuple(steps)])
    assert outcome == Refused(preview.reason, preview.message)
    assert "CNAME record of owner green" in outcome.message
    assert etcd.items() == theirs


def test_a_released_record_answers_on_and_can_be_adopted_again(blue, green, etcd, coredns):
    alias = record("web", "CNAME", "a.org")
    blue.apply(alias)
    assert blue.write([(Release(f"{WEB}/CNAME", blue.see(alias)),)]) == [Done()]
    assert not any("reconciler" in text for text in etcd.items().values())
    assert green.discover() == [{**alias, "values": ["a.org."], "ttl": 300}]
    green.apply(alias)
    assert coredns.resolve(WEB, "CNAME") == ["a.org."]
