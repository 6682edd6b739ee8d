"""When a plugin's word that an object is gone is believed, on real Postgres and Vault."""

import pytest

from reconciler.conformance import Reply
from testbed.command import eventually
from tests.providers.terraform.backends import (
    UNPROTECTED,
    address,
    approve,
    resource,
    role,
    vault_backend,
)

NOT_FOUND = Reply(404, '{"errors": []}')


def reasons(report):
    return {e["address"].partition("/")[2]: e["reason"] for e in report.json["resources"]}


def test_without_a_canary_it_takes_an_import_id_and_a_sibling(workspace, db, name):
    named, unnamed, *siblings = (f"{name}_{letter}" for letter in "abcd")
    lone = resource("lone", "postgresql_database", {"name": name}, name)
    roles = map(role, (named, *siblings))
    without_id = resource(unnamed, "postgresql_role", {"name": unnamed})
    workspace.write(db.backend(canary=False), *roles, without_id, lone)
    workspace.apply(expect=0)
    db.execute(f"DROP ROLE {named}, {unnamed}")
    db.execute(f"DROP DATABASE {name} WITH (FORCE)")

    report = workspace.apply()
    assert [report[address(each)]["status"] for each in (unnamed, "lone")] == ["Held", "Held"]
    assert (set(db.roles(name)), db.owner_of(name)) == ({named, *siblings}, None)

    approve(workspace, unnamed, "lone")
    workspace.apply(expect=0)
    assert (len(db.roles(name)), db.owner_of(name)) == (4, "postgres")


def test_many_that_vanish_together_are_held_in_spite_of_the_canary(workspace, db, name):
    names = [f"{name}_{number}" for number in range(4)]
    workspace.write(db.backend(), *map(role, names))
    with workspace.daemon("--interval", "1s") as daemon:
        daemon.wait_for("Synced")
        db.execute(f"DROP ROLE {', '.join(names[:3])}")
        report = daemon.wait_for("Held", *map(address, names[:3]))
        assert {reasons(report)[each] for each in names[:3]} == {"ManyVanished"}
        assert list(db.roles(name)) == names[3:]
        workspace.run("approve", "--yes", "*", expect=0)
        daemon.wait_for("Synced")
    assert sorted(db.roles(name)) == names


def test_a_canary_that_has_changed_holds_both_a_create_and_a_repair(workspace, db, name):
    gone, altered, same = (f"{name}_{word}" for word in ("gone", "altered", "same"))
    workspace.write(db.backend(), role(gone), role(altered), role(same))
    workspace.apply(expect=0)
    db.execute(f"DROP ROLE {gone}; ALTER ROLE {altered} CONNECTION LIMIT 7; CREATE SCHEMA other")
    expected = {address(gone): "Held", address(altered): "Held", address(same): "Synced"}
    assert workspace.apply().statuses == expected
    assert db.roles(name) == {altered: 7, same: -1}
    approve(workspace, gone, altered)
    workspace.apply(expect=0)
    assert db.roles(name) == {gone: -1, altered: -1, same: -1}


@pytest.fixture
def secret(name):
    config = {"path": f"secret/{name}", "data_json": '{"key":"declared"}'}
    return resource(name, "vault_generic_secret", config, f"secret/{name}")


def test_no_false_answer_of_a_proxy_leads_to_a_write(workspace, vault, proxy, name, secret):
    workspace.write(vault_backend(proxy.url), secret)
    # The plugin takes some of these for absence, and crashes on the empty one.
    faults = (NOT_FOUND, Reply(200, ""), Reply(403, "{}"), Reply(200, "<html>", "text/html"))
    with workspace.daemon("--interval", "500ms") as daemon:
        for fault in faults:
            daemon.wait_for("Synced")
            with proxy.inject(
                fault, when=lambda request: request.method == "GET" and name in request.path
            ):
                eventually(
                    lambda: daemon.report().statuses[address(name)] in ("Held", "Unknown"),
                    timeout=90,
                )
        daemon.wait_for("Synced")
    assert vault.read(f"secret/metadata/{name}")["current_version"] == 1


def test_one_null_read_is_not_enough_even_with_a_canary(workspace, vault, proxy, name, secret):
    canary = {"type": "vault_auth_backend", "config": {"path": "token"}}
    workspace.write(vault_backend(proxy.url, canary=canary), secret)
    workspace.apply(expect=0)
    with proxy.inject(
        NOT_FOUND, when=lambda request: f"data/{name}" in request.path, nth=1
    ) as rule:
        assert workspace.plan(expect=0).actions == {address(name): "none"}
    assert rule.hits == 1
    vault.delete(f"secret/metadata/{name}")
    workspace.apply(expect=0)
    assert vault.read(f"secret/data/{name}")["data"] == {"key": "declared"}


