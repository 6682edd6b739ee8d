"""Names that pass from one resource to another, where the name is the object's id."""

import pytest

from reconciler.conformance import LoseReply, Proxy, Reset
from testbed.server import HOST
from tests.providers.terraform.backends import (
    UNPROTECTED,
    address,
    approve,
    consul_backend,
    keys,
    resource,
)


def role(label, name, **config):
    config = {"name": name, **config}
    return resource(label, "postgresql_role", config, name, lifecycle=UNPROTECTED)


def oids(db, prefix):
    return dict(db.execute(f"SELECT rolname, oid FROM pg_roles WHERE rolname LIKE '{prefix}%'"))


def apply_with_a_lost_reply(workspace, proxy):
    """The write lands, and nothing more can be read in this run."""
    with (
        proxy.inject(LoseReply(), when=lambda request: b"COMMIT" in request.body) as lost,
        proxy.inject(Reset(), when=lambda _: lost.struck.is_set()),
    ):
        workspace.apply("--yes")
    assert lost.hits


def test_names_move_along_a_chain_in_one_apply(workspace, db, name):
    first, second, third = (f"{name}_{number}" for number in range(3))
    workspace.write(db.backend(), role("a", first), role("b", second))
    workspace.apply(expect=0)
    before = oids(db, name)
    workspace.write(db.backend(), role("a", second), role("b", third), role("c", first))
    workspace.apply("--yes", expect=0)
    after = oids(db, name)
    assert (after[second], after[third]) == (before[first], before[second])
    assert first in after


@pytest.mark.slow
def test_a_lost_rename_is_found_under_the_name_of_a_deleted_resource(workspace, db, name):
    first, second = f"{name}_first", f"{name}_second"
    with Proxy(HOST, db.server.port) as proxy:
        backend = db.backend(config={"port": proxy.port})
        workspace.write(backend, role("a", first), role("gone", second))
        workspace.apply(expect=0)
        renamed = oids(db, name)[first]
        # The update in doubt keeps the row of "gone" after its object has been deleted.
        workspace.write(backend, role("a", first), role("gone", second, connection_limit=1))
        apply_with_a_lost_reply(workspace, proxy)
        workspace.write(backend, role("a", first))
        apply_with_a_lost_reply(workspace, proxy)
        workspace.apply("--yes")
        workspace.write(backend, role("a", second))
        apply_with_a_lost_reply(workspace, proxy)
        assert oids(db, name) == {second: renamed}

        workspace.write(backend, role("a", second), role("b", first, connection_limit=2))
        # Seeing "a" under its new name is not enough: its row may yet fail to record that.
        assert workspace.apply("--yes")[address("b")]["reason"] == "DuplicateKey"
        assert oids(db, name) == {second: renamed}
        statuses = workspace.apply("--yes").statuses
    assert (statuses[address("a")], statuses[address("b")]) == ("Synced", "Synced")
    assert db.roles(name) == {first: 2, second: -1}
    assert oids(db, name)[second] == renamed


def test_a_name_is_not_taken_while_a_held_resource_would_read_it_as_its_own(workspace, db, name):
    first, second = f"{name}_first", f"{name}_second"
    workspace.write(db.backend(canary=False), role("a", first))
    workspace.apply(expect=0)
    db.execute(f"DROP ROLE {first}")
    workspace.write(db.backend(canary=False), role("a", second), role("b", first))
    report = workspace.apply("--yes", expect=4)
    assert report[address("a")]["status"] == "Held"
    assert address("a") in report[address("b")]["message"]
    assert oids(db, name) == {}
    approve(workspace, "a")
    workspace.apply("--yes", expect=0)
    assert oids(db, name).keys() == {first, second}


