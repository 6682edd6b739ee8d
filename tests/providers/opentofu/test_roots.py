"""Root modules on the real tofu, with its plugins for Postgres and Vault."""

import json

import pytest

from reconciler.conformance import HttpProxy, Reply
from testbed.command import document, eventually
from testbed.vault import Vault
from tests.providers.opentofu.stories import (
    FIRST,
    MEMBER,
    kill_between_two_creates,
    output,
    role,
    roles,
    vault_at,
)

pytestmark = pytest.mark.timeout(600)


def test_watching_shows_drift_and_writes_nothing(estate, workspace):
    variable = 'variable "password" { sensitive = true }'
    estate.write(estate.postgresql, variable, roles(estate, "a", "b", password="var.password"))
    estate.by_hand("init")
    estate.by_hand("apply", "-auto-approve", f"-state={estate.state}", password="first-secret")
    estate.postgres.execute(f"ALTER ROLE {estate.name}_a CONNECTION LIMIT 9")
    workspace.env["PASSWORD"] = "second-secret"
    estate.declare(lifecycle={"mode": "observe"}, vars={"password": {"fromEnv": "PASSWORD"}})
    before = (
        estate.state.read_bytes(),
        estate.state.stat().st_mtime_ns,
        set(estate.infra.rglob("*")),
    )

    report = workspace.apply("--yes")

    assert estate.seen(report) == dict.fromkeys(map(role, "ab"), ("Drifted", "ObserveOnly"))
    diff = {d["path"]: (d["live"], d["desired"]) for d in report[MEMBER + role("a")]["diff"]}
    assert diff == {"connection_limit": (9, 5), "password": ("(secret)", "(secret)")}
    assert estate.roles() == {"a": 9, "b": 5}
    after = estate.state.read_bytes(), estate.state.stat().st_mtime_ns, set(estate.infra.rglob("*"))
    assert after == before
    assert "-secret" not in report.text + report.stderr
    assert estate.leaks("first-secret") == estate.leaks("second-secret") == []

    estate.write('\nresource "terraform_data" "x" { input = = 1 }', file="live/typo.tf")
    broken = workspace.plan()["TerraformRoot/prod"]
    assert broken["status"] == "Failed" and "typo.tf:2: " in broken["message"]


def test_it_deploys_and_heals_and_destroys_only_what_is_approved(estate, workspace, postgres_url):
    backend = 'terraform {\n backend "pg" {}\n}'
    estate.write(backend, estate.postgresql, roles(estate, "a", "b", "c"))
    connection = f"{postgres_url}?sslmode=disable"
    estate.declare(local=False, backendConfig={"conn_str": connection})
    assert estate.seen(workspace.apply("--yes"))["state"] == ("Held", "StateMissing")
    assert estate.roles() == {}

    estate.approve("state")
    workspace.apply(expect=0)
    assert estate.roles() == {"a": 5, "b": 5, "c": 5}

    estate.postgres.execute(f"ALTER ROLE {estate.name}_a CONNECTION LIMIT 9")
    estate.postgres.execute(f"DROP ROLE {estate.name}_b")
    assert workspace.apply(expect=0)[MEMBER + role("b")]["action"] == "create"
    assert estate.roles() == {"a": 5, "b": 5, "c": 5}

    new = 'resource "terraform_data" "new" {}'
    estate.write(backend, estate.postgresql, roles(estate, "a", "b"), new)
    report = workspace.apply("--yes")
    assert estate.seen(report) == {role("c"): ("Held", "Protected")}
    assert report[MEMBER + "terraform_data.new"]["action"] == "create"
    assert estate.roles() == {"a": 5, "b": 5, "c": 5}

    estate.approve(role("c"))
    deleted = workspace.apply(expect=0)[MEMBER + role("c")]
    assert deleted["action"] == "delete"
    assert deleted["losses"] == [{"id": f"prod/{role('c')}", "holdsData": True}]
    assert estate.roles() == {"a": 5, "b": 5}
    estate.by_hand("init", f"-backend-config=conn_str={connection}")
    estate.by_hand("plan", "-detailed-exitcode")

    workspace.run("destroy", "-f", "manifests", "--yes", expect=0)
    assert estate.roles() == {"a": 5, "b": 5}


def test_a_false_gone_drops_nothing_from_the_state(estate, workspace):
    with Vault() as vault, HttpProxy(vault.url) as proxy:
        provider = vault_at(proxy)
        provider += 'resource "vault_auth_backend" "lied_about" { type = "userpass" }'
        other = 'resource "terraform_data" "other" {}'
        estate.write(provider)
        estate.by_hand("init")
        estate.by_hand("apply", "-auto-approve", f"-state={estate.state}")
        estate.write(provider, other)
        estate.declare()

        def reads_it(request):
            return request.method == "GET" and "/auth" in request.path and "sys/" in request.path

        with proxy.inject(Reply(404, '{"errors":[]}'), when=reads_it):
            held = {"vault_auth_backend.lied_about": ("Held", "SeemsGone")}
            assert estate.seen(workspace.apply("--yes")) == held
            assert estate.stored() == {"lied_about", "other"}

            # Its create fails, since it exists. tofu itself would now have forgotten it.
            estate.approve("vault_auth_backend.lied_about")
            assert estate.seen(workspace.apply("--yes")) == held
            assert estate.stored() == {"lied_about", "other"}
        estate.by_hand("plan", "-detailed-exitcode", f"-state={estate.state}")


