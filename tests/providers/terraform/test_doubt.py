"""Creates whose answer is lost, and `import`, through the real vault plugin."""

import os
import signal

import pytest

from reconciler.conformance import Hang, LoseReply, Proxy, Reply, Reset
from testbed.command import document, eventually
from testbed.server import HOST
from tests.providers.terraform.backends import (
    UNPROTECTED,
    address,
    approve,
    backend,
    is_running,
    output,
    plugins_of,
    resource,
    role,
    vault_backend,
)


def writes(request):
    return request.method in ("POST", "PUT")


def entity(name):
    """Vault chooses its id and its name, so nothing can find it."""
    return resource(
        name, "vault_identity_entity", {"metadata": {"of": name}}, lifecycle=UNPROTECTED
    )


def entities(vault, name):
    ids = (vault.read("identity/entity/id?list=true") or {"keys": []})["keys"]
    return [id for id in ids if vault.read(f"identity/entity/id/{id}")["metadata"] == {"of": name}]


def test_a_named_object_is_ours_after_the_daemon_is_killed_in_its_create(
    workspace, vault, proxy, name
):
    mount = resource(name, "vault_mount", {"path": name, "type": "kv"}, name, lifecycle=UNPROTECTED)
    workspace.write(vault_backend(proxy.url), mount)
    with proxy.inject(Hang(landed=True), when=writes) as rule, workspace.daemon() as daemon:
        assert rule.struck.wait(90)
        (plugin,) = plugins_of(daemon.process.pid)
        os.kill(daemon.process.pid, signal.SIGKILL)
        eventually(lambda: not is_running(plugin), "the plugin to die with the daemon")
    accessor = vault.read(f"sys/mounts/{name}")["accessor"]
    assert workspace.apply(expect=0)[address(name)]["outputs"]["accessor"] == accessor
    # It counts as created, not adopted, so it goes with its manifest.
    workspace.write(vault_backend(proxy.url))
    workspace.apply("--yes", expect=0)
    assert vault.read(f"sys/mounts/{name}") is None


def test_a_blind_create_in_doubt_is_held_until_import_or_approve(workspace, vault, proxy, name):
    kept, redone = f"{name}-kept", f"{name}-redone"
    workspace.write(vault_backend(proxy.url), entity(kept), entity(redone))
    # After this answer the plugin would send it again, if that were left to it.
    with proxy.inject(LoseReply(instead=Reply(502, "{}")), when=writes):
        report = workspace.apply()
    assert set(report.statuses.values()) == {"Held"}
    assert "reconciler import" in report[address(kept)]["message"]
    (made,), (spare,) = entities(vault, kept), entities(vault, redone)
    vault.delete(f"identity/entity/id/{spare}")

    with workspace.daemon("--interval", "1s") as daemon:
        daemon.wait_for("Held")
        assert (entities(vault, kept), entities(vault, redone)) == ([made], [])
        workspace.run("import", "-f", "manifests", address(kept), made, expect=0)
        approve(workspace, redone)
        assert daemon.wait_for("Synced")[address(kept)]["outputs"]["id"] == made
    assert (entities(vault, kept), len(entities(vault, redone))) == ([made], 1)
    workspace.write(vault_backend(proxy.url))
    workspace.apply("--yes")
    assert entities(vault, kept) + entities(vault, redone) == []


def test_an_imported_object_counts_as_adopted(workspace, db, name):
    db.execute(f"CREATE ROLE {name} CONNECTION LIMIT 5")
    workspace.write(db.backend(), role(name, UNPROTECTED, connection_limit=6), role(f"{name}_2"))
    missing = workspace.run("import", "-f", "manifests", address(name), "nobody", expect=1)
    assert "nobody" in missing.stderr
    workspace.run("import", "-f", "manifests", address(name), name, expect=0)
    assert db.roles(name) == {name: 5}
    twice = workspace.run("import", "-f", "manifests", address(f"{name}_2"), name, expect=1)
    assert address(name) in twice.stderr
    workspace.apply(expect=0)
    workspace.write(db.backend(), role(f"{name}_2"))
    workspace.apply("--yes", expect=0)
    assert db.roles(name) == {name: 6, f"{name}_2": -1}


def test_a_strangers_object_that_made_our_create_fail_does_not_become_ours(
    workspace, vault, proxy, name
):
    vault.write(f"sys/auth/{name}", type="approle")
    path = f"auth/{name}/role/app"
    vault.write(path, token_ttl=60)
    config = {"backend": name, "role_name": "app", "token_ttl": 900}
    workspace.write(
        vault_backend(proxy.url), resource(name, "vault_approle_auth_backend_role", config, path)
    )
    with (
        proxy.inject(Reply(403, "{}"), when=writes) as create,
        proxy.inject(
            Reply(404, '{"errors": []}'),
            when=lambda request: not create.hits and path in request.path,
        ),
    ):
        assert workspace.apply().statuses == {address(name): "Conflict"}
    assert create.hits == 1
    assert workspace.apply().statuses == {address(name): "Conflict"}
    assert vault.read(path)["token_ttl"] == 60


