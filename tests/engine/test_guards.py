"""Grace, protection, the mass-delete hold, approvals, pauses and flapping."""

import pytest

from reconciler.engine.commands import operator
from reconciler.model.value import replace
from reconciler.planning.mass_delete import RECENT_SECONDS
from reconciler.providers import Content, Loss
from tests.simulation.backend import Completing, Model
from tests.simulation.manifests import bundle, edited, machine, record

PROTECTED = {"protect": True}


def records(count, **fields):
    return [record(f"r{number:02}", **fields) for number in range(count)]


def test_a_prune_waits_for_the_grace_period_and_anew_after_a_restart(it):
    it.grace(60)
    it.given(record("web"))
    it.given()
    it.wait(50)
    it.crash()
    it.work()
    it.wait(50)
    assert it.statuses() == {"Record/web": "Deleting Grace"}
    it.wait(11)
    assert it.east.things == {}


def test_a_manifest_that_returns_within_the_grace_period_costs_nothing(it):
    it.grace(60)
    it.given(record("web"))
    for _ in range(2):
        it.given()
        it.wait(59)
        it.given(record("web"))
    assert (it.status("Record/web"), len(it.world.sent)) == ("Synced", 1)


def test_nothing_is_pruned_while_the_manifests_are_invalid_but_drift_is_repaired(it):
    it.grace(60)
    it.given(record("a"), record("b"))
    it.given(record("a"))
    it.leader.controllers.runtime.valid_since = None
    del it.east.things["a/A"]
    it.wait(600)
    it.sweep()
    assert sorted(it.east.things) == ["a/A", "b/A"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_file_of_zero_bytes_deletes_nothing_until_it_is_removed(it, restart):
    it.given(record("web"))
    if restart:
        it.crash()
    file = it.directory / "Record-web.yaml"
    file.write_bytes(b"")
    it.reload({})
    it.wait(3600)
    assert (it.status("Record/web"), list(it.east.things)) == ("Failed EmptyFile", ["web/A"])
    it.given()
    assert it.east.things == {}


def test_a_missing_reference_shields_its_object(it, monkeypatch):
    it.given(machine("db"))
    monkeypatch.delenv("DB_VALUE", raising=False)
    it.given(machine("new", aliases=["db"], value={"fromEnv": "DB_VALUE"}))
    assert it.statuses() == {"Machine/new": "Failed UnresolvedReference"}
    monkeypatch.setenv("DB_VALUE", "hunter22")
    it.sweep()
    assert [verb for verb, _ in it.world.sent] == ["create", "update"]
    assert "hunter22" not in repr(it.state)


@pytest.mark.parametrize("document", [record("x", lifecycle=PROTECTED), record("x", name="vault")])
def test_protection_outlives_the_manifest_and_the_process(stored, document):
    stored.given(document)
    stored.given()
    stored.crash()
    stored.wait(86400)
    assert (stored.statuses(), len(stored.east.things)) == ({"Record/x": "Held Protected"}, 1)
    stored.approve("Record/x")
    stored.work()
    assert (stored.east.things, stored.state.rows) == ({}, {})
    assert stored.events("Record/x") == ["created", "held", "approved", "deleted"]


@pytest.mark.parametrize("edit", [{"image": "new"}, {"size": "large"}])
@pytest.mark.parametrize("lifecycle", [PROTECTED, {"protect": False}])
def test_protection_holds_a_replace_or_restart_even_in_the_edit_that_lifts_it(it, edit, lifecycle):
    it.given(machine("db", lifecycle=PROTECTED))
    it.given(machine("db", lifecycle=lifecycle, **edit))
    it.sweep()
    assert (it.status("Machine/db"), len(it.world.sent)) == ("Held Protected", 1)
    it.approve("Machine/db")
    it.work()
    assert (it.statuses(), len(it.east.things)) == ({"Machine/db": "Synced"}, 1)


def test_protection_is_lifted_by_an_edit_of_its_own(it):
    it.given(record("vault"))
    it.given(record("vault", lifecycle={"protect": False}))
    it.given()
    assert it.east.things == {}


@pytest.mark.parametrize("lifecycle", [{"onRemove": "keep"}, {"mode": "observe"}])
def test_an_object_is_spared_by_an_edit_made_while_it_is_unresolved(it, lifecycle):
    it.given(record("web"))
    it.given(record("web", value={"fromEnv": "NOT_SET_ANYWHERE"}, lifecycle=lifecycle))
    assert it.status("Record/web") == "Failed UnresolvedReference"
    it.given()
    assert (list(it.east.things), it.state.rows) == (["web/A"], {})


def approved_but_not_done(it, *documents):
    it.given(record("vault"))
    it.given(*documents)
    it.command(operator.pause, (), 30)
    it.approve("Record/vault")
    it.work()


def test_an_approval_is_bound_to_the_spec(it):
    approved_but_not_done(it, record("vault", image="new"))
    it.given(record("vault", image="newer"))
    it.wait()
    assert (it.status("Record/vault"), len(it.world.sent)) == ("Held Protected", 1)


def test_an_approval_is_bound_to_the_action(it):
    approved_but_not_done(it, record("vault", image="new"))
    it.given()
    it.wait()
    assert (it.statuses(), len(it.world.sent)) == ({"Record/vault": "Held Protected"}, 1)


def test_an_approval_is_bound_to_the_object(it):
    approved_but_not_done(it)
    old = it.east.things["vault/A"]
    it.east.plant("vault/A", old.fields, old.mark)
    it.wait()
    assert (it.statuses(), len(it.world.sent)) == ({"Record/vault": "Held Protected"}, 1)


def test_declaring_a_resource_again_voids_its_approval(it):
    approved_but_not_done(it)
    it.given(record("vault"))
    it.given()
    it.wait()
    assert (it.statuses(), len(it.world.sent)) == ({"Record/vault": "Held Protected"}, 1)


@pytest.mark.parametrize("then", [[], [record("box", image="new")]])
def test_what_would_take_more_with_it_is_held(it, monkeypatch, then):
    async def losses(self, scope, key, live):
        return [Loss(key, Content.NONE, "3 objects of others")]

    monkeypatch.setattr(Model, "losses", losses)
    it.given(record("box"))
    it.given(*then)
    assert (it.statuses(), len(it.world.sent)) == ({"Record/box": "Held Occupied"}, 1)


def test_without_consent_only_the_rest_is_done(it):
    it.policy = replace(it.policy, consent=frozenset())
    it.given(record("a"), record("b"))
    it.given(record("b", image="new"), record("c"))
    held = "Held ConfirmationRequired"
    assert it.statuses() == {"Record/a": held, "Record/b": held, "Record/c": "Synced"}


@pytest.mark.parametrize(("total", "removed", "left"), [(10, 10, 0), (11, 11, 11), (37, 11, 26)])
def test_a_mass_delete_is_more_than_ten_and_more_than_three_tenths(it, total, removed, left):
    it.given(*records(total))
    it.given(*records(total - removed))
    assert len(it.east.things) == left


def test_replaces_count_as_deletes_while_creates_and_updates_go_on(it):
    it.given(*records(11), record("web"))
    it.given(*records(6, image="new"), record("web", value="2"), record("new"))
    statuses = it.statuses()
    assert (statuses.pop("Record/web"), statuses.pop("Record/new")) == ("Synced", "Synced")
    assert list(statuses.values()) == ["Held MassDelete"] * 11


def test_rows_in_grace_count_towards_a_mass_delete(it):
    it.grace(60)
    it.given(*records(12))
    it.given(*records(6))
    it.wait(30)
    it.given()
    it.wait()
    assert len(it.east.things) == 12


def test_the_hold_is_latched_when_the_numbers_shift(stored):
    it = stored
    it.given(*records(12))
    it.given()
    it.approve("Record/r0[0-4]")
    it.given(*records(8)[5:])
    it.crash()
    it.wait()
    assert sorted(it.statuses().values()) == ["Held MassDelete"] * 4 + ["Synced"] * 3
    assert len(it.east.things) == 7

    it.given()
    assert sorted(it.east.things) == ["r08/A", "r09/A", "r10/A", "r11/A"]
    it.crash()
    it.policy = replace(it.policy, allow_mass_delete=True)
    it.work()
    assert it.east.things == {}


def test_a_pause_stops_the_selected_writes_and_not_observation(it):
    it.given(record("a"), record("b"))
    it.command(operator.pause, ["Record/a"], 3600)
    it.east.things.clear()
    it.sweep()
    assert it.statuses() == {"Record/a": "Drifted Paused", "Record/b": "Synced"}
    it.wait(3601)
    assert it.status("Record/a") == "Synced"


def test_drift_that_returns_after_each_repair_is_flapping_and_backs_off(it):
    it.given(record("web"))
    seen = set()
    for _ in range(60):
        it.thing("Record/web").change(fields={"value": "theirs", "image": "old", "size": "small"})
        it.sweep()
        seen.add(it.status("Record/web"))
        it.wait(30)
    assert "Drifted Flapping" in seen
    assert len(it.world.sent) < 20
    it.wait()
    assert it.status("Record/web") == "Synced"


def test_a_mistake_that_arrives_in_pieces_adds_up_to_a_mass_delete(it):
    it.grace(60)
    documents = records(40)
    it.given(*documents)
    for start in range(0, 40, 10):
        mistyped = [edited(each, name=f"{each['name']}x") for each in documents[start : start + 10]]
        documents[start : start + 10] = mistyped
        it.given(*documents)
        it.crash()
        it.wait(3)
    it.wait()
    assert sum(verb == "delete" for verb, _ in it.world.sent) == 0
    assert sum("Held MassDelete" in each for each in it.statuses().values()) == 40


def test_old_destruction_and_one_resource_replaced_again_and_again_do_not_add_up(it):
    it.given(*records(20), record("job"))
    for number in range(12):
        it.given(*records(20), record("job", image=str(number)))
    it.given(*records(11), record("job", image="11"))
    it.wait(RECENT_SECONDS + 1)
    it.given(*records(2))
    assert it.statuses() == dict.fromkeys(("Record/r00", "Record/r01"), "Synced")


def test_separate_runs_of_apply_do_not_add_up(it):
    it.interval = 0
    for count in (20, 10, 0):
        it.crash()
        it.given(*records(count))
    assert it.east.things == {}


def test_approving_a_mass_delete_starts_the_count_again(it):
    it.given(*records(21))
    it.given(*records(11))
    it.given(*records(1))
    it.approve("*")
    it.work()
    it.given()
    assert it.east.things == {}


def test_the_count_starts_again_though_what_was_approved_is_declared_again(it):
    it.given(*records(21))
    it.given(*records(11))
    it.given(*records(1))
    it.command(operator.pause, (), 60)
    it.approve("*")
    it.work()
    it.given(*records(21))
    it.wait(61)
    it.given(*records(21)[1:])
    assert set(it.statuses().values()) == {"Synced"}
    assert len(it.east.things) == 20


def test_an_approval_that_still_waits_does_not_hide_later_deletes(it):
    it.given(*records(40))
    it.given(*records(30))
    it.given(*records(27))
    it.command(operator.pause, ["Record/r27"], 600)
    it.approve("*")
    it.work()
    it.given(*records(18))
    it.wait(60)
    it.given(*records(9))
    assert len(it.east.things) == 19


def test_a_released_object_is_not_pruned_on_the_word_of_a_restored_backup(stored):
    it = stored
    it.given(record("web"))
    backup = it.backup()
    it.given(record("web", lifecycle={"onRemove": "keep"}))
    it.given()
    it.restore(backup)
    it.wait()
    assert (it.statuses(), list(it.east.things)) == ({"Record/web": "Held MarkErased"}, ["web/A"])
    it.approve("Record/web")
    it.work()
    assert it.east.things == {}


def test_nothing_is_pruned_while_the_disk_differs_from_what_is_loaded(it):
    async def is_on_disk(revision):
        return loaded

    loaded = False
    it.given(record("web"))
    it.leader.controllers.runtime.is_on_disk = is_on_disk
    it.given()
    it.wait(5)
    assert list(it.east.things) == ["web/A"]
    loaded = True
    it.wait(1)
    assert it.east.things == {}


def test_deletes_that_are_not_sent_yet_stop_when_their_manifests_return(it):
    it.given(*records(9))
    it.declare()
    while len(it.world.sent) == 9:
        it.work(gates=1)
    it.given(*records(9))
    assert sum(verb == "delete" for verb, _ in it.world.sent) == Model.batch_size


def test_a_member_that_moves_into_a_failing_bundle_is_kept_whatever_the_kind_is_called(
    it, monkeypatch
):
    monkeypatch.setitem(Completing.kinds, "Pack", Completing.kinds["RecordBundle"])
    it.reset()
    it.given(bundle("old", "box", "item"))
    it.given(bundle("old", "box"), bundle("new", "item", value="unrenderable") | {"kind": "Pack"})
    it.wait(3600)
    assert sorted(it.west.things) == ["box/A", "item/A"]


@pytest.mark.parametrize(("interval", "status"), [(30, "Held Adopted"), (0, "Synced")])
def test_the_daemon_asks_before_it_replaces_what_it_adopted(it, interval, status):
    it.interval = interval
    it.east.plant("web/A", {"value": "1", "image": "old", "size": "small"})
    it.given(record("web"))
    it.given(record("web", image="new"))
    assert it.status("Record/web") == status


def test_what_was_a_secret_stays_one_when_the_database_is_lost_with_the_edit(it, monkeypatch):
    monkeypatch.setenv("FORMER", "hunter22")
    it.given(record("web", value={"fromEnv": "FORMER"}))
    it.crash()
    it.lose_database()
    it.command(operator.pause, (), 30)
    it.given(record("web", value="public"))
    assert it.status("Record/web") == "Drifted Paused"
    assert "hunter22" not in repr(it.state)
    it.wait()
    assert it.history("Record/web")[-1].diff and "hunter22" not in repr(it.history("Record/web"))