def test_after_a_kill_it_imports_what_it_made_clears_its_lock_and_holds_the_rest(
    estate, workspace, consul, to_consul, states
):
    made, doubted = kill_between_two_creates(estate, consul, to_consul, states)

    report = workspace.apply("--yes")

    address = "consul_acl_token.doubted"
    assert estate.seen(report) == {address: ("Held", "CreateInDoubt")}
    assert f"tofu import {address} ID" in report[MEMBER + address]["message"]
    assert not states.lock

    estate.declare(local=False, name="renamed")
    entry = workspace.apply("--yes")[f"TerraformInstance/renamed/{address}"]
    assert (entry["status"], entry["reason"]) == ("Held", "CreateInDoubt")
    estate.by_hand("import", address, *consul.tokens(doubted))
    estate.by_hand("plan", "-detailed-exitcode")
    assert len(consul.tokens(made)) == len(consul.tokens(doubted)) == 1


def test_a_state_of_another_lineage_is_held_until_it_is_approved(estate, workspace):
    estate.existing(FIRST)
    estate.declare(lifecycle={"mode": "observe"})
    workspace.apply(expect=0)
    estate.state.write_text(json.dumps(json.loads(estate.state.read_text()) | {"lineage": "new"}))

    assert estate.seen(workspace.apply("--yes"))["state"] == ("Held", "BackendChanged")
    assert f"approve {MEMBER}state" in workspace.run("explain", f"{MEMBER}state").stdout
    estate.approve("state")
    assert estate.seen(workspace.apply(expect=0)) == {}


def test_a_slow_root_delays_no_other_and_a_delete_has_its_grace(estate, workspace):
    """The slow root's program waits for a file. The other's commands are noted."""
    gate, log = workspace.directory / "gate", workspace.directory / "commands"
    script = workspace.directory / "tofu"
    script.write_text(
        f"""#!/bin/sh
        if [ -e "${{1#-chdir=}}/slow.tf" ]
        then until [ -e {gate} ]; do sleep 0.2; done
        else echo "$2" >> {log}
        fi
        exec {estate.program} "$@"
        """
    )
    script.chmod(0o755)
    estate.existing(FIRST, 'resource "terraform_data" "old" {}')
    estate.write(FIRST, 'resource "terraform_data" "new" {}')
    estate.write("locals {}", file="slow/slow.tf")
    estate.program, state = script, workspace.directory / "slow.tfstate"
    other = {"dir": "../infra/slow", "state": str(state)}
    estate.declare(document("TerraformRoot", "slow", other), lifecycle={"protect": False})

    with workspace.daemon("--interval", "1s", "--prune-grace", "1h") as daemon:
        daemon.wait_for("Synced", MEMBER + "terraform_data.new", timeout=120)
        log.write_text("")
        eventually(lambda: log.read_text().endswith("plan\n" * 3), "quiet passes", timeout=120)
        report = daemon.report()
        assert "init" not in log.read_text()
        assert report["TerraformRoot/slow"]["reason"] == "Planning"
        assert report[MEMBER + "terraform_data.old"]["reason"] == "Grace"
        assert estate.stored() == {"first", "old", "new"}

        # A quiet plan is not read again, so it has to be told from one that is not quiet.
        state = json.loads(estate.state.read_text())
        state["resources"] = [each for each in state["resources"] if each["name"] != "first"]
        estate.state.with_name("edited").write_text(json.dumps(state))
        estate.state.with_name("edited").replace(estate.state)
        daemon.wait_for("Held", MEMBER + "terraform_data.first", timeout=120)
        gate.touch()
        daemon.wait_for("Synced", "TerraformInstance/slow/state", timeout=120)
        daemon.stop()


def test_a_daemon_passes_outputs_on_and_replaces_only_what_is_approved(estate, workspace):
    source = """
        resource "random_password" "db" {
          length  = %d
          special = false
        }
        output "name" { value = "%s" }
        output "password" {
          value     = random_password.db.result
          sensitive = true
        }
    """
    estate.write(source % (24, "first"))
    estate.by_hand("init")
    estate.by_hand("apply", "-auto-approve", f"-state={estate.state}")
    user = """
        variable "name" {}
        variable "password" { sensitive = true }
        resource "terraform_data" "user" { input = [var.name, var.password] }
    """
    estate.write(user, file="user/main.tf")
    state = workspace.directory / "user.tfstate"
    variables = {"name": output("name"), "password": output("password")}
    spec = {"dir": "../infra/user", "state": str(state), "vars": variables}
    estate.declare(document("TerraformRoot", "user", spec))

    def read(file):
        text = file.read_text()
        assert text.endswith("}\n"), "tofu empties a state file before it writes it again"
        return json.loads(text)

    def password():
        return read(estate.state)["outputs"]["password"]["value"]

    def passed_on(name):
        (resource,) = read(state)["resources"]
        assert resource["instances"][0]["attributes"]["input"]["value"] == [name, password()]
        return True

    with workspace.daemon("--interval", "1h") as daemon:
        daemon.wait_for("Held", "TerraformInstance/user/state", timeout=120)
        workspace.run("approve", "--yes", "TerraformInstance/user/state", expect=0)
        daemon.wait_for("Synced", timeout=120)
        assert passed_on("first")
        old = password()

        estate.write(source % (32, "second"))
        daemon.wait_for("Held", MEMBER + "random_password.db", timeout=120)
        assert password() == old
        estate.approve("random_password.db")
        eventually(lambda: passed_on("second"), "the new outputs", timeout=120)
        shown = daemon.wait_for("Synced", timeout=120).text + daemon.log()
        daemon.stop()
    assert len(password()) == 32
    for secret in (old, password()):
        assert secret not in shown and estate.leaks(secret) == []
