"""An address is a label. Which object a resource is, is decided by keys, names and aliases."""

import pytest

from reconciler.model.errors import BackendError, ManifestError
from reconciler.model.mark import tag_of
from tests.simulation.backend import Completing
from tests.simulation.manifests import bundle, machine, record


def test_renaming_a_fixed_key_touches_nothing(stored):
    stored.given(record("old", name="web"))
    stored.given(record("new", name="web"))
    assert stored.world.sent == [("create", "web/A")]
    assert [row.address for row in stored.state.rows.values()] == ["Record/new"]
    assert stored.statuses() == {"Record/new": "Synced"}


def test_two_resources_can_swap_their_names(stored):
    stored.given(record("a", name="x"), record("b", name="y"))
    stored.given(record("a", name="y"), record("b", name="x"))
    assert len(stored.world.sent) == 2
    assert {row.key: row.address for row in stored.state.rows.values() if row.current} == {
        "x/A": "Record/b",
        "y/A": "Record/a",
    }


def test_an_object_moves_between_bundles_untouched(it):
    it.given(bundle("a", "box", "item"), bundle("b", "crate"))
    before = it.west.ids()
    it.given(bundle("a", "box"), bundle("b", "crate", "item"))
    assert it.west.ids() == before
    assert it.status("RecordObject/b/item") == "Synced"


def test_an_alias_keeps_a_generated_object_and_marks_it_with_its_new_name(it):
    it.given(machine("old"))
    before = it.east.ids()
    it.given(machine("new", aliases=["old"]))
    assert it.east.ids() == before
    assert it.thing("Machine/new").mark.tag == tag_of("Machine/new")


def test_aliases_are_tried_in_order(it):
    it.given(machine("a"), machine("b"))
    second = it.thing("Machine/b").id
    it.given(machine("c", aliases=["b", "a"]))
    assert it.east.ids() == {second}


def test_a_late_alias_keeps_the_object_found_under_the_own_name(stored):
    it = stored
    it.grace(60)
    it.given(machine("old"))
    old = it.thing("Machine/old").id
    it.east.mishaps += [("refused", 0), ("", 0)]
    it.given(machine("new"), record("other"))
    new = it.thing("Machine/new").id
    assert it.east.ids() == {old, new}
    assert it.status("Record/other") == "Failed Quota"

    it.given(machine("new", aliases=["old"]), record("other"))
    it.wait()
    assert it.thing("Machine/new").id == new
    assert old not in it.east.ids()
    assert it.statuses() == {"Machine/new": "Synced", "Record/other": "Synced"}


def test_an_object_that_may_have_moved_to_a_broken_bundle_waits_for_its_render(it):
    it.given(bundle("old", "box", "item"))
    box = it.west.things["box/A"].id
    it.given(bundle("new", "box", value="unrenderable"))
    assert it.status("RecordObject/old/box", retired=True) == "Deleting WaitingForBundle"
    it.given(bundle("new", "box"))
    assert it.west.ids() == {box}


def test_nothing_is_pruned_while_the_declared_keys_cannot_be_completed(it, monkeypatch):
    async def fail(self, declared):
        raise BackendError("Unavailable", "discovery failed")

    it.given(record("box", backend="west"))
    monkeypatch.setattr(Completing, "complete", fail)
    it.given(bundle("shop", "box"))
    assert set(it.statuses().values()) == {"Unknown Unavailable"}
    assert len(it.world.sent) == 1


def test_a_generated_object_with_a_unique_name_needs_no_alias(it):
    it.given(machine("old", name="db"))
    before = it.east.ids()
    it.given(machine("new", name="db"))
    assert it.east.ids() == before


@pytest.mark.parametrize(
    ("documents", "cause"),
    [
        ([machine("a", aliases=["b"]), machine("b", aliases=["a"])], "still declared"),
        ([machine("a", aliases=["c"]), machine("b", aliases=["c"])], "also an alias"),
        ([record("a", name="x"), record("b", name="x")], "also declared"),
    ],
)
def test_two_claims_are_refused(it, documents, cause):
    with pytest.raises(ManifestError, match=cause):
        it.declare(*documents)


def test_two_claims_that_only_a_render_shows_leave_the_object_alone(it):
    it.given(bundle("a", "box"))
    it.given(bundle("a", "box"), record("box", backend="west", value="2"))
    assert set(it.statuses().values()) == {"Conflict DuplicateKey"}
    assert it.world.sent == [("create", "box/A")]


@pytest.mark.parametrize("moved", [{"name": "other"}, {"backend": "west"}])
def test_the_old_object_of_a_move_goes_only_once_the_new_one_is_synced(it, moved):
    it.given(record("web"))
    it.given(record("web", value="invalid", **moved))
    assert it.status("Record/web", retired=True) == "Deleting WaitingForReplacement"
    assert "web/A" in it.east.things

    it.given(record("web", **moved))
    assert [verb for verb, _ in it.world.sent] == ["create", "create", "delete"]
    assert "web/A" not in it.east.things
    assert it.statuses() == {"Record/web": "Synced"}


def test_a_move_to_a_backend_that_is_down_keeps_the_old_object(stored):
    stored.given(machine("db"))
    stored.west.reachable = False
    stored.given(machine("db", backend="west"))
    stored.wait(3600)
    assert len(stored.east.things) == 1

    stored.west.reachable = True
    stored.sweep()
    assert (len(stored.east.things), len(stored.west.things)) == (0, 1)
    assert stored.statuses() == {"Machine/db": "Synced"}


@pytest.mark.parametrize("parts", [[], ["p"]])
@pytest.mark.parametrize("value", ["1", "invalid"])
def test_a_slow_pass_of_the_former_backend_does_not_speak_for_what_has_moved(it, parts, value):
    for gates in it.each_step():
        it.given(record("web", parts=parts))
        it.declare(record("web", parts=parts, lifecycle={"protect": False}), record("other"))
        it.work(gates)
        it.declare(record("web", parts=parts, backend="west", value=value))
        it.work(stalled="east")
        it.work()
        assert it.entry("Record/web").backend == "west"
        assert (len(it.east.things), len(it.west.things)) == ((0, 1) if value == "1" else (1, 0))


def test_a_move_that_is_taken_back_keeps_the_first_object(it):
    it.given(machine("db"))
    before = it.east.ids()
    it.west.mishaps.append(("refused", 0))
    it.given(machine("db", backend="west"))
    it.given(machine("db"))
    it.wait()
    assert (it.east.ids(), it.west.ids()) == (before, set())
    assert it.statuses() == {"Machine/db": "Synced"}