def test_an_object_that_reappears_is_reported(workspace, vault, proxy, name):
    workspace.write(vault_backend(proxy.url), resource(name, "vault_identity_entity", {}))
    first = workspace.apply(expect=0)[address(name)]["outputs"]["id"]
    with proxy.inject(NOT_FOUND, when=lambda request: first in request.path):
        assert workspace.apply().statuses == {address(name): "Held"}
        approve(workspace, name)
        second = workspace.apply(expect=0)[address(name)]["outputs"]["id"]
    entry = workspace.apply(expect=0)[address(name)]
    assert entry["outputs"]["id"] == second != first
    assert any(first in note and "reappeared" in note for note in entry["notes"])
    assert vault.read(f"identity/entity/id/{first}")


def test_a_policy_which_always_reads_as_present(workspace, vault, proxy, name):
    """It is created if new, never overwritten if foreign, repaired if deleted, and let go."""
    rules = 'path "a" { capabilities = ["read"] }'
    theirs = f"{name}-theirs"
    vault.write(f"sys/policies/acl/{theirs}", policy=rules.replace("read", "list"))
    policies = (resource(n, "vault_policy", {"name": n, "policy": rules}) for n in (name, theirs))
    backend = vault_backend(proxy.url) | {"lifecycle": {"protect": False}}
    workspace.write(backend, *policies)
    with proxy.inject(Reply(403, "{}"), when=lambda r: r.method == "GET" and name in r.path):
        assert set(workspace.plan().statuses.values()) == {"Unknown"}
    assert workspace.apply().statuses == {address(name): "Synced", address(theirs): "Conflict"}
    vault.delete(f"sys/policies/acl/{name}")
    workspace.apply()
    assert vault.read(f"sys/policies/acl/{name}")["policy"] == rules
    workspace.write(backend)
    workspace.apply("--yes", expect=0)
    assert vault.read(f"sys/policies/acl/{name}") is None
    assert "list" in vault.read(f"sys/policies/acl/{theirs}")["policy"]


def test_a_delete_is_believed_only_once_the_object_has_changed(workspace, vault, proxy, name):
    """Vault only flags a deleted version, and the plugin goes on reading it."""
    config = {"mount": "secret", "name": name, "data_json": '{"key":"declared"}'}
    flagged = resource(name, "vault_kv_secret_v2", config, lifecycle=UNPROTECTED)
    workspace.write(vault_backend(proxy.url), flagged)
    workspace.apply(expect=0)
    vault.write(f"secret/metadata/{name}", max_versions=5)
    workspace.write(vault_backend(proxy.url))
    with proxy.inject(Reply(204), when=lambda request: request.method == "DELETE", nth=1) as rule:
        workspace.apply("--yes", expect=0)
    assert (rule.hits, vault.read(f"secret/data/{name}")) == (1, None)


def test_a_delete_that_fails_or_is_faked_and_a_false_read_do_not_forget_the_object(
    workspace, vault, proxy, name, secret
):
    other = resource(
        "other", "vault_generic_secret", {"path": f"secret/{name}-other", "data_json": "{}"}
    )
    workspace.write(vault_backend(proxy.url), secret | {"lifecycle": UNPROTECTED}, other)
    workspace.apply(expect=0)
    workspace.write(vault_backend(proxy.url), other)
    for answer in (Reply(403, "{}"), Reply(204)):
        with (
            proxy.inject(answer, when=lambda request: request.method == "DELETE") as delete,
            proxy.inject(NOT_FOUND, when=lambda r, delete=delete: delete.hits and name in r.path),
        ):
            assert workspace.apply("--yes").statuses[address(name)] == "Held"
    workspace.apply("--yes", expect=0)
    assert vault.read(f"secret/data/{name}") is None


def test_an_id_that_the_backend_chose_proves_no_absence(workspace, vault, proxy, name):
    def entities():
        ids = vault.read("identity/entity/id?list=true")["keys"]
        found = (vault.read(f"identity/entity/id/{id}") for id in ids)
        return {each["metadata"][name]: each["id"] for each in found if name in str(each)}

    for label in "ab":
        vault.write("identity/entity", metadata={name: label})
    made = entities()
    resources = (
        resource(label, "vault_identity_entity", {"metadata": {name: label}}, id)
        for label, id in made.items()
    )
    workspace.write(vault_backend(proxy.url), *resources)
    for _ in ("before it is adopted", "and after"):
        with proxy.inject(NOT_FOUND, when=lambda request: made["b"] in request.path):
            assert workspace.apply().statuses == {address("a"): "Synced", address("b"): "Held"}
        workspace.apply(expect=0)
    assert entities() == made