@pytest.mark.parametrize("then", ["second", "third", None])
@pytest.mark.slow
def test_an_object_is_still_ours_after_a_rename_whose_reply_was_lost(workspace, db, name, then):
    def declare(suffix):
        named = f"{name}_{suffix}"
        one = resource(name, "postgresql_role", {"name": named}, named, lifecycle=UNPROTECTED)
        workspace.write(db.backend(config={"port": proxy.port}), *([one] if suffix else []))

    with Proxy(HOST, db.server.port) as proxy:
        declare("first")
        workspace.apply(expect=0)
        declare("second")
        # The rename lands, and nothing more can be read in this run.
        with (
            proxy.inject(LoseReply(), when=lambda request: b"COMMIT" in request.body) as lost,
            proxy.inject(Reset(), when=lambda _: lost.struck.is_set()),
        ):
            workspace.apply("--yes")
        assert list(db.roles(name)) == [f"{name}_second"]
        if then:
            declare(then)
            workspace.apply("--yes", expect=0)
            assert list(db.roles(name)) == [f"{name}_{then}"]
        declare(None)
        workspace.apply("--yes")
    assert db.roles(name) == {}


@pytest.mark.slow
def test_a_rename_to_a_strangers_name_never_makes_that_object_ours(workspace, db, name):
    def declare(named):
        one = resource(name, "postgresql_role", {"name": named}, named, lifecycle=UNPROTECTED)
        workspace.write(db.backend(), one)

    db.execute(f"CREATE ROLE {name}_theirs")
    declare(f"{name}_ours")
    workspace.apply(expect=0)
    declare(f"{name}_theirs")
    workspace.apply("--yes", expect=1)
    db.execute(f"DROP ROLE {name}_ours")
    workspace.write(db.backend())
    workspace.apply("--yes")
    assert list(db.roles(name)) == [f"{name}_theirs"]


def test_a_blind_create_that_was_rejected_and_corrected_says_how_to_go_on(workspace, db, name):
    def declare(privilege_on):
        config = {"role": "public", "database": db.name, "object_type": "schema"}
        config |= {"schema": privilege_on, "privileges": ["CREATE", "USAGE"]}
        workspace.write(db.backend(), resource("grant", "postgresql_grant", config))

    declare("pubilc")
    assert "pubilc" in workspace.apply()[address("grant")]["message"]
    declare("public")
    message = workspace.apply()[address("grant")]["message"]
    assert "pubilc" not in message and "never tried" in message
    assert f"reconciler approve {address('grant')}" in message
    approve(workspace, "grant")
    workspace.apply(expect=0)
    assert db.execute("SELECT has_schema_privilege('public', 'public', 'CREATE')") == [(True,)]


def test_after_a_lost_database_a_random_value_is_not_drawn_again(workspace, etcd, name):
    zone = f"{name}.test"
    dns = {"provider": "coredns", "endpoints": [etcd.url], "zones": [zone]}
    note = {"name": f"id.{zone}", "type": "TXT", "values": [output("id", "hex")]}
    workspace.write(
        backend("random", {}),
        document("Backend", "dns", dns),
        resource("id", "random_id", {"byte_length": 8}),
        document("DnsRecord", "note", note),
    )
    drawn = workspace.apply(expect=0)[address("id")]["outputs"]
    workspace.database = f"sqlite:///{workspace.directory}/new.db"
    for run in (workspace.plan, workspace.apply):
        assert run()[address("id")]["reason"] == "StateLost"
    workspace.run("import", "-f", "manifests", "--", address("id"), drawn["id"], expect=0)
    entry = workspace.apply(expect=0)["DnsRecord/note"]
    assert (entry["action"], entry["outputs"]["values"]) == ("none", [drawn["hex"]])


def test_objects_without_marks_hold_only_the_creates_that_would_make_another(workspace, db, name):
    db.execute(f"CREATE ROLE {name}")
    config = {"role": name, "database": db.name, "schema": "public", "object_type": "schema"}
    grant = resource("grant", "postgresql_grant", config | {"privileges": ["CREATE"]})
    workspace.write(
        db.backend(),
        backend("random", {}),
        *(each | {"backend": "postgresql"} for each in (role(name), grant)),
        resource("id", "random_id", {"byte_length": 8}, backend="random"),
    )
    statuses = workspace.apply().statuses
    assert statuses == {address(name): "Synced", address("grant"): "Synced", address("id"): "Held"}