@pytest.mark.parametrize("then", ["renamed", "removed"])
@pytest.mark.slow
def test_a_name_in_doubt_stays_claimed_until_it_is_settled(workspace, db, name, then):
    first, second, third = (f"{name}_{word}" for word in ("first", "second", "third"))
    with Proxy(HOST, db.server.port) as proxy:
        backend = db.backend(config={"port": proxy.port})
        workspace.write(backend, role("a", first, connection_limit=1))
        apply_with_a_lost_reply(workspace, proxy)
        made = oids(db, name)[first]
        # A run that can read nothing stores the edit, and settles nothing.
        workspace.write(backend, role("a", second, connection_limit=2))
        with proxy.inject(Reset(), when=lambda request: name.encode() in request.body):
            workspace.apply(expect=4)
        if then == "removed":
            db.execute(f"CREATE ROLE {second} CONNECTION LIMIT 2")
            workspace.write(backend)
            workspace.apply("--yes")
            assert db.roles(name) == {second: 2}
            return
        workspace.write(backend, role("a", third, connection_limit=3), role("b", first))
        workspace.apply("--yes")
        workspace.apply("--yes", expect=0)
    assert db.roles(name) == {third: 3, first: -1}
    assert oids(db, name)[third] == made


@pytest.mark.slow
def test_a_create_that_lands_after_the_one_under_a_new_name_is_reported(workspace, db, name):
    first, second = f"{name}_first", f"{name}_second"
    with Proxy(HOST, db.server.port) as proxy:
        backend = db.backend(config={"port": proxy.port})
        workspace.write(backend, role("a", first))
        with proxy.inject(Reset(), when=lambda request: b"CREATE ROLE" in request.body):
            workspace.apply()
        workspace.write(backend, role("a", second))
        workspace.apply(expect=0)
        db.execute(f"CREATE ROLE {first}")
        notes = workspace.plan()[address("a")]["notes"]
    assert any(first in note and "duplicate" in note for note in notes)


def schema(label, name, **envelope):
    config = {"name": name, "drop_cascade": True, **envelope.pop("config")}
    return resource(label, "postgresql_schema", config, **envelope)


def test_a_resource_that_is_renamed_with_no_alias_keeps_its_object(workspace, db, name):
    """Its create would land on the same schema, which the old row's delete would then drop."""
    here = {"database": db.name}
    workspace.write(db.backend(canary=False), schema("old", name, config=here))
    workspace.apply(expect=0)
    db.execute(f"CREATE TABLE {name}.orders AS SELECT 1")
    edited = schema("new", name, config=here | {"if_not_exists": False})
    workspace.write(db.backend(canary=False), edited)
    assert workspace.apply("--yes", expect=0).actions == {address("new"): "update"}
    assert db.execute(f"TABLE {name}.orders") == [(1,)]


def test_a_row_whose_object_another_resource_has_too_deletes_nothing(workspace, db, name):
    def declare(**resources):
        schemas = (
            schema(label, name, config={"database": db.name, **more}, lifecycle=UNPROTECTED)
            for label, more in resources.items()
        )
        workspace.write(db.backend(canary=False), *schemas)

    declare(first={})
    workspace.apply(expect=0)
    db.execute(f"CREATE TABLE {name}.orders AS SELECT 1")
    declare(first={}, second={}, third={"policy": {"usage": True}})
    workspace.apply(expect=0)
    declare(second={})
    report = workspace.apply("--yes")
    # The plugin does not read a policy, so the two cannot be shown to be one.
    assert report.statuses == {address("second"): "Synced", address("third"): "Held"}
    assert "may be the same object" in report[address("third")]["message"]
    assert db.execute(f"TABLE {name}.orders") == [(1,)]


def test_ids_that_are_equal_by_design_are_not_one_object(workspace, consul, name):
    one, two = keys("one", name, {"a": "1"}), keys("two", name, {"b": "2"}, lifecycle=UNPROTECTED)
    workspace.write(consul_backend(consul), one, two)
    workspace.apply(expect=0)
    workspace.write(consul_backend(consul), one | {"name": "renamed"})
    workspace.apply("--yes")
    assert workspace.apply("--yes", expect=0).statuses == {address("renamed"): "Synced"}
    assert consul.keys(name) == {"a": "1"}
