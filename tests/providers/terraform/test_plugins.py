"""Finding a plugin, and surviving one that crashes, hangs or grows."""

import hashlib
import os
import shutil
import signal
import sys
import zipfile

import psycopg
import pytest

from reconciler.providers.terraform.plugin.binary import TARGET
from testbed.command import eventually
from testbed.terraform import plugin
from tests.providers.terraform.backends import (
    address,
    is_running,
    plugins_of,
    resource,
    role,
    vault_backend,
)


def test_a_plugin_that_cannot_be_used_is_a_clear_error_of_its_own_backend(workspace, db, name):
    real = plugin("postgresql")
    sha256 = hashlib.sha256(real.read_bytes()).hexdigest()
    packed = workspace.directory / "mirror/registry.opentofu.org/cyrilgdn/postgresql"
    packed.mkdir(parents=True)
    with zipfile.ZipFile(
        packed / f"terraform-provider-postgresql_1.26.0_{TARGET}.zip", "w"
    ) as file:
        file.write(real, real.name)
    mirrored = {"source": "cyrilgdn/postgresql", "version": "1.26.0", "mirror": "../mirror"}
    cases = {
        "good": ({"plugin": mirrored | {"sha256": sha256}}, ""),
        "missing": ({"plugin": {"path": "nowhere"}}, "nowhere cannot be read"),
        "version": ({"plugin": mirrored | {"version": "9.0"}}, "holds no cyrilgdn/postgresql 9.0"),
        "hash": ({"plugin": {"path": str(real), "sha256": "0" * 64}}, f"has the sha256 {sha256}"),
        "other": (
            {"plugin": {"path": shutil.which("true")}},
            "did not start as a Terraform plugin",
        ),
        "setting": ({"config": {"hots": "x"}}, "main.yaml:"),
        "canary": ({"canary": False}, "did you mean postgresql_schemas?"),
    }
    documents = []
    for label, (spec, _) in cases.items():
        backend = db.backend(**spec) | {"name": label}
        backend["spec"]["config"]["password"] = f"not-used-{len(documents)}"
        backend["spec"].setdefault("canary", {"type": "postgresql_schema"})
        documents += [backend, role(f"{name}_{label}") | {"backend": label}]
    workspace.write(*documents)
    report = workspace.apply()
    for label, (_, cause) in cases.items():
        assert cause in report[address(f"{name}_{label}")]["message"]
    assert list(db.roles(name)) == [f"{name}_good"]


def test_without_the_extra_manifests_are_checked_and_the_rest_says_what_to_install(
    workspace, db, name
):
    hide = "import sys; sys.modules.update(grpclib=None, msgpack=None, google=None)"
    workspace.program = [sys.executable, "-c", f"{hide}; import reconciler.cli as c; c.main()"]
    workspace.write(db.backend(), role(name))
    assert "TerraformResource" in workspace.run("schema", expect=0).stdout
    assert "pip install '.[terraform]'" in workspace.plan()[address(name)]["message"]


def test_a_plugin_that_dies_or_freezes_is_replaced_and_others_go_on(workspace, db, vault, name):
    policy = resource("policy", "vault_policy", {"name": name, "policy": "# nothing"}, name)
    workspace.write(db.backend(timeout="5s"), role(name) | {"backend": "postgresql"})

    with workspace.daemon("--interval", "500ms") as daemon:
        daemon.wait_for("Synced")
        (first,) = plugins_of(daemon.process.pid)
        os.kill(first, signal.SIGKILL)
        db.execute(f"ALTER ROLE {name} CONNECTION LIMIT 1")
        eventually(lambda: db.roles(name) == {name: -1}, timeout=90)
        daemon.wait_for("Synced")

        (second,) = eventually(lambda: plugins_of(daemon.process.pid))
        os.kill(second, signal.SIGSTOP)
        workspace.write(vault_backend(vault.url), policy | {"backend": "vault"}, file="vault.yaml")
        eventually(lambda: vault.read(f"sys/policies/acl/{name}"), timeout=90)
        db.execute(f"ALTER ROLE {name} CONNECTION LIMIT 1")
        eventually(lambda: db.roles(name) == {name: -1} and not is_running(second), timeout=90)
        last = plugins_of(daemon.process.pid)
        daemon.stop()
    eventually(lambda: not any(map(is_running, last)), "the plugins to end with the daemon")


def test_a_plugin_past_its_memory_limit_is_replaced(workspace, db, name):
    workspace.write(db.backend(memoryLimitMiB=1), role(name))
    seen = set()
    with workspace.daemon("--interval", "500ms") as daemon:
        daemon.wait_for("Synced")
        eventually(lambda: seen.update(plugins_of(daemon.process.pid)) or len(seen) > 3, timeout=90)
        assert sum(map(is_running, seen)) < len(seen)
        daemon.wait_for("Synced")


def test_a_long_apply_holds_up_no_repair_and_outlasts_an_edit_of_its_backend(workspace, db, name):
    slow = {"name": name, "database": db.name}
    workspace.write(db.backend(canary=False), role(name))
    with workspace.daemon("--interval", "500ms") as daemon, psycopg.connect(db.url) as blocker:
        daemon.wait_for("Synced")
        # Until this transaction ends, a create of the same schema waits for it.
        blocker.execute(f"CREATE SCHEMA {name}")
        schema = resource("slow", "postgresql_schema", slow)
        workspace.write(db.backend(canary=False), role(name), schema)
        eventually(lambda: daemon.report()[address("slow")]["reason"] == "InProgress", timeout=90)
        workspace.write(
            db.backend(canary=False, applyTimeout="1h"), role(name, connection_limit=2), schema
        )
        eventually(lambda: db.roles(name) == {name: 2}, timeout=90)
        assert daemon.report()[address("slow")]["reason"] == "InProgress"
        blocker.rollback()
        daemon.wait_for("Synced")
        assert "in doubt" not in workspace.run("history", expect=0).stdout
    assert db.execute(f"SELECT count(*) FROM pg_namespace WHERE nspname = '{name}'") == [(1,)]


@pytest.mark.slow
def test_an_apply_that_another_leader_settled_does_not_block_the_one_that_began_it(
    workspace, db, name
):
    workspace.database = db.url
    backend, slow = db.backend(canary=False), {"name": name, "database": db.name}
    workspace.write(backend)
    with workspace.daemon("--interval", "500ms") as first, psycopg.connect(db.url) as blocker:
        blocker.execute(f"CREATE SCHEMA {name}")
        schema = resource("slow", "postgresql_schema", slow, f"{db.name}.{name}")
        workspace.write(backend, schema)
        eventually(lambda: "create in progress" in workspace.run("history").stdout, timeout=90)
        os.kill(first.process.pid, signal.SIGSTOP)
        with workspace.daemon("--interval", "500ms") as second:
            try:
                eventually(lambda: "create in doubt" in workspace.run("history").stdout, timeout=90)
            finally:
                os.kill(first.process.pid, signal.SIGCONT)
            eventually(lambda: first.metric("leader") == 0, "the first replica to stand by")
            blocker.rollback()
            second.wait_for("Synced", timeout=90)
        db.execute(f"DROP SCHEMA {name}")
        workspace.write(backend, schema, role(name))
        eventually(lambda: db.roles(name), "the first replica to lead again", timeout=90)
        eventually(lambda: first.report()[address("slow")]["reason"] == "SeemsGone")
