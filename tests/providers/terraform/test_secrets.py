"""No secret is stored or shown, and a changed one is applied all the same."""

import hashlib
import json
import shutil
from types import SimpleNamespace

import pytest

from reconciler.model.secrets import Secrets
from reconciler.providers.terraform.plugin.diagnostics import rejection_in
from tests.providers.terraform.backends import (
    UNPROTECTED,
    address,
    approve,
    backend,
    consul_backend,
    keys,
    resource,
    role,
    stored_bytes,
    vault_backend,
)


def assert_nowhere(secrets, workspace, *results):
    everything = stored_bytes(workspace).decode(errors="replace")
    everything += "".join(result.stdout + result.stderr for result in results)
    for secret in secrets:
        assert secret not in everything
        assert hashlib.sha256(secret.encode()).hexdigest() not in everything


def test_a_password_is_set_changed_and_removed_and_never_rewritten(workspace, db, name):
    literal, unflagged = f"{name}_literal", f"{name}_unflagged"
    fed = role(name, login=True, password={"fromEnv": "PASSWORD"})
    # The plugin does not take this attribute for a secret. The reference makes it one.
    path = role(unflagged, search_path=[{"fromEnv": "PASSWORD"}])
    workspace.write(db.backend(), fed, path, role(literal, login=True, password="typed-secret"))
    workspace.env["PASSWORD"] = "first_secret"
    results = [workspace.apply(expect=0), workspace.plan(expect=0)]
    assert set(results[-1].actions.values()) == {"none"}
    assert db.has_password(name, "first_secret") and db.has_password(literal, "typed-secret")

    workspace.env["PASSWORD"] = "second_secret"
    workspace.write(db.backend(), fed, path, role(literal, login=True, password=""))
    results += [workspace.plan(), workspace.apply(), workspace.run("history", expect=0)]
    assert [each["path"] for each in results[2][address(name)]["diff"]] == ["config/password"]
    removal = {"path": "config/password", "live": "(secret)", "desired": None}
    assert results[2][address(literal)]["diff"] == [removal]
    # The plugin accepts the removal, and leaves the password in force.
    assert db.has_password(literal, "typed-secret")
    assert [a for a, status in results[3].statuses.items() if status != "Synced"] == [
        address(literal)
    ]
    assert "former password is gone" in results[3][address(literal)]["message"]
    approve(workspace, literal)
    results += [workspace.apply(expect=0)]
    assert db.has_password(name, "second_secret")
    settings = db.execute(f"SELECT rolconfig FROM pg_roles WHERE rolname = '{unflagged}'")
    assert "search_path=second_secret" in settings[0][0]
    assert_nowhere(["first_secret", "second_secret", "typed-secret"], workspace, *results)


def test_secrets_that_are_not_read_back_or_write_only_are_written_once_for_each_change(
    workspace, vault, name
):
    data = {"fromEnv": "DATA"}
    given = {"mount": "secret", "name": f"{name}-given", "data_json": data}
    write_only = {"mount": "secret", "name": f"{name}-wo", "data_json_wo": data}
    workspace.write(
        vault_backend(vault.url),
        resource("given", "vault_kv_secret_v2", given),
        resource("wo", "vault_kv_secret_v2", write_only | {"data_json_wo_version": 1}),
    )
    results = []
    for version, value in enumerate(("first-secret", "second-secret"), 1):
        # With spaces, which the plugin takes out before it stores the value.
        workspace.env["DATA"] = json.dumps({"key": value}, indent=1)
        results += [workspace.apply(expect=0), workspace.apply(expect=0)]
        for each in (given, write_only):
            stored = vault.read(f"secret/data/{each['name']}")
            assert (stored["data"], stored["metadata"]["version"]) == ({"key": value}, version)
    assert_nowhere(["first-secret", "second-secret"], workspace, *results)


def test_an_edit_that_empties_a_secrets_json_is_held(workspace, vault, name):
    config = {"mount": "secret", "name": name, "data_json": {"fromEnv": "DATA"}}
    workspace.write(vault_backend(vault.url), resource("it", "vault_kv_secret_v2", config))
    for data in ({"user": "app", "key": "one", "old": "x"}, {"user": "app", "key": "two"}):
        workspace.env["DATA"] = json.dumps(data)
        workspace.apply(expect=0)

    workspace.env["DATA"] = "{}"
    for _ in range(2):
        assert workspace.apply("--yes").statuses == {address("it"): "Held"}
    assert vault.read(f"secret/data/{name}")["data"] == data
    approve(workspace, "it")
    workspace.apply(expect=0)
    assert not vault.read(f"secret/data/{name}")["data"]


