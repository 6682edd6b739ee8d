"""A root among the other parts: Git, previews, DNS, Kubernetes, and the program `terraform`."""

import json
import shutil
from base64 import b64decode

import pytest

from reconciler.conformance import HttpProxy, LoseReply, Reply
from testbed.command import Workspace, document, eventually
from testbed.git import GitServer
from testbed.kubernetes import ApiServer
from testbed.terraform import terraform_program
from testbed.vault import Vault
from tests.providers.opentofu.stories import (
    FIRST,
    MEMBER,
    consul_at,
    kill_between_two_creates,
    output,
    role,
    roles,
    token,
    vault_at,
)

pytestmark = pytest.mark.timeout(900)

PASSWORD = """
    resource "random_password" "db" {
      length  = 24
      special = false
    }
    output "password" {
      value     = random_password.db.result
      sensitive = true
    }
"""


def test_outputs_flow_both_ways_and_a_password_leaves_no_trace(
    estate, workspace, etcd, coredns, consul, tmp_path
):
    zone = f"{estate.name}.example.test"
    module = f"""
        variable "gateway" {{ default = [] }}
        resource "consul_keys" "gateway" {{
          key {{
            path  = "{estate.name}/gateway"
            value = join(",", var.gateway)
          }}
        }}
        output "address" {{ value = "192.0.2.7" }}
    """
    estate.existing(consul_at(consul), module, PASSWORD)
    password = json.loads(estate.state.read_text())["outputs"]["password"]["value"]
    arguments, wrapper = workspace.directory / "arguments", workspace.directory / "tofu"
    wrapper.write_text(f'#!/bin/sh\necho "$@" >> {arguments}\nexec {estate.program} "$@"')
    wrapper.chmod(0o755)
    estate.program = wrapper

    def record(name, value, type="A"):
        spec = {"name": f"{name}.{zone}", "type": type, "values": [value]}
        return document("DnsRecord", name, spec)

    def kubernetes(kind, name, **body):
        body |= {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}
        return document("KubernetesObject", kind.lower(), {"object": body})

    with ApiServer() as cluster:
        kubeconfig = cluster.write_kubeconfig(tmp_path / "kubeconfig", namespace="default")
        url = {"fromParts": ["postgres://app:", output("password"), "@db"]}
        others = (
            document(
                "Backend", "dns", {"provider": "coredns", "endpoints": [etcd.url], "zones": [zone]}
            ),
            document(
                "Backend", "cluster", {"provider": "kubernetes", "kubeconfig": str(kubeconfig)}
            ),
            record("gateway", "192.0.2.1"),
            record("db", output("address")),
            kubernetes("Secret", "db", stringData={"password": output("password")}),
            kubernetes("ConfigMap", "db", data={"url": url}),
        )
        gateway = {"gateway": output("values", "DnsRecord/gateway")}
        estate.declare(*others, vars=gateway)

        def stored():
            data = cluster.get("/api/v1/namespaces/default/secrets/db")["data"]
            return b64decode(data["password"]).decode()

        with workspace.daemon("--interval", "1h", "--log-level", "debug") as daemon:
            daemon.wait_for("Synced", "KubernetesObject/secret", "DnsRecord/db", timeout=200)
            daemon.wait_for("Synced", timeout=200)
            assert stored() == password
            assert coredns.resolve(f"db.{zone}") == ["192.0.2.7"]
            assert consul.keys(estate.name) == {"gateway": "192.0.2.1"}
            settings = "/api/v1/namespaces/default/configmaps/db"
            cluster.patch(settings, {"data": {"url": "edited"}})
            eventually(lambda: password in cluster.get(settings)["data"]["url"], "the repair")
            shown = daemon.report().text + daemon.get("/api/v1/history").text + daemon.log()
            daemon.stop()

        named = record("named", "192.0.2.2")
        named["spec"]["name"] = {"fromParts": [output("password"), f".{zone}"]}
        estate.declare(*others, named, vars=gateway)
        report = workspace.apply(expect=1)
    assert "cannot be part of a name" in report["DnsRecord/named"]["message"]
    assert password not in shown + report.text + report.stderr
    assert estate.leaks(password) == estate.leaks(password.lower()) == []
    assert not list((workspace.directory / "tmp").iterdir())


