"""A release from its install to its uninstall, with the real command, Helm and API server."""

import json

import pytest

from reconciler.model.secrets import MASK
from testbed.command import eventually
from tests.providers.kubernetes.releases.shop import SHOP, release, without_helm


def changes(entry):
    return {each["path"]: (each["live"], each["desired"]) for each in entry["diff"]}


@pytest.mark.parametrize("helm_version", ["3", "4"], indirect=True, ids="helm{}".format)
def test_a_release_is_installed_upgraded_repaired_and_uninstalled(
    declare, workspace, hands, kubelet, namespace
):
    workspace.env["ADMIN"] = "first-secret"
    values = {"admin": {"fromEnv": "ADMIN"}, "extra": {"big": 2**60, "odd": "\u2028é😀", "on": 1}}
    declare(release(values | {"migration": "1"}))
    workspace.apply(expect=0)
    assert hands.listed() == {"shop": "shop-1.0.0"}
    password = hands.secret()["password"]

    workspace.env["ADMIN"] = "second-secret"
    declare(release({"admin": {"fromEnv": "ADMIN"}, "copy": True, "migration": "2"}))
    plan = workspace.plan()
    assert changes(plan[SHOP])[f"Secret/{namespace}/login/data/admin"] == (MASK, MASK)
    assert changes(plan[SHOP])[f"ConfigMap/{namespace}/settings/data/extra"][1] is None
    assert "runs the pre-upgrade hook Job/migrate" in plan[SHOP]["notes"]
    applied = workspace.apply(expect=0)
    assert hands.secret() == {"password": password, "admin": "second-secret"}
    assert hands.secret("copy")["password"] == password
    database = b"".join(path.read_bytes() for path in workspace.directory.rglob("*.db*"))
    for secret in ("first-secret", "second-secret", password):
        assert secret not in plan.text + applied.text and secret.encode() not in database

    without_helm(workspace)
    hands.delete("secrets", "login")
    hands.patch("configmaps", "settings", {"data": {"colour": "green"}})
    repaired = workspace.apply(expect=0)
    # Only Helm could tell that the colour is not made from the secret.
    assert changes(repaired[SHOP])[f"ConfigMap/{namespace}/settings/data/colour"] == (MASK, MASK)
    assert (hands.secret()["password"], hands.settings()) == (password, {"colour": "red"})
    assert hands.revisions() == ["superseded", "deployed"]
    images = [pod["spec"]["containers"][0]["image"] for pod in kubelet.started.values()]
    assert sorted(images) == ["migrate:1", "migrate:2", "web:1"]
    del workspace.env["PATH"]

    declare()
    assert workspace.apply("--yes").statuses == {SHOP: "Held"}
    workspace.run("approve", "--yes", SHOP, expect=0)
    workspace.apply("--yes", expect=0)
    assert (hands.items("secrets"), hands.items("deployments")) == ({}, {})


def test_the_daemon_sees_drift_and_health_by_watch(declare, workspace, hands, kubelet, chart):
    declare(release({"tag": "hangs"}))
    workspace.apply(expect=0)
    password = hands.secret()["password"]
    without_helm(workspace)
    with workspace.daemon("--interval", "1h") as daemon:
        entry = daemon.wait_for("Synced")[SHOP]
        assert entry["health"] == "Progressing" and "Deployment.apps/" in entry["healthMessage"]
        kubelet.fate = lambda pod: "works"
        eventually(lambda: daemon.report()[SHOP]["health"] == "Healthy")
        hands.delete("secrets", "login")
        eventually(lambda: hands.secret().get("password") == password)
        assert hands.revisions() == ["deployed"]
        hands.helm("upgrade", "shop", chart, "--set=colour=blue")
        eventually(lambda: daemon.report()[SHOP]["reason"] == "HelmMissing")


def test_a_lost_secret_comes_back_before_an_upgrade(declare, workspace, hands):
    declare(release())
    workspace.apply(expect=0)
    password = hands.secret()["password"]
    hands.delete("secrets", "login")
    hands.patch("configmaps", "settings", {"data": {"colour": "edited"}})
    declare(release({"colour": "blue"}))
    workspace.apply(expect=0)
    assert (hands.secret()["password"], hands.settings()) == (password, {"colour": "blue"})


def test_what_kubectl_adds_is_named_or_reverted(declare, workspace, hands, cluster):
    def container():
        return hands.get("deployments", "web")["spec"]["template"]["spec"]["containers"][0]

    declare(release())
    workspace.apply(expect=0)
    cluster.kubectl("set", "env", "-n", hands.namespace, "deployment/web", "DEBUG=1")
    assert "DEBUG" in str(workspace.plan(expect=0)[SHOP]["notes"])
    hands.patch("configmaps", "settings", {"data": {"colour": "green"}})
    ignore = [f"/ConfigMap/{hands.namespace}/settings/data/colour"]
    declare(release({}, {"manualEdits": "revert", "ignore": ignore}))
    workspace.apply(expect=0)
    assert "env" not in container() and hands.settings() == {"colour": "green"}


def test_a_volume_is_deleted_only_with_approval(declare, workspace, hands):
    loose = {"protect": False}
    declare(release({"volume": True}, loose))
    workspace.apply(expect=0)
    for documents in ([], [release({}, loose)]):
        declare(*documents)
        entry = workspace.apply("--yes")[SHOP]
        assert entry["status"] == "Held" and "PersistentVolumeClaim/" in entry["message"]
    assert "deletionTimestamp" not in hands.get("persistentvolumeclaims", "data")["metadata"]
    workspace.run("approve", "--yes", SHOP, expect=0)
    workspace.apply("--yes", expect=0)
    assert hands.revisions() == ["superseded", "deployed"]


def test_values_files_merge_in_order_and_a_bad_one_names_its_line(declare, workspace, hands):
    base, prod = workspace.manifests / "base.yaml", workspace.manifests / "prod.yaml"
    base.write_text("colour: green\nextra: {a: base, b: base, c: base}\n")
    prod.write_bytes("\ufeffextra:\r\n  b: prod\r\n  c: prod\r\n".encode())
    declare(release({"extra": {"c": "inline"}}, valuesFiles=["base.yaml", "prod.yaml"]))
    workspace.apply(expect=0)
    assert json.loads(hands.settings()["extra"]) == {"a": "base", "b": "prod", "c": "inline"}
    for text, cause in (("a: b\nc: d: e\n", "prod.yaml:2"), ("", "prod.yaml: the file is empty")):
        prod.write_text(text)
        assert cause in workspace.apply(expect=2).stderr
    assert hands.revisions() == ["deployed"]
