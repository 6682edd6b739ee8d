"""The life of a resource, through the real postgresql plugin on a real Postgres."""

import json
import shutil
from pathlib import Path

from testbed.command import document, eventually
from testbed.postgres import Postgres
from testbed.server import HOST
from testbed.terraform import plugin
from tests.providers.terraform.backends import (
    UNPROTECTED,
    Database,
    address,
    approve,
    consul_backend,
    keys,
    output,
    resource,
    role,
    stored_bytes,
)

EXAMPLE = Path(__file__).parents[3] / "examples" / "postgres"


def test_the_example_heals_a_dropped_role_and_its_database(workspace):
    shutil.copytree(
        EXAMPLE, workspace.manifests, dirs_exist_ok=True, ignore=shutil.ignore_patterns("plugins")
    )
    folder = workspace.manifests / "plugins/registry.opentofu.org/cyrilgdn/postgresql/1.26.0"
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.symlink_to(plugin("postgresql").parents[1])
    with Postgres() as server:
        db = Database(server, server.url())
        workspace.env |= {"PGHOST": HOST, "PGPORT": str(server.port)}
        workspace.env |= {"PGPASSWORD": "admin-secret", "SHOP_PASSWORD": "shop-secret"}
        with workspace.daemon("--interval", "1s") as daemon:
            daemon.wait_for("Synced")
            db.execute("DROP DATABASE shop WITH (FORCE)")
            db.execute("DROP ROLE shop")
            eventually(lambda: db.owner_of("shop") == "shop", timeout=90)
            assert db.has_password("shop", "shop-secret")
            daemon.wait_for("Synced")
            server.stop()
            daemon.wait_for("Unknown")
            server.start()
            daemon.wait_for("Synced")
            log = daemon.log()
    for secret in ("admin-secret", "shop-secret"):
        assert secret not in log and secret.encode() not in stored_bytes(workspace)


def test_a_role_is_created_changed_repaired_and_deleted_only_on_approval(workspace, db, name):
    workspace.write(db.backend(), role(name, connection_limit=3))
    entry = workspace.plan()[address(name)]
    assert (entry["action"], entry["notes"][0].partition(":")[0]) == ("create", "named")
    assert db.roles(name) == {}
    assert workspace.apply(expect=0)[address(name)]["outputs"]["connection_limit"] == 3

    db.execute(f"ALTER ROLE {name} CONNECTION LIMIT 9")
    entry = workspace.plan()[address(name)]
    assert entry["diff"] == [{"path": "config/connection_limit", "live": 9, "desired": 3}]
    workspace.write(db.backend(), role(name, connection_limit=4))
    workspace.apply(expect=0)
    assert db.roles(name) == {name: 4}

    workspace.write(db.backend())
    entry = workspace.plan()[address(name)]
    assert entry["losses"] == [{"id": entry["id"], "holdsData": True}]
    assert workspace.apply("--yes")[address(name)]["reason"] == "Protected"
    assert db.roles(name) == {name: 4}
    approve(workspace, name)
    workspace.apply("--yes", expect=0)
    assert db.roles(name) == {}
    assert workspace.status().statuses == {}


def test_a_replace_waits_for_approval_and_a_rename_touches_nothing(workspace, db, name):
    def database(label, encoding):
        return resource(label, "postgresql_database", {"name": name, "encoding": encoding}, name)

    def standing():
        columns = "oid, pg_encoding_to_char(encoding)"
        return db.execute(f"SELECT {columns} FROM pg_database WHERE datname = '{name}'")

    workspace.write(db.backend(), database("old", "UTF8"))
    workspace.apply(expect=0)
    before = standing()
    workspace.write(db.backend(), database("new", "LATIN1"))
    report = workspace.apply("--yes")
    assert report.statuses == {address("new"): "Held"}
    assert report[address("new")]["reason"] == "Protected", report.text
    assert [loss["holdsData"] for loss in workspace.plan()[address("new")]["losses"]] == [True]
    assert standing() == before
    approve(workspace, "new")
    workspace.apply("--yes", expect=0)
    assert [encoding for _, encoding in standing()] == ["LATIN1"]