def test_it_deploys_from_git_and_a_preview_shows_the_change(estate, workspace, tmp_path):
    estate.existing(estate.postgresql, roles(estate, "a", "b"))
    estate.declare()
    clone, base = Workspace(tmp_path / "clone"), tmp_path / "base"

    def push():
        shutil.copytree(workspace.manifests, clone.manifests, dirs_exist_ok=True)
        unshared = shutil.ignore_patterns(".terraform")
        shutil.copytree(
            estate.infra, clone.directory / "infra", ignore=unshared, dirs_exist_ok=True
        )
        return git.push(clone.directory)

    with GitServer(tmp_path / "git") as git:
        push()
        shutil.copytree(clone.directory, base)
        with workspace.daemon("--git", git.url, "--git-interval", "1s") as daemon:
            daemon.wait_for("Synced", MEMBER + role("a"), timeout=200)
            estate.write(estate.postgresql, roles(estate, "a", "b", "c"))
            workspace.run("wait", "--revision", push(), expect=0)
            assert estate.roles() == {"a": 5, "b": 5, "c": 5}

            estate.write(estate.postgresql, roles(estate, "a", "c", "d"))
            before = estate.state.read_bytes()
            preview = ("plan", "-f", "manifests", "--base", base / "manifests", "-o", "markdown")
            markdown = workspace.run(*preview).stdout
            assert role("b") in markdown.partition("Deleted or replaced")[2], markdown
            assert role("d") in markdown and role("a") not in markdown
            assert estate.state.read_bytes() == before

            assert "Held" in workspace.run("wait", "--revision", push(), expect=1).stdout
            assert set(estate.roles()) == set("abc")
            estate.approve(role("b"))
            eventually(lambda: set(estate.roles()) == set("acd"), "the deploy", timeout=400)
            daemon.stop()


def test_terraform_heals_and_leaves_out_what_waits(estate, workspace, postgres_url):
    estate.program = terraform_program()
    backend = 'terraform {\n backend "pg" {}\n}'
    connection = f"{postgres_url}?sslmode=disable"

    def module(version, *keys):
        data = f"""
            resource "terraform_data" "replaced" {{ triggers_replace = {version} }}
            resource "terraform_data" "user" {{ input = terraform_data.replaced.id }}
            variable "password" {{ sensitive = true }}
        """
        estate.write(backend, estate.postgresql, roles(estate, *keys), data)

    module(1, "a", "b", "c")
    estate.declare(local=False, backendConfig={"conn_str": connection}, vars={"password": "x"})
    assert estate.seen(workspace.apply("--yes"))["state"] == ("Held", "StateMissing")
    estate.approve("state")
    workspace.apply(expect=0)

    estate.postgres.execute(f"DROP ROLE {estate.name}_a")
    module(2, "a", "b", "c", "d")
    assert estate.seen(workspace.apply("--yes")) == {
        "terraform_data.replaced": ("Held", "Protected"),
        "terraform_data.user": ("Failed", "DependsOnUnapplied"),
    }
    assert set(estate.roles()) == set("abcd")

    estate.approve("terraform_data.replaced")
    workspace.apply(expect=0)
    estate.by_hand("init", f"-backend-config=conn_str={connection}")
    estate.by_hand("plan", "-detailed-exitcode", password="x")


def test_terraform_imports_and_unlocks_after_a_kill(estate, workspace, consul, to_consul, states):
    estate.program = terraform_program()
    made, _ = kill_between_two_creates(estate, consul, to_consul, states)

    report = workspace.apply("--yes")

    assert estate.seen(report) == {"consul_acl_token.doubted": ("Held", "CreateInDoubt")}
    assert consul.tokens(made)[0].encode() in states.state and not states.lock


def test_a_change_that_comes_back_after_each_apply_ends_the_run(estate, workspace):
    estate.existing('resource "terraform_data" "now" { input = timestamp() }')
    estate.declare()
    assert estate.seen(workspace.apply(expect=1)) == {
        "terraform_data.now": ("Failed", "NeverSettles")
    }


