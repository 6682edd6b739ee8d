"""Lost replies, late writes, crashes, a second writer and a failing database."""

import pytest

from reconciler.planning.ownership import SETTLE_SECONDS
from reconciler.providers import Done, Mark
from tests.simulation.manifests import bundle, machine, output, record

EITHER = pytest.mark.parametrize(
    "document", [record("x"), machine("x")], ids=["fixed", "generated"]
)
LATE = ("late", SETTLE_SECONDS - 1)


@EITHER
@pytest.mark.parametrize("mishap", [("reply lost", 0), ("request lost", 0), ("task", 0), LATE])
def test_a_create_in_doubt_ends_as_one_managed_object(it, document, mishap):
    it.east.mishaps.append(mishap)
    it.given(document)
    it.wait()
    assert (len(it.east.things), set(it.statuses().values())) == (1, {"Synced"})
    it.given()
    assert (it.east.things, it.state.rows) == ({}, {})


@EITHER
@pytest.mark.parametrize("retried", [False, True])
def test_a_create_that_lands_after_its_manifest_went_is_cleaned_up(stored, document, retried):
    it = stored
    it.east.mishaps.append(LATE)
    it.given(document)
    it.wait(5 * retried)
    assert len(it.east.things) == retried
    it.given()
    assert list(it.statuses().values()) == ["Deleting CreateInDoubt"]
    assert it.report.exit_code(preview=False) == 0

    it.crash()
    it.wait()
    assert it.world.sent[-1][0] == "delete"
    assert (it.east.in_flight, it.east.things, it.state.rows) == ([], {}, {})


def test_the_effect_of_a_later_task_does_not_end_an_earlier_doubt(it):
    it.east.mishaps += [LATE, ("task", 0)]
    it.given(record("web"))
    it.wait(3)
    it.east.land(it.east.in_flight.pop())
    it.east.tasks["east-task-0"].outcome = None
    it.wait(3)
    it.east.tasks["east-task-0"].outcome = Done()
    it.given()
    it.wait()
    it.wait(SETTLE_SECONDS)
    assert (it.east.in_flight, it.east.things) == ([], {})


def test_an_outcome_that_is_stored_twice_does_not_undo_a_rename(stored):
    it = stored
    for gates in it.each_step(stride=2):
        it.given()
        it.declare(record("a", name="x"), record("b", name="y"))
        it.work(gates)
        it.declare(record("a", name="z"), record("c", name="x"), record("b", name="y"))
        it.database.replies_to_lose = 1
        it.wait()
        assert set(it.statuses().values()) == {"Synced"}
        assert it.state == it.leader.cache.state


def test_a_doubt_ends_only_with_a_complete_observation(it):
    it.east.mishaps.append(("request lost", 0))
    it.given(record("web"))
    it.given()
    it.east.hidden = {"web/A"}
    it.wait(2 * SETTLE_SECONDS)
    assert len(it.state.rows) == 1
    it.east.hidden = set()
    it.sweep()
    assert it.state.rows == {}


def test_a_refused_create_leaves_no_row_and_backs_off_alone(it):
    it.east.mishaps += [("refused", 0), ("", 0), *[("refused", 0)] * 100]
    it.given(record("a"), record("b"))
    it.wait(600)
    assert it.statuses() == {"Record/a": "Failed Quota", "Record/b": "Synced"}
    assert [row.key for row in it.state.rows.values()] == ["b/A"]
    assert 6 <= 100 - len(it.east.mishaps) <= 10


def test_a_single_run_does_not_repeat_a_lasting_refusal_while_it_waits_for_a_task(it):
    it.interval = 0
    it.east.mishaps += [("refused", 0), ("task", 0)]
    it.given(record("a"), record("b"))
    it.wait()
    assert it.statuses() == {"Record/a": "Failed Quota", "Record/b": "Synced"}


def test_a_task_is_followed_across_a_restart(stored):
    stored.east.mishaps.append(("task", 0))
    stored.given(machine("db"))
    stored.east.in_flight[0].due += 100
    stored.crash()
    stored.work()
    assert stored.status("Machine/db") == "Pending InProgress"
    stored.wait()
    assert (stored.status("Machine/db"), len(stored.world.sent)) == ("Synced", 1)