def test_a_type_that_generates_a_secret_is_refused(workspace, vault, name):
    vault.write(f"sys/auth/{name}", type="approle")
    vault.write(f"auth/{name}/role/app", token_ttl=60)
    config = {"backend": name, "role_name": "app"}
    workspace.write(
        vault_backend(vault.url),
        resource(name, "vault_approle_auth_backend_role_secret_id", config),
    )
    entry = workspace.apply(expect=1)[address(name)]
    assert entry["status"] == "Failed" and "generates a secret (secret_id" in entry["message"]
    assert vault.read(f"auth/{name}/role/app/secret-id?list=true") is None


def test_an_object_is_deleted_where_a_secret_reference_put_it(workspace, db, name):
    """Without its `database`, the plugin would take the namesake in the default one."""
    config = {"name": name, "database": {"fromEnv": "DATABASE"}}
    workspace.env["DATABASE"] = db.name
    workspace.write(
        db.backend(canary=False),
        resource(name, "postgresql_schema", config, lifecycle=UNPROTECTED),
    )
    workspace.apply(expect=0)
    db.server.execute(f"CREATE SCHEMA {name}", db.server.url())
    workspace.write(db.backend(canary=False))
    workspace.apply("--yes", expect=0)
    count = f"SELECT count(*) FROM pg_namespace WHERE nspname = '{name}'"
    assert (db.execute(count), db.server.execute(count, db.server.url())) == ([(0,)], [(1,)])


def test_a_read_without_a_value_that_a_secret_fed_proves_no_absence(workspace, db, name):
    workspace.env["SCHEMA"] = "a_secret"
    workspace.write(db.backend(), role(name, search_path=[{"fromEnv": "SCHEMA"}]))
    workspace.apply(expect=0)
    db.execute(f"DROP ROLE {name}")
    assert workspace.plan().statuses == {address(name): "Drifted"}
    workspace.write(db.backend())
    entry = workspace.plan()[address(name)]
    assert entry["status"] == "Held" and "without its former search_path" in entry["message"]


@pytest.mark.parametrize(
    "secret", ["two  spaces\napart", "long-" + "x" * 2000], ids=["spaced", "long"]
)
def test_a_secret_that_a_plugins_error_quotes_is_masked_whole(secret):
    secrets = Secrets()
    secrets.add(secret)
    path = SimpleNamespace(steps=())
    error = SimpleNamespace(severity=1, summary="bad", detail=f"got {secret}", attribute=path)
    assert str(rejection_in([error], secrets)) == "bad: got (secret)"


def test_blocks_beside_a_secret_are_still_deleted(workspace, consul, name):
    def declare(**values):
        resources = [keys("it", name, values, lifecycle=UNPROTECTED)] if values else []
        workspace.write(consul_backend(consul), *resources)
        return workspace.apply("--yes", expect=0)

    workspace.env |= {"LONG": "first-secret", "SHORT": "q7z"}
    results = [declare(a={"fromEnv": "LONG"}, b="plain", c={"fromEnv": "SHORT"})]
    assert consul.keys(name) == {"a": "first-secret", "b": "plain", "c": "q7z"}
    workspace.env["LONG"] = "second-secret"
    results += [declare(a={"fromEnv": "LONG"}, c={"fromEnv": "SHORT"})]
    assert consul.keys(name) == {"a": "second-secret", "c": "q7z"}
    assert "key" not in results[-1][address("it")]["outputs"]
    assert_nowhere(["first-secret", "second-secret", '"q7z'], workspace, *results)
    declare()
    assert consul.keys(name) == {}


def test_an_id_that_is_a_hash_of_a_secret_is_no_output(workspace, tmp_path):
    config = {"filename": str(tmp_path / "key"), "content": {"fromEnv": "KEY"}}
    workspace.env["KEY"] = "a-guessable-secret"
    workspace.write(backend("local", {}), resource("key", "local_sensitive_file", config))
    result = workspace.apply(expect=0)
    assert result[address("key")]["outputs"]["filename"] == config["filename"]
    assert hashlib.sha1(b"a-guessable-secret").hexdigest() not in result.stdout


def test_without_its_database_an_unmarked_objects_former_secret_stays_hidden(
    workspace, consul, name
):
    def declare(**subkeys):
        config = {"path_prefix": f"{name}/", "subkeys": {"a": "plain", **subkeys}}
        workspace.write(
            consul_backend(consul), resource(name, "consul_key_prefix", config, f"{name}/")
        )

    workspace.env["PW"] = "former-secret"
    declare(pw={"fromEnv": "PW"})
    workspace.apply(expect=0)
    base = shutil.copytree(workspace.manifests, workspace.directory / "base")
    workspace.database = f"sqlite:///{workspace.directory}/new.db"

    declare()
    results = [workspace.plan("--base", base)]
    workspace.write(consul_backend(consul))
    results += [workspace.plan("--base", base)]
    assert [each.actions[address(name)] for each in results] == ["update", "delete"]
    declare()
    assert_nowhere(["former-secret"], workspace, *results, workspace.apply())