def test_what_exists_is_adopted_only_if_equal_and_then_kept(workspace, db, name):
    same, other, ignored = f"{name}_same", f"{name}_other", f"{name}_ignored"
    for each in (same, other, ignored):
        db.execute(f"CREATE ROLE {each} CONNECTION LIMIT 5")
    workspace.write(
        db.backend(),
        # Without importId, it is looked for by its name all the same.
        resource(same, "postgresql_role", {"name": same, "connection_limit": 5}),
        role(other, connection_limit=1),
        role(ignored, {"ignore": ["/config/connection_limit"]}, connection_limit=1),
    )
    report = workspace.apply()
    assert report.statuses == {
        address(same): "Synced",
        address(other): "Conflict",
        address(ignored): "Synced",
    }
    workspace.write(db.backend())
    workspace.apply("--yes", expect=0)
    assert db.roles(name) == {same: 5, other: 5, ignored: 5}


def test_outputs_flow_to_and_from_dns(workspace, db, name, etcd):
    zone = f"{name}.test"
    dns = {"provider": "coredns", "endpoints": [etcd.url], "zones": [zone]}
    note = {"name": f"role.{zone}", "type": "TXT", "values": [output(name, "id")]}
    record = {"fromOutput": {"resource": "DnsRecord/note", "field": "values"}}
    workspace.write(
        db.backend(),
        document("Backend", "dns", dns),
        role(name),
        document("DnsRecord", "note", note),
        role(f"{name}_member", roles=record),
    )
    assert workspace.apply(expect=0)["DnsRecord/note"]["outputs"]["values"] == [name]
    assert db.execute(f"SELECT pg_has_role('{name}_member', '{name}', 'member')") == [(True,)]


def test_what_a_delete_only_resets_is_let_go(workspace, db, name):
    """The plugin still reads a grant after its delete, as one without privileges."""
    config = {"database": db.name, "schema": "public", "object_type": "schema"}
    config |= {"role": output(name, "name"), "privileges": ["CREATE"]}
    may_create = f"SELECT has_schema_privilege('{name}', 'public', 'CREATE')"
    grant = resource("grant", "postgresql_grant", config, lifecycle=UNPROTECTED)
    workspace.write(db.backend(), role(name), grant)
    assert workspace.apply(expect=0)[address("grant")]["notes"][0].startswith("blind")
    assert db.execute(may_create) == [(True,)]
    workspace.write(db.backend(), role(name))
    workspace.apply("--yes", expect=0)
    assert db.execute(may_create) == [(False,)]
    assert workspace.status().statuses == {address(name): "Synced"}


def test_errors_name_the_file_and_line_and_stop_only_their_resource(workspace, db, name):
    workspace.write(db.backend(), role(name), file="good.yaml")
    head = "apiVersion: reconciler/v1\nkind: TerraformResource\nname: {}\nspec:\n  type: {}\n"
    faults = {
        "type": ("postgresql_rol", "name: a", 5, "did you mean postgresql_role?"),
        "field": ("postgresql_role", "name: a\n    logn: true", 8, "did you mean login?"),
        "bool": ("postgresql_role", "name: a\n    login: maybe", 8, "true or false"),
        "missing": ("postgresql_role", "login: true", 6, "name: is required"),
        "plugin": ("postgresql_role", "name: a\n    connection_limit: -5", 8, "at least (-1)"),
    }
    for label, (type_, config, _, _) in faults.items():
        workspace.write(
            f"{head.format(label, type_)}  config:\n    {config}\n", file=f"{label}.yaml"
        )
    report = workspace.apply(expect=1)
    for label, (_, _, line, cause) in faults.items():
        entry = report[address(label)]
        assert entry["status"] == "Failed"
        assert f"{label}.yaml:{line}: " in entry["message"] and cause in entry["message"], entry
    assert db.roles(name) == {name: -1}


def test_new_settings_are_followed_while_they_lead_to_our_objects(workspace, db, name):
    workspace.write(db.backend(), role(name))
    workspace.apply(expect=0)
    workspace.write(db.backend(config={"password": "rotated"}), role(name, connection_limit=2))
    workspace.apply(expect=0)
    assert db.roles(name) == {name: 2}
    with Postgres() as server:
        other = Database(server, server.url())
        workspace.write(other.backend(), role(name, connection_limit=2))
        assert workspace.apply()[address(name)]["reason"] == "BackendChanged"
        assert other.roles(name) == {}


