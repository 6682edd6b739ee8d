"""What holds for every provider."""

from collections.abc import Iterator

import pytest

from reconciler.conformance.driver import Driver, Row, driving, eventually
from reconciler.conformance.features import AtomicChanges, Discovery, GeneratedIds, Watching
from reconciler.conformance.harness import Harness
from reconciler.conformance.proxy import HttpProxy
from reconciler.conformance.wire import HttpFaults, WireFaults
from reconciler.model.errors import LeaseLostError
from reconciler.model.value import replace
from reconciler.providers import Absent, Done, Equal, Mark, Present, Update
from reconciler.providers.contract.capabilities import Describes, Watches


def _delete(driver: Driver, resource: Row) -> None:
    """As after its manifest has gone."""
    live = driver.live(resource, declared=False)
    driver.must_write(resource.delete(live, driver.losses(resource, live)))
    eventually(
        lambda: driver.observe(resource, declared=False) == Absent(), "it is seen to be gone"
    )


class ProviderSuite:
    """Subclass it as `Test...`, with the mixins that apply and a fixture named `harness`."""

    @pytest.fixture
    def driver(self, harness: Harness) -> Iterator[Driver]:
        with driving(harness) as driver:
            yield driver

    def test_all_that_the_provider_offers_is_under_test(self, driver: Driver) -> None:
        provider, proxy = driver.harness.provider, driver.harness.proxy
        offers = {
            AtomicChanges: provider.atomic,
            Discovery: isinstance(driver.handler, Describes),
            GeneratedIds: driver.declare().target.key is None,
            Watching: isinstance(driver.handler, Watches),
            WireFaults: proxy is not None,
            HttpFaults: isinstance(proxy, HttpProxy),
        }
        lacking = [each.__name__ for each in offers if offers[each] and not isinstance(self, each)]
        assert not lacking, f"add to the bases of {type(self).__name__}: {', '.join(lacking)}"

    def test_a_place_keeps_its_identity(self, driver: Driver) -> None:
        web, _ = driver.create()
        before = driver.identify(), driver.provider.scopes()[web.target.scope]
        driver.restart()
        assert (driver.identify(), driver.provider.scopes()[web.target.scope]) == before

    def test_what_was_never_made_is_absent_and_a_preview_leaves_it_so(self, driver: Driver) -> None:
        web = driver.declare()
        assert driver.observe(web) == Absent()
        assert isinstance(driver.assess(web.put()), Update)
        assert driver.stands(web) == []

    def test_a_created_object_bears_its_mark(self, driver: Driver) -> None:
        web, live = driver.create()
        assert driver.stands(web) == [0]
        assert live.mark == web.mark

    def test_another_process_finds_nothing_to_write(self, driver: Driver) -> None:
        web, live = driver.create()
        driver.restart()
        driver.edit(web, 0)
        again = driver.live(web)
        assert (again.version, again.ids, again.mark) == (live.version, live.ids, live.mark)
        assert isinstance(driver.assess(web.put(again)), Equal)

    def test_a_whole_read_agrees_with_a_read_of_one_key(self, driver: Driver) -> None:
        web, live = driver.create()
        seen, missing = driver.observe_all([web, driver.declare("missing")], whole=True)
        assert isinstance(seen, Present)
        assert (seen.version, seen.mark, missing) == (live.version, live.mark, Absent())

    def test_nothing_disappears_that_was_not_listed(self, driver: Driver) -> None:
        (web, live), _, _ = driver.create("web"), driver.create("web2"), driver.plant("web3")

        def standing() -> set[str]:
            found = driver.inventory().items()
            keys = {key for key, seen in found if isinstance(seen, Present)}
            return set(filter(driver.is_of_this_test, keys))

        before = standing()
        driver.edit(web, 1)
        update = driver.assess(web.put(live))
        assert isinstance(update, Update)
        driver.must_write(replace(web.put(live), losses=update.losses))
        assert before - standing() <= {loss.id for loss in update.losses}

        before, listed = standing(), driver.losses(web, driver.live(web))
        _delete(driver, web)
        assert {web.key} <= before - standing() <= {loss.id for loss in listed}

    def test_an_edit_is_previewed_and_then_made_in_place(self, driver: Driver) -> None:
        web, live = driver.create()
        driver.edit(web, 1)
        preview = driver.assess(web.put(live))
        assert isinstance(preview, Update) and preview.diff
        assert all(each.live != each.desired for each in preview.diff)
        assert driver.stands(web) == [0]
        done = driver.must_write(web.put(driver.live(web)))
        assert done.version in ("", driver.live(web).version)
        assert driver.converge(web).mark == web.mark
        assert driver.stands(web) == [1]

    def test_a_change_by_hand_is_seen_and_repaired(self, driver: Driver) -> None:
        web, live = driver.create()
        driver.alter(web, 1)
        drifted = driver.live(web)
        assert drifted.version != live.version
        assert isinstance(driver.assess(web.put(drifted)), Update)
        driver.converge(web)
        assert driver.stands(web) == [0]

    def test_an_ignored_field_keeps_its_live_value(self, driver: Driver) -> None:
        web, _ = driver.create()
        driver.alter(web, 1)
        drifted = driver.live(web)
        drift = driver.assess(web.put(drifted))
        assert isinstance(drift, Update)
        put = web.put(drifted, ignore=tuple(f"/{each.path}" for each in drift.diff))
        assert isinstance(driver.assess(put), Equal)
        driver.must_write(put)
        assert driver.stands(web) == [1]

    def test_what_was_deleted_by_hand_comes_back_as_another_object(self, driver: Driver) -> None:
        web, first = driver.create()
        driver.harness.delete(web.name)
        assert driver.observe(web) == Absent()
        second = driver.converge(web)
        assert driver.stands(web) == [0]
        assert not set(first.ids) & set(second.ids)

    def test_a_repeated_create_makes_no_second_object(self, driver: Driver) -> None:
        web, _ = driver.create()
        driver.restart()
        driver.write(web.put())
        assert driver.stands(web) == [0]

    def test_a_create_never_overwrites(self, driver: Driver) -> None:
        theirs = driver.plant(value=1)
        driver.write(theirs.put())
        assert 1 in driver.stands(theirs)

    def test_an_unmarked_object_is_adopted_unchanged(self, driver: Driver) -> None:
        web = driver.plant()
        live = driver.live(web)
        assert live.mark is None
        assert isinstance(driver.assess(web.put(live)), Equal)
        web.mark = replace(web.mark, adopted=True)
        driver.must_write(web.put(live))
        adopted = driver.live(web)
        assert adopted.mark == web.mark
        assert adopted.version != live.version
        assert driver.stands(web) == [0]

    def test_another_owners_mark_is_reported_and_can_be_taken_over(self, driver: Driver) -> None:
        web = driver.declare()
        ours, web.mark = web.mark, Mark("o" * 32, adopted=True, tag=web.mark.tag)
        live = driver.converge(web)
        assert live.mark == web.mark
        web.mark = ours
        assert isinstance(driver.assess(web.put(live)), Equal)
        driver.must_write(web.put(live))
        assert driver.live(web).mark == ours

    def test_a_release_removes_the_mark_and_nothing_else(self, driver: Driver) -> None:
        web, _ = driver.create()
        driver.restart()
        driver.must_write(web.release(driver.live(web, declared=False)))
        assert driver.live(web, declared=False).mark is None
        assert driver.stands(web) == [0]

    def test_a_delete_needs_no_manifest_and_spares_the_neighbours(self, driver: Driver) -> None:
        web, _ = driver.create("web")
        ours, before = driver.create("web2")
        theirs = driver.plant("web3")
        driver.restart()
        _delete(driver, web)
        assert [driver.stands(each) for each in (web, ours, theirs)] == [[], [0], [0]]
        assert driver.live(ours).version == before.version
        assert driver.live(theirs).mark is None

    def test_a_replacement_can_follow_a_delete_under_the_same_key(self, driver: Driver) -> None:
        web, old = driver.create()
        _delete(driver, web)
        driver.edit(web, 1)
        assert driver.converge(web).version != old.version
        assert driver.stands(web) == [1]

    def test_one_batch_creates_updates_and_deletes(self, driver: Driver) -> None:
        (old, old_live), (web, web_live) = driver.create("old"), driver.create("web")
        new = driver.declare("new", 2)
        driver.edit(web, 1)
        outcomes = driver.write_all([(old.delete(old_live),), (web.put(web_live),), (new.put(),)])
        assert [type(each) for each in outcomes] == [Done, Done, Done], outcomes
        driver.converge(web)
        driver.converge(new)
        assert (driver.stands(web), driver.stands(new)) == ([1], [2])
        eventually(lambda: driver.stands(old) == [], "the deleted object is gone")

    def test_an_object_that_exists_already_does_not_stop_a_batch(self, driver: Driver) -> None:
        batch = [driver.declare("first"), driver.create()[0], driver.declare("last")]
        first, _, last = driver.write_all([(each.put(),) for each in batch])
        assert isinstance(first, Done) and isinstance(last, Done), (first, last)
        assert [len(driver.harness.read(each.name)) for each in batch] == [1, 1, 1]

    def test_the_inventory_holds_what_is_ours_and_what_is_not(self, driver: Driver) -> None:
        web, _ = driver.create()
        theirs = driver.plant("theirs")
        driver.restart()
        found = driver.inventory()
        marks = {key: seen.mark for key, seen in found.items() if isinstance(seen, Present)}
        assert {web.key: web.mark, theirs.key: None}.items() <= marks.items(), found

    def test_an_object_found_by_its_mark_alone_can_be_deleted(self, driver: Driver) -> None:
        web, _ = driver.create()
        driver.restart()
        stray = driver.inventory()[web.key]
        assert isinstance(stray, Present)
        web.memo = dict(stray.memo)
        driver.must_write(web.delete(stray))
        eventually(lambda: driver.stands(web) == [], "it is gone")

    def test_nothing_is_written_once_the_lease_is_lost(self, driver: Driver) -> None:
        def fence() -> None:
            raise LeaseLostError

        web, _ = driver.create()
        new = driver.declare("new")
        driver.restart(before_write=fence)
        driver.edit(web, 1)
        live = driver.live(web)
        for step in (new.put(), web.put(live), web.release(live), web.delete(live)):
            assert not isinstance(driver.write(step), Done), step
        assert (driver.stands(web), driver.stands(new)) == ([0], [])
        assert driver.live(web).mark == web.mark
