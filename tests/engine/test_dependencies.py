"""Dependencies are written first and deleted last. No story here waits for a sweep to go on."""

import pytest

from tests.simulation.manifests import bundle, machine, output, record

DB = machine("db")
DNS = record("dns", backend="west", value=output("Machine/db"))
APP = record("app", dependsOn=["Record/dns"])


def keys(it, verb):
    return [key[:2] for each, key in it.world.sent if each == verb]


def test_one_run_converges_a_chain_across_backends_and_undoes_it_backwards(it):
    it.interval = 0
    it.given(APP, DNS, DB)
    assert keys(it, "create") == ["m-", "dn", "ap"]
    assert it.thing("Record/dns").fields["value"] == it.thing("Machine/db").id
    it.crash()
    it.given()
    assert keys(it, "delete") == ["ap", "dn", "m-"]


def test_a_dependant_waits_with_the_cause_and_is_woken(it):
    it.east.mishaps.append(("task", 0))
    it.given(APP, DNS, DB)
    assert it.status("Record/dns") == it.status("Record/app") == "Pending WaitingForDependency"
    assert "Machine/db, which is Pending (InProgress)" in it.entry("Record/dns").message
    it.wait()
    assert set(it.statuses().values()) == {"Synced"}


def test_a_replaced_dependency_goes_only_once_its_dependant_points_at_the_new_one(it):
    it.given(DNS, DB)
    it.west.mishaps.append(("refused", 0))
    it.given(DNS, machine("db", image="new"))
    assert it.status("Machine/db", retired=True) == "Deleting WaitingForDependants"
    it.wait()
    assert it.east.ids() == {it.thing("Record/dns").fields["value"]}


def test_a_recreated_dependency_updates_its_dependant(it):
    it.given(DNS, DB)
    it.east.things.clear()
    it.sweep()
    assert it.east.ids() == {it.thing("Record/dns").fields["value"]}


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("parts", [[], ["p"]])
def test_an_unknown_dependency_keeps_its_last_outputs(it, restart, parts):
    source = record("source", backend="west", parts=parts)
    it.given(source, record("user", value=output("Record/source")))
    it.west.reachable = False
    if restart:
        it.crash()
    it.sweep()
    it.east.things.clear()
    it.sweep()
    assert it.statuses() == {"Record/source": "Unknown Unreachable", "Record/user": "Synced"}
    assert it.west.ids() == {it.thing("Record/user").fields["value"]}


def test_drift_is_repaired_while_a_bundle_that_it_depends_on_is_unknown(it):
    it.given(bundle("shop", "box", "item"), record("web", dependsOn=["RecordBundle/shop"]))
    it.west.reachable = False
    it.sweep()
    it.east.things.clear()
    it.sweep()
    assert it.status("Record/web") == "Synced"


def test_nothing_new_is_built_on_an_unknown_dependency(it):
    it.given(DB)
    it.east.reachable = False
    it.sweep()
    it.given(DB, DNS)
    assert (it.status("Record/dns"), it.west.things) == ("Pending WaitingForDependency", {})


def test_a_dependency_waits_for_a_dependant_that_cannot_be_seen(it):
    it.given(DNS, DB)
    it.west.reachable = False
    it.given()
    assert it.status("Machine/db", retired=True) == "Deleting WaitingForDependants"
    it.west.reachable = True
    it.sweep()
    assert keys(it, "delete") == ["dn", "m-"]


def test_a_dependant_whose_key_a_stranger_took_holds_up_no_dependency(it):
    user = record("user", backend="west", dependsOn=["Record/host"])
    it.west.mishaps.append(("request lost", 0))
    it.given(record("host"), user)
    it.west.plant("user/A", {"value": "theirs", "image": "old", "size": "small"})
    it.wait(5)
    it.given(record("host", name="moved"), user)
    assert (it.status("Record/user"), list(it.east.things)) == ("Conflict Unmanaged", ["moved/A"])


def test_a_dependency_that_is_turned_round_does_not_block_deletion(it):
    it.given(record("a", dependsOn=["Record/b"]), record("b"))
    it.given(record("a", value="invalid"), record("b", dependsOn=["Record/a"]))
    it.given()
    assert it.east.things == {}


def test_a_container_is_made_before_and_deleted_after_what_it_holds(it):
    it.given(bundle("shop", "zone", "item"))
    it.given()
    assert (keys(it, "create"), keys(it, "delete")) == (["zo", "it"], ["it", "zo"])


def test_a_new_dependant_is_woken_when_the_edit_reaches_its_dependency_late(it):
    it.given(DB)
    it.declare(machine("db", aliases=[]), record("dns", backend="west", dependsOn=["Machine/db"]))
    it.work(stalled="east")
    assert it.status("Record/dns") == "Pending WaitingForDependency"
    it.work()
    assert it.status("Record/dns") == "Synced"