def test_a_membership_that_is_a_resource_of_its_own_stays(workspace, db, name):
    group, other = f"{name}_group", f"{name}_other"
    config = {"role": output(name, "name"), "grant_role": output(group, "name")}
    grant = resource("grant", "postgresql_grant_role", config)
    workspace.write(db.backend(), role(name), role(group), grant)
    workspace.apply(expect=0)
    db.execute(f"CREATE ROLE {other} ROLE {name}")
    entry = workspace.apply(expect=0)[address(name)]
    assert f"roles: {group} is left to {address('grant')}" in entry["notes"]
    memberships = (
        f"SELECT roleid::regrole::text FROM pg_auth_members WHERE member = '{name}'::regrole"
    )
    assert db.execute(memberships) == [(group,)]


def test_what_its_delete_leaves_on_purpose_is_let_go(workspace, db, name):
    workspace.write(db.backend(), role(name, UNPROTECTED, skip_drop_role=True))
    workspace.apply(expect=0)
    workspace.write(db.backend())
    workspace.apply("--yes", expect=0)
    assert (db.roles(name), workspace.status().statuses) == ({name: -1}, {})


def test_a_type_that_imports_what_does_not_exist_is_created_but_never_over_a_stranger(
    workspace, consul, name
):
    def prefix(label):
        config = {"path_prefix": f"{name}/{label}/", "subkeys": {"a": "declared"}}
        return resource(label, "consul_key_prefix", config, config["path_prefix"])

    foreign = dict.fromkeys(("theirs/b", "blind", "taken"), "foreign")
    for path, value in foreign.items():
        consul.put(f"{name}/{path}", value)
    # Nothing can look these up, but a read shows what their creates would overwrite.
    blind = keys("blind", name, {"blind": "declared"})
    taken = keys("taken", name, {"taken": "declared"}, lifecycle={"adopt": "always"})
    workspace.write(consul_backend(consul), prefix("new"), prefix("theirs"), blind, taken)
    statuses = workspace.apply().statuses
    assert {statuses[address(each)] for each in ("new", "taken")} == {"Synced"}
    assert {statuses[address(each)] for each in ("theirs", "blind")} == {"Conflict"}
    assert consul.keys(name) == foreign | {"new/a": "declared", "taken": "declared"}


def test_an_edit_that_empties_a_map_waits_and_a_repair_does_not(workspace, consul, name):
    def apply(subkeys):
        config = {"path_prefix": f"{name}/", "subkeys": dict.fromkeys(subkeys, "declared")}
        workspace.write(consul_backend(consul), resource(name, "consul_key_prefix", config))
        return workspace.apply("--yes")[address(name)]

    apply("abc")
    for number in range(12):
        consul.put(f"{name}/{number}", "by hand")
    assert (apply("ab")["status"], set(consul.keys(name))) == ("Synced", {"a", "b"})
    entry = apply("")
    assert (entry["reason"], set(consul.keys(name))) == ("Protected", {"a", "b"})
    losses = workspace.plan()[address(name)]["losses"]
    assert losses == [{"id": f"{entry['id']}/subkeys", "holdsData": True}]
    approve(workspace, name)
    assert (apply("")["status"], consul.keys(name)) == ("Synced", {})


def test_a_state_that_a_newer_plugin_stored_is_refused(workspace, db, name):
    workspace.write(db.backend(), role(name))
    workspace.apply(expect=0)
    export = workspace.run("state", "export", expect=0).json
    (row,) = export["owners"][0]["rows"]
    newer = json.loads(row["memo"]["object"]) | {"plugin": "newer", "schema_version": 9}
    row["memo"]["object"] = json.dumps(newer)
    (file := workspace.directory / "newer.json").write_text(json.dumps(export))
    workspace.database = f"sqlite:///{workspace.directory}/newer.db"
    workspace.run("state", "import", file, expect=0)
    workspace.write(db.backend(), role(name, connection_limit=1))
    assert "written by a newer plugin" in workspace.apply(expect=4)[address(name)]["message"]
    assert db.roles(name) == {name: -1}


def test_a_blind_object_is_not_pointed_at_somebodys_key_or_removed_unseen(workspace, consul, name):
    consul.put(f"{name}/theirs", "foreign")
    workspace.write(consul_backend(consul), keys("it", name, {"ours": "declared"}))
    workspace.apply(expect=0)
    base = shutil.copytree(workspace.manifests, workspace.directory / "base")
    workspace.write(consul_backend(consul), keys("it", name, {"theirs": "declared"}))
    assert workspace.apply("--yes").statuses == {address("it"): "Held"}
    assert consul.keys(name) == {"ours": "declared", "theirs": "foreign"}

    workspace.write(consul_backend(consul))
    assert workspace.plan("--base", base).statuses == {address("it"): "Unknown"}