def test_the_path_of_the_copy_is_never_written(estate, workspace):
    estate.existing('resource "terraform_data" "here" { input = path.cwd }')
    before = estate.state.read_bytes()
    estate.declare()
    assert estate.seen(workspace.apply()) == {"terraform_data.here": ("Unknown", "OnlyInCopy")}
    assert estate.state.read_bytes() == before


def test_an_unprotected_delete_goes_ahead_after_its_grace(estate, workspace):
    estate.existing(FIRST, 'resource "terraform_data" "old" {}')
    estate.write(FIRST)
    estate.declare(lifecycle={"protect": False})
    with workspace.daemon("--interval", "1h", "--prune-grace", "3s") as daemon:
        eventually(lambda: "deleted" in daemon.log(), "the delete", timeout=200)
        daemon.stop()
    assert estate.stored() == {"first"}


def test_an_edit_of_the_backend_leaves_a_running_apply_its_lock(estate, workspace, states):
    began, gate = workspace.directory / "began", workspace.directory / "gate"
    waits = f"""
        resource "terraform_data" "waits" {{
          provisioner "local-exec" {{
            command = "touch {began}; until [ -e {gate} ]; do sleep 1; done"
          }}
        }}
    """
    estate.existing(states.backend, FIRST)
    estate.write(states.backend, FIRST, waits)
    estate.declare(local=False)
    with workspace.daemon("--interval", "1h") as daemon:
        eventually(began.exists, "the create", timeout=200)
        lock = states.lock
        estate.env["EDITED"] = "yes"
        estate.declare(local=False)
        daemon.wait_for("Pending", "TerraformRoot/prod", timeout=200)
        assert states.lock == lock
        gate.touch()
        daemon.wait_for("Synced", timeout=200)
        daemon.stop()
    assert states.refusals == 0 and b'"waits"' in states.state


def test_another_module_is_not_applied_to_this_state_unasked(estate, workspace):
    estate.existing(FIRST)
    estate.write('resource "terraform_data" "other" {}')
    estate.declare(lifecycle={"protect": False})
    assert estate.seen(workspace.apply("--yes"))["state"] == ("Held", "OtherModule")
    assert estate.stored() == {"first"}
    estate.approve("state")
    workspace.apply("--yes", expect=0)
    assert estate.stored() == {"other"}


def test_a_rename_makes_no_second_object_and_a_bad_file_is_named(estate, workspace):
    random = 'variable "v" {{ default = 1 }}\nresource "random_id" "{}" {{ byte_length = 4 }}'
    estate.existing(FIRST, random.format("old"))
    estate.write(FIRST, random.format("new"))
    estate.declare()
    assert estate.seen(workspace.apply("--yes"))["random_id.new"] == ("Held", "MaybeRenamed")
    assert estate.stored() == {"first", "old"}

    estate.write("v = unquoted", file="prod.tfvars")
    estate.declare(varFiles=["../infra/prod.tfvars"])
    assert workspace.plan()[MEMBER + "state"]["message"].startswith("prod.tfvars:1: ")


def test_files_that_only_a_variable_names_are_not_taken_for_missing(estate, workspace, consul):
    keys = f"""
        variable "from" {{}}
        resource "consul_key_prefix" "files" {{
          path_prefix = "{estate.name}/"
          subkeys     = {{ for each in fileset(var.from, "*") : each => "x" }}
        }}
    """
    estate.write("", file="common/a")
    estate.write('from = "../common"', file="live/terraform.tfvars")
    estate.existing(consul_at(consul), keys)
    estate.declare()
    workspace.apply(expect=0)
    assert consul.keys(estate.name) == {"a": "x"}


def test_a_remote_module_that_looks_outside_the_copy_fails_the_root(estate, workspace, tmp_path):
    files = 'output "files" { value = fileset("${path.root}/../common", "*") }'
    estate.write(files, file="remote/main.tf")
    estate.write("", file="common/a")
    archive = shutil.make_archive(tmp_path / "remote", "zip", estate.infra / "remote")
    module = f"""
        module "m" {{ source = "file://{archive}" }}
        resource "terraform_data" "files" {{ input = module.m.files }}
    """
    estate.existing(module)
    estate.declare()
    entry = workspace.apply(expect=1)["TerraformRoot/prod"]
    assert 'locals { copied = "../common" }' in entry["message"]
    estate.write(module, 'locals { copied = "../common" }')
    assert set(workspace.plan(expect=0).actions.values()) == {"none"}


