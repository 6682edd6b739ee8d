import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import MetaData, insert, select
from sqlalchemy.schema import CreateIndex, CreateTable

from reconciler.model.errors import LeaseLostError, OutdatedStateError, StoreError
from reconciler.model.history import Event
from reconciler.model.state import Edits, ObjectRecord, ResourceStatus, Scope
from reconciler.model.status import Status
from reconciler.model.value import replace
from reconciler.store import history, tables
from reconciler.store.lease import LeaseStore, Loaded, Role
from reconciler.store.schema import migrations_directory, run_migrations
from reconciler.store.state import Fence, StateStore
from reconciler.store.version import HEAD

SCOPE = Scope("s", "coredns", "ex.test", "internal", "here")
A, B = ObjectRecord("s", "a/A", "DnsRecord/a"), ObjectRecord("s", "b/A", "DnsRecord/b")


def edit(store, *rows, **more):
    with store.editing() as (_, edits):
        edits.extend(Edits({"s": SCOPE}, {row.ref: row for row in rows}, **more))


def schema_of(connection):
    reflected = MetaData()
    reflected.reflect(connection)
    parts = [CreateTable(table) for table in reflected.tables.values()]
    parts += (CreateIndex(index) for table in reflected.tables.values() for index in table.indexes)
    return sorted(str(part.compile(connection)) for part in parts)


def test_the_migrations_build_the_schema_that_the_code_expects(database):
    assert ScriptDirectory(migrations_directory()).get_current_head() == HEAD
    with database.writing() as connection:
        created = schema_of(connection)
        tables.metadata.drop_all(connection)
        run_migrations(connection)
        assert schema_of(connection) == created
        assert connection.scalar(select(tables.version)) == HEAD


def test_the_database_refuses_two_rows_for_one_object(database):
    edit(StateStore(database, "me"), A)
    twin = {
        "owner": "me",
        "scope": "s",
        "key": A.key,
        "address": "x",
        "is_current": False,
        "data": "{}",
    }
    with pytest.raises(StoreError, match=r"(?i)unique"), database.writing() as connection:
        connection.execute(insert(tables.objects), twin)


@pytest.mark.parametrize(
    "row", [replace(B, address=A.address), replace(B, scope="nowhere")], ids=["address", "scope"]
)
def test_the_database_refuses_a_second_current_object_and_one_in_no_scope(database, row):
    store = StateStore(database, "me")
    edit(store, A)
    with pytest.raises(StoreError):
        edit(store, row)
    assert store.load()[0].rows == {A.ref: A}


def test_two_rows_can_swap_addresses(database):
    store = StateStore(database, "me")
    edit(store, A, B)
    edit(store, replace(A, address=B.address), replace(B, address=A.address))
    assert store.load()[0].rows[A.ref].address == B.address


def test_owners_see_nothing_of_one_another(database):
    edit(StateStore(database, "me"), A)
    edit(StateStore(database, "you"), replace(A, adopted=True))
    assert StateStore(database, "me").load()[0].rows == {A.ref: A}


def test_any_text_is_stored_as_text(database):
    store, text = StateStore(database, "me"), "'; DROP TABLE objects; -- %s :x \0 é"
    entry = ResourceStatus("DnsRecord/'%_", "b", Status.FAILED, message=text)
    edit(store, entries={entry.id: entry}, events=[Event(1, entry.address, "b", "failed", text)])
    assert store.load()[0].entries == {entry.id: entry}
    (event,) = history.recent_events(database, "me", (), 5)
    assert event.message == text.replace("\0", "\\0")


def test_a_commit_needs_the_lease_and_the_state_that_was_read(database):
    store, first = StateStore(database, "me"), LeaseStore(database, "me", "first")
    fence = Fence(first.acquire(Role.COMMAND, Loaded("", 0)).epoch, "first")
    changes = store.commit(Edits({"s": SCOPE}), fence, store.load()[1])
    edit(store, A)
    with pytest.raises(OutdatedStateError):
        store.commit(Edits(rows={A.ref: None}), fence, changes)
    first.release(fence.epoch)
    LeaseStore(database, "me", "second").acquire(Role.COMMAND, Loaded("", 0))
    with pytest.raises(LeaseLostError):
        store.commit(Edits(rows={A.ref: None}), fence, store.load()[1])
    assert store.load()[0].rows == {A.ref: A}


def test_history_is_bounded_by_age_and_by_count(database, monkeypatch):
    now = database.clock.now()
    ancient = Event(now - history.KEEP_SECONDS - 1, "a", "b", "ancient")
    edit(
        StateStore(database, "me"),
        events=[*(Event(now, "a", "b", str(n)) for n in range(5)), ancient],
    )
    edit(StateStore(database, "you"), events=[Event(now, "a", "b", "yours")])
    monkeypatch.setattr(history, "KEEP_EVENTS", 4)
    history.trim(database, "me")
    assert [e.event for e in history.recent_events(database, "me", (), 9)] == ["2", "3", "4"]
    assert len(history.recent_events(database, "you", (), 9)) == 1
