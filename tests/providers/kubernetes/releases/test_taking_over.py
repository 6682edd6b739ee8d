"""Releases and objects that were there before: Helm's, Flux's, Argo CD's and a bundle's."""

import json

import yaml

from reconciler.model.secrets import MASK
from testbed.command import document, eventually
from tests.providers.kubernetes.objects import config_map, definition, write_files
from tests.providers.kubernetes.releases.shop import SHOP, release, with_each_helm

TOUCHED = (("configmaps", "settings"), ("secrets", "login"), ("deployments", "web"))


def test_what_discover_prints_adopts_a_release_unchanged(declare, workspace, hands, chart):
    named = config_map("user-{{ .Values.admin | b32enc | lower | trunc 11 }}")
    write_files(chart, {"templates/named.yaml": json.dumps(named)})
    hands.helm("install", "shop", chart, "--set=colour=blue,admin=by-hand,spare=unused")
    declare()
    found = workspace.run("discover", "-f", "manifests", "cluster", "HelmRelease/*", expect=0)
    assert "by-hand" not in found.stdout and "HELM_SHOP_ADMIN" in found.stderr
    assert "unused" not in found.stdout and "blue" in found.stdout
    workspace.env |= {"HELM_SHOP_ADMIN": "by-hand", "HELM_SHOP_SPARE": "unused"}
    declare(found.stdout)
    assert workspace.apply(expect=0).actions == {SHOP: "adopt"}
    (name,) = (each for each in hands.items("configmaps") if each.startswith("user-"))
    hands.delete("configmaps", name)
    repaired = workspace.apply(expect=0).text
    assert hands.get("configmaps", name) and f"/{MASK}" in repaired
    stored = [path.read_text("latin-1") for path in workspace.directory.glob(".rec*/*")]
    assert stored and not any(name in each for each in (repaired, *stored))
    declare(release({"colour": "blue", "admin": "by-hand", "spare": "unused"}))
    assert workspace.apply(expect=0).actions == {SHOP: "none"}
    declare()
    assert workspace.apply(expect=0).actions == {SHOP: "release"}
    assert hands.revisions() == ["deployed"]
    assert "reconciler" not in str(
        hands.get("secrets", "sh.helm.release.v1.shop.v1")["metadata"]["labels"]
    )


def test_a_release_that_differs_or_is_managed_is_a_conflict(declare, workspace, hands, chart):
    hands.helm("install", "shop", chart)
    write_files(chart, {"templates/more.yaml": "# the version is the same"})
    declare(release())
    entry = workspace.plan()[SHOP]
    assert (entry["status"], entry["reason"]) == ("Conflict", "Unmanaged")
    flux = {"helm.toolkit.fluxcd.io/name": "shop", "helm.toolkit.fluxcd.io/namespace": "flux"}
    hands.patch("configmaps", "settings", {"metadata": {"labels": flux}})
    declare(release(lifecycle={"adopt": "always"}))
    entry = workspace.apply()[SHOP]
    assert entry["status"] == "Conflict" and "Flux" in entry["message"]
    assert hands.revisions() == ["deployed"]


def test_objects_of_argo_cd_are_taken_once_it_has_let_go(declare, workspace, hands, chart, cluster):
    rendered = hands.helm("template", "shop", chart)
    cluster.kubectl("apply", "-n", hands.namespace, "-f", "-", stdin=rendered)
    password, claim = hands.secret()["password"], "argocd.argoproj.io/tracking-id"
    hands.patch("configmaps", "settings", {"metadata": {"annotations": {claim: "shop:/x"}}})
    declare(release(takeOwnership=True))
    entry = workspace.apply()[SHOP]
    assert entry["status"] == "Conflict" and "Argo CD" in entry["message"], entry
    hands.patch("configmaps", "settings", {"metadata": {"annotations": {claim: None}}})
    declare(release())
    assert "takeOwnership" in workspace.apply()[SHOP]["message"]
    assert hands.revisions() == []
    declare(release(takeOwnership=True))
    workspace.apply(expect=0)
    declare()
    assert workspace.apply(expect=0).actions == {SHOP: "release"}
    assert (hands.revisions(), hands.secret()["password"]) == (["deployed"], password)


@with_each_helm
def test_a_bundle_becomes_a_release_and_a_bundle_again_in_place(
    declare, workspace, hands, chart, cluster, unique
):
    kind = definition(unique)
    write_files(chart, {"crds/kind.yaml": yaml.safe_dump(kind)})
    kind_path = (
        f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{kind['metadata']['name']}"
    )

    def standing():
        bodies = [cluster.get(kind_path), *(hands.get(*each) for each in TOUCHED)]
        return [(b["metadata"]["uid"], b.get("spec"), b.get("data")) for b in bodies]

    values, loose = {"random": True, "extra": "x"}, {"protect": False}
    helm = {"chart": "../chart", "values": values}
    bundle = document("KubernetesBundle", "shop", {"helm": helm}, lifecycle=loose)
    declare(bundle)
    workspace.apply(expect=0)
    before = standing()

    declare(release(values, loose))
    assert set(workspace.apply("--yes", expect=0).actions.values()) <= {"create", "release"}
    assert hands.revisions() == ["deployed"]
    assert standing() == before
    assert workspace.status().statuses == {SHOP: "Synced"}

    declare(bundle)
    eventually(lambda: workspace.apply("--yes").code == 0, timeout=120)
    assert (hands.revisions(), standing()) == ([], before)

    # A field that the bundle had set goes with its template.
    declare(release(values, loose))
    workspace.apply("--yes", expect=0)
    declare(release({}, loose))
    workspace.apply(expect=0)
    assert hands.settings() == {"colour": "red"}


def test_a_bundle_is_not_pruned_while_its_successor_is_unknown(declare, workspace, hands, chart):
    declare(document("KubernetesBundle", "shop", {"helm": {"chart": "../chart"}}))
    workspace.apply(expect=0)
    for successor in (
        release(chart="shop", repo="http://127.0.0.1:1", version="1.0.0"),
        release({"admin": {"fromEnv": "NOT_SET"}}),
    ):
        declare(successor)
        assert workspace.apply("--yes").code != 0
        assert all(hands.get(*each) for each in TOUCHED)


def test_a_release_with_our_mark_and_no_row_is_reported_as_a_stray(
    declare, workspace, hands, chart
):
    for name, owner in (("lost", workspace.owner), ("theirs", "other")):
        hands.helm("create", chart.with_name(name))
        mark = f"--labels=reconciler/mark=1.{owner}.c"
        hands.helm("install", name, chart.with_name(name), mark)
    declare(release())
    (backend,) = workspace.plan().json["backends"]
    assert backend["strays"] == [f"HelmRelease/{hands.namespace}/lost"]