def test_a_renamed_root_still_holds_what_has_left_its_state(estate, workspace, consul):
    address = "consul_acl_token.q"
    estate.existing(consul_at(consul), FIRST, token("q", estate.name))
    estate.declare()
    workspace.apply(expect=0)
    estate.by_hand("state", "rm", f"-state={estate.state}", address)
    estate.declare(name="renamed")
    for _ in range(2):
        entry = workspace.apply("--yes")[f"TerraformInstance/renamed/{address}"]
        assert (entry["status"], entry["reason"]) == ("Held", "NotInState")
    estate.by_hand("import", f"-state={estate.state}", address, *consul.tokens(estate.name))
    workspace.apply("--yes", expect=0)
    assert len(consul.tokens(estate.name)) == 1
    assert not any(each.startswith(MEMBER) for each in workspace.status().statuses)


def test_an_update_that_drops_data_waits_and_a_repair_does_not(estate, workspace, consul):
    def module(keys):
        prefix = f"""
            resource "consul_key_prefix" "it" {{
              path_prefix = "{estate.name}/"
              subkeys     = {json.dumps(dict.fromkeys(keys, "x"))}
            }}
        """
        return consul_at(consul), prefix

    estate.existing(*module("abc"))
    for number in range(12):
        consul.put(f"{estate.name}/{number}", "by hand")
    estate.write(*module("ab"))
    estate.declare()
    workspace.apply(expect=0)
    estate.write(*module(""))
    assert estate.seen(workspace.apply("--yes")) == {"consul_key_prefix.it": ("Held", "Protected")}
    assert set(consul.keys(estate.name)) == {"a", "b"}
    estate.approve("consul_key_prefix.it")
    workspace.apply(expect=0)
    assert consul.keys(estate.name) == {}


def test_a_plugin_does_not_resend_a_create(estate, workspace):
    with Vault() as vault, HttpProxy(vault.url) as proxy:
        estate.existing(vault_at(proxy), FIRST)
        estate.write(vault_at(proxy), FIRST, 'resource "vault_identity_entity" "it" {}')
        estate.declare()
        with proxy.inject(LoseReply(Reply(502, "{}")), when=lambda r: r.method != "GET"):
            seen = estate.seen(workspace.apply())
        assert seen == {"vault_identity_entity.it": ("Held", "CreateInDoubt")}
        assert len(vault.read("identity/entity/id?list=true")["keys"]) == 1


def test_a_password_in_a_bad_connection_string_is_not_shown(estate, workspace):
    estate.write('terraform {\n backend "pg" {}\n}')
    estate.declare(local=False, backendConfig={"conn_str": "postgres://a:SEKRET@127.0.0.1:1x/db"})
    report = workspace.apply()
    assert report["TerraformRoot/prod"]["reason"] == "InitFailed"
    assert "SEKRET" not in report.text + report.stderr and not estate.has_stored("SEKRET")


def test_a_first_create_does_not_overwrite_somebodys_secret(estate, workspace):
    def secret(label):
        path, data = f'path = "kv/{label}"', 'data_json = jsonencode({ by = "us" })'
        return f'resource "vault_kv_secret" "{label}" {{\n{path}\n{data}\n}}'

    with Vault() as vault:
        vault.write("sys/mounts/kv", type="kv")
        vault.write("kv/theirs", by="them")
        estate.existing(vault_at(vault), FIRST)
        estate.write(vault_at(vault), FIRST, secret("new"), secret("theirs"))
        estate.declare()
        seen = estate.seen(workspace.apply("--yes"))
        assert seen == {"vault_kv_secret.theirs": ("Held", "Exists")}
        assert (vault.read("kv/new"), vault.read("kv/theirs")) == ({"by": "us"}, {"by": "them"})
        estate.approve("vault_kv_secret.theirs")
        workspace.apply(expect=0)
        assert vault.read("kv/theirs") == {"by": "us"}
