"""What an upgrade, a hook or an uninstall deletes: listed, and Held where it holds data."""

import shutil

import pytest
import yaml

from reconciler.conformance.faults import Hold
from testbed.command import eventually
from tests.providers.kubernetes.objects import (
    backend,
    claim,
    config_map,
    declared,
    definition,
    secret,
    widget,
    write_files,
)
from tests.providers.kubernetes.releases.shop import (
    SHOP,
    after_apply,
    losses,
    release,
    with_each_helm,
)

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
MANY = """
    {{- range $number := until (int .Values.count) }}
    ---
    {apiVersion: v1, kind: ConfigMap, metadata: {name: "page-{{ $number }}"}}
    {{- end }}
    {{- with .Values.url }}
    ---
    apiVersion: v1
    kind: Secret
    metadata: {name: url}
    stringData: {url: {{ printf "postgres://%s@db" . }}}
    {{- end }}
"""


def hook(body, events, policy="before-hook-creation"):
    notes = {"helm.sh/hook": events, "helm.sh/hook-delete-policy": policy}
    return yaml.safe_dump(body | {"metadata": body["metadata"] | {"annotations": notes}})


def test_an_upgrade_drops_a_few_stateless_objects_and_nothing_else_unasked(
    declare, workspace, hands, chart
):
    write_files(
        chart,
        {
            "templates/many.yaml": MANY,
            "templates/hook.yaml": hook(config_map("note"), "pre-install,pre-upgrade"),
        },
    )
    declare(release({"count": 21, "url": "shop", "copy": True}))
    workspace.apply(expect=0)
    password = hands.secret()["password"]

    declare(release({"count": 20, "copy": True}))
    dropped = {"ConfigMap/page-20": False, "Secret/url": False, "ConfigMap/note": False}
    assert losses(workspace.plan()[SHOP]) == dropped
    workspace.apply(expect=0)
    assert not hands.secret("url")

    for values, reason in (({"count": 20}, "Protected"), ({"copy": True}, "MassDelete")):
        declare(release(values))
        entry = workspace.apply("--yes")[SHOP]
        assert (entry["status"], entry["reason"]) == ("Held", reason)

    shutil.rmtree(chart / "templates")
    entry = after_apply(workspace)[SHOP]
    pages = {f"ConfigMap/page-{number}": False for number in range(20)}
    rest = {"ConfigMap/settings": False, "Deployment.apps/web": False}
    assert entry["status"] == "Held"
    assert losses(entry) == pages | rest | {"Secret/login": True, "Secret/copy": True}
    assert (hands.secret()["password"], hands.revisions()[-1]) == (password, "deployed")
    workspace.run("approve", "--yes", SHOP, expect=0)
    workspace.apply("--yes", expect=0)
    assert hands.settings() == hands.secret() == {}


@with_each_helm
def test_no_hook_takes_somebodys_object(declare, workspace, hands, chart):
    def attempt(body, events, policy):
        write_files(chart, {"templates/hook.yaml": hook(body, events, policy)})
        return workspace.apply("--yes")[SHOP]

    def theirs():
        return hands.get("persistentvolumeclaims", "theirs")["metadata"]["uid"], hands.secret(
            "theirs"
        )

    hands.cluster.create(hands.path("persistentvolumeclaims"), claim("theirs"))
    hands.cluster.create(hands.path("secrets"), secret("theirs", key="kept"))
    before, loose = theirs(), {"protect": False}
    declare(release({}, loose))
    assert attempt(claim("theirs"), "pre-install", "hook-succeeded")["status"] == "Conflict"
    assert attempt(secret("theirs"), "pre-delete", "hook-succeeded")["status"] == "Synced"
    entry = attempt(secret("theirs"), "post-upgrade", "hook-failed")
    assert entry["status"] == "Conflict" and "Secret/" in entry["message"]
    declare()
    entry = after_apply(workspace)[SHOP]
    assert entry["status"] == "Held" and losses(entry)["Secret/theirs"]
    assert theirs() == before


def test_a_hook_is_checked_though_the_cluster_lacks_a_kind(
    declare, workspace, hands, chart, unique
):
    hands.cluster.create(hands.path("persistentvolumeclaims"), claim("theirs"))
    files = {
        "crds/kind.yaml": yaml.safe_dump(definition(unique)),
        "templates/one.yaml": yaml.safe_dump(widget(unique, "one")),
        "templates/hook.yaml": hook(claim("theirs"), "post-install"),
    }
    write_files(chart, files)
    declare(release())
    assert (workspace.apply("--yes")[SHOP]["status"], hands.revisions()) == ("Conflict", [])


