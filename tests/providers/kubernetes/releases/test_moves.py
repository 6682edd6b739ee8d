"""An object that moves between releases, bundles and manifests stays the same object."""

import pytest

from testbed.command import document
from tests.providers.kubernetes.objects import config_map, declared, write_chart
from tests.providers.kubernetes.releases.shop import after_apply, losses, release, with_each_helm

PARTS = """
    {apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Values.own }}"}}
    {{- range .Values.holds }}
    {{- $old := lookup "v1" "Secret" $.Release.Namespace . }}
    ---
    apiVersion: v1
    kind: Secret
    metadata: {name: {{ . }}}
    data:
      password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) $old }}
    {{- end }}
"""
LOOSE = {"protect": False}


@pytest.fixture
def chart(workspace):
    return write_chart(workspace.directory / "chart", parts=PARTS)


def holder(name, *holds, lifecycle=LOOSE, **spec):
    return release({"own": name, "holds": list(holds)}, lifecycle, name, **spec)


def bundle(name, *holds):
    helm = {"chart": "../chart", "values": {"own": name, "holds": list(holds)}}
    return document("KubernetesBundle", name, {"helm": helm})


def identity(hands, name="login"):
    return hands.get("secrets", name)["metadata"]["uid"], hands.secret(name)


def held_by(hands, name="login"):
    notes = hands.get("secrets", name)["metadata"]["annotations"]
    assert "reconciler/handed-over" not in notes
    return notes.get("meta.helm.sh/release-name")


def after(first, resource):
    return resource | {"dependsOn": [f"HelmRelease/{first}"]}


@with_each_helm
@pytest.mark.slow
def test_secrets_move_between_releases_in_any_order(declare, workspace, hands):
    declare(holder("a", "login", "key"))
    workspace.apply(expect=0)
    before = identity(hands), identity(hands, "key")
    for login, key, documents in (
        ("b", "a", [holder("a", "key"), holder("b", "login", takeOwnership=True)]),
        ("a", "b", [holder("a", "login"), holder("b", "key")]),
        ("c", "b", [holder("a"), holder("b", "key"), after("a", holder("c", "login"))]),
        ("a", "a", [holder("a", "login", "key"), after("a", holder("b"))]),
    ):
        declare(*documents)
        workspace.apply("--yes", expect=0)
        assert (held_by(hands), held_by(hands, "key")) == (login, key)
        assert (identity(hands), identity(hands, "key")) == before
    assert hands.listed().keys() == {"a", "b"}


def test_a_mistyped_release_name_and_its_correction_lose_nothing(declare, workspace, hands):
    declare(holder("a", "login", lifecycle={}))
    workspace.apply(expect=0)
    before = identity(hands)
    declare(holder("a", "login", lifecycle={}, release="typo"))
    workspace.apply("--yes")
    assert held_by(hands) == "typo"
    declare(holder("a", "login", lifecycle={}))
    entries = after_apply(workspace).json["resources"]
    assert [name for each in entries for name in losses(each)] == ["HelmRelease/typo"]
    workspace.run("approve", "--yes", "HelmRelease/a", expect=0)
    workspace.apply("--yes", expect=0)
    assert (identity(hands), held_by(hands), list(hands.listed())) == (before, "a", ["a"])


def test_a_move_in_two_edits_is_a_conflict_until_the_second(declare, workspace, hands):
    declare(holder("a", "login"))
    workspace.apply(expect=0)
    before = identity(hands)
    declare(holder("a", "login"), holder("b", "login", takeOwnership=True))
    assert workspace.apply("--yes")["HelmRelease/b"]["status"] == "Conflict"
    declare(holder("a"), holder("b", "login", version="1", repo="http://127.0.0.1:1", chart="b"))
    assert workspace.apply("--yes")["HelmRelease/a"]["status"] == "Held"
    declare(holder("a", "login", lifecycle={"onRemove": "keep"}))
    workspace.apply(expect=0)
    declare(holder("b", "login"))
    workspace.apply("--yes", expect=0)
    hands.helm("uninstall", "a")
    assert (identity(hands), held_by(hands)) == (before, "b")


def test_objects_move_out_of_a_release_that_stays_and_back(declare, workspace, hands):
    declare(holder("a", "login"), holder("b"))
    workspace.apply(expect=0)
    before, plain = identity(hands), hands.get("configmaps", "b")["metadata"]["uid"]
    renamed = release({"own": "other"}, LOOSE, "b")
    declare(holder("a"), bundle("c", "login"), renamed, declared("b", config_map("b", now="plain")))
    assert not any(each["losses"] for each in workspace.plan(expect=3).json["resources"])
    workspace.apply("--yes", expect=0)
    workspace.plan(expect=0)
    assert (identity(hands), held_by(hands)) == (before, None)
    moved = hands.get("configmaps", "b")
    assert (moved["metadata"]["uid"], moved["data"]) == (plain, {"now": "plain"})

    declare(holder("a", "login"), bundle("c"), renamed)
    workspace.apply("--yes", expect=0)
    assert (identity(hands), held_by(hands)) == (before, "a")
    assert hands.get("configmaps", "b") is None