def test_a_row_stays_while_a_finalizer_holds_its_object(it):
    it.given(record("web"))
    it.east.mishaps.append(("lingers", 0))
    it.given()
    assert it.statuses() == {"Record/web": "Deleting Terminating"}
    it.wait()
    assert (it.state.rows, len(it.world.sent)) == ({}, 2)


def test_nothing_is_written_without_the_database(it):
    it.given()
    it.declare(record("web"))
    it.work(gates=1)
    it.database.down = True
    it.work()
    assert it.world.sent == []
    it.database.down = False
    it.wait(1)
    assert it.status("Record/web") == "Synced"


def test_a_commit_whose_reply_is_lost_costs_nothing(stored):
    stored.given()
    stored.database.replies_to_lose = 3
    stored.given(machine("db"))
    stored.wait()
    assert (stored.status("Machine/db"), len(stored.world.sent)) == ("Synced", 1)


def test_a_writer_frozen_at_any_step_changes_nothing_when_it_thaws(stored):
    it = stored
    for gates in it.each_step():
        it.given(record("web"))
        it.declare(record("web", value="stale"), machine("stale"))
        it.work(gates)
        it.freeze()
        it.given(record("web", value="fresh"))
        state, sent = it.state, len(it.world.sent)
        it.frozen[0].work()
        assert (it.state, len(it.world.sent)) == (state, sent)
        assert [thing.fields["value"] for thing in it.east.things.values()] == ["fresh"]


def test_state_is_rebuilt_from_marks_after_the_loss_of_the_database(stored):
    it = stored
    it.east.plant("adopted/A", {"value": "1", "image": "old", "size": "small"})
    web = record("web", backend="west", value=output("Machine/db"))
    it.given(machine("db"), web, record("adopted"), bundle("shop", "box", "item"), record("left"))
    sent = len(it.world.sent)
    it.crash()
    it.lose_database()
    it.given(machine("db"), web, record("adopted"), bundle("shop", "box", "item"))
    it.sweep()
    assert (set(it.statuses().values()), len(it.state.rows)) == ({"Synced"}, 5)
    assert (len(it.world.sent), it.state.backends["east"].strays) == (sent, ("left/A",))

    it.given()
    marks = {key: thing.mark for key, thing in it.east.things.items()}
    assert (marks, it.west.things) == ({"adopted/A": None, "left/A": Mark("us")}, {})


def test_a_create_in_flight_when_the_database_is_lost_is_not_doubled(it):
    it.east.mishaps.append(("late", 60))
    it.given(machine("db"))
    it.crash()
    it.lose_database()
    it.wait(120)
    assert (it.east.in_flight, len(it.east.things)) == ([], 1)


@pytest.mark.parametrize("old_is_gone", [True, False])
def test_a_replace_that_a_restored_backup_forgot_is_not_doubled(stored, old_is_gone):
    it = stored
    it.given(machine("db"))
    backup, old = it.backup(), dict(it.east.things)
    it.given(machine("db", image="new"))
    it.given(machine("db", image="new", value="2"))
    new = it.east.ids()
    it.east.things.update({} if old_is_gone else old)
    it.restore(backup)
    it.wait()
    assert (it.east.ids(), it.statuses()) == (new, {"Machine/db": "Synced"})


@pytest.mark.parametrize("name", ["db", "web", "cache", "queue"])
def test_a_replace_is_not_doubled_when_neither_object_has_a_row(it, name):
    """The name decides which of the two ids sorts first, and so which is recovered."""
    it.given(machine(name))
    old = dict(it.east.things)
    it.given(machine(name, image="new"))
    it.given(machine(name, image="new", value="2"))
    new = set(it.east.ids())
    it.east.things.update(old)
    both = set(it.east.ids())
    it.crash()
    it.lose_database()
    it.wait()
    assert new <= set(it.east.ids()) <= both
    assert it.statuses() == {f"Machine/{name}": "Synced"}


def test_a_quiet_pass_writes_one_timestamp_and_no_row(it, monkeypatch):
    it.given(machine("db"), record("web", value=output("Machine/db")), bundle("a", "box", "item"))
    commits, sent = [], len(it.world.sent)
    monkeypatch.setattr(it.database, "note", commits.append)
    it.pass_time(30)
    it.sweep()
    it.crash()
    it.work()
    assert len(it.world.sent) == sent
    assert {name for edits in commits for name in edits.backends} == {"east", "west"}
    assert not any(edits.rows or edits.entries or edits.events for edits in commits)