@pytest.mark.slow
def test_what_a_failed_upgrade_made_goes_with_the_next(declare, workspace, hands, chart, kubelet):
    write_files(chart, {"templates/many.yaml": MANY})
    declare(release())
    workspace.apply(expect=0)
    declare(release({"count": 1, "migration": "fails", "when": "post-upgrade"}))
    workspace.apply(expect=1)
    declare(release())
    assert losses(workspace.plan()[SHOP]) == {"ConfigMap/page-0": False}
    workspace.apply(expect=0)
    assert hands.get("configmaps", "page-0") is None


@pytest.mark.parametrize("then", ["uninstall", "upgrade"])
@pytest.mark.slow
def test_an_object_that_lands_late_is_cleaned_up(
    then, declare, workspace, hands, chart, proxy, kubeconfig
):
    def makes_page(request):
        writes = request.method in ("POST", "PATCH") and "dryRun" not in request.path
        return writes and "/configmaps" in request.path and b"page-0" in request.body

    write_files(chart, {"templates/many.yaml": MANY})
    through_proxy, loose = backend(kubeconfig), {"protect": False}
    workspace.write(through_proxy, release({"count": 1}, loose))
    with proxy.inject(Hold(), when=makes_page) as held:
        workspace.apply(expect=1)
        workspace.write(through_proxy, *([release({}, loose)] if then == "upgrade" else []))
        workspace.apply("--yes", expect=0)
        held.deliver()
    assert hands.get("configmaps", "page-0")
    assert "ConfigMap/page-0" in losses(workspace.plan()[SHOP])
    workspace.apply("--yes", expect=0)
    assert hands.get("configmaps", "page-0") is None


def test_a_running_hook_outlives_an_edit_of_the_backend(
    declare, workspace, hands, kubelet, cluster, namespace, tmp_path
):
    kubeconfig = cluster.write_kubeconfig(tmp_path / "own-kubeconfig")
    shop, note = release({"migration": "hangs"}), config_map("note", edit="seen")
    workspace.write(backend(kubeconfig, namespace=namespace), shop)
    with workspace.daemon("--interval", "1s") as daemon:
        job = eventually(lambda: hands.get("jobs", "migrate"), timeout=120)["metadata"]["uid"]
        config = yaml.safe_load(kubeconfig.read_text())
        config["contexts"].append(config["contexts"][0] | {"name": "other"})
        kubeconfig.write_text(yaml.safe_dump(config))
        edited = backend(kubeconfig, namespace=namespace, interval="2s")
        workspace.write(edited, shop, declared("note", note))
        daemon.wait_for("Synced", "KubernetesObject/note")
        assert hands.get("jobs", "migrate")["metadata"]["uid"] == job
        kubelet.fate = lambda pod: "works"
        daemon.wait_for("Synced", SHOP)
    assert hands.revisions() == ["deployed"]


@with_each_helm
def test_an_object_outlives_a_new_api_version_though_the_old_one_is_gone(
    declare, workspace, hands, chart, cluster, namespace, unique
):
    def install(version):
        write_files(chart, {"templates/one.yaml": yaml.safe_dump(widget(unique, "one", version))})
        workspace.apply(expect=0)
        return cluster.get(f"/apis/{unique}.example.test/v1/namespaces/{namespace}/widgets/one")

    kind = definition(unique, ("v1beta1", "v1"))
    cluster.create(DEFINITIONS, kind)
    declare(release())
    uid = install("v1beta1")["metadata"]["uid"]
    kind["spec"]["versions"][0]["served"] = False
    cluster.patch(f"{DEFINITIONS}/{kind['metadata']['name']}", {"spec": kind["spec"]})
    eventually(lambda: cluster.client.get(f"/apis/{unique}.example.test/v1beta1").is_error)
    # Helm cannot preview this upgrade with `lookup`, so the password may be at stake.
    password = hands.secret()
    write_files(chart, {"templates/one.yaml": yaml.safe_dump(widget(unique, "one", "v1"))})
    assert workspace.apply(expect=1)["HelmRelease/shop"]["status"] == "Held"
    workspace.run("approve", "HelmRelease/shop", "--yes", expect=0)
    assert (install("v1")["metadata"]["uid"], hands.secret()) == (uid, password)


def test_a_release_is_repaired_while_its_upgrade_is_held(declare, workspace, hands):
    declare(release({"volume": True}))
    workspace.apply(expect=0)
    declare(release({"colour": "blue"}))
    assert workspace.apply(expect=1)[SHOP]["status"] == "Held"
    hands.patch("configmaps", "settings", {"data": {"colour": "edited"}})
    hands.delete("deployments", "web")

    assert after_apply(workspace)[SHOP]["status"] == "Held"

    assert hands.settings() == {"colour": "red"} and hands.get("deployments", "web")
    workspace.run("approve", "--yes", SHOP, expect=0)
    workspace.apply("--yes")
    assert hands.settings() == {"colour": "blue"}
