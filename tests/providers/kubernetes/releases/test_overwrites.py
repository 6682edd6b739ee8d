"""What a write destroys though its object stays: claims, and values that no manifest has."""

import pytest

from testbed.command import document
from tests.providers.kubernetes.objects import declared, secret, write_chart
from tests.providers.kubernetes.releases.shop import SHOP, losses, release

DATABASE = """
    apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db}
    spec:
      {{- with .Values.replicas }}
      replicas: {{ . }}
      {{- end }}
      persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
      selector: {matchLabels: {app: db}}
      template:
        metadata: {labels: {app: db}}
        spec: {containers: [{name: db, image: db}]}
      volumeClaimTemplates:
      - metadata: {name: data}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""
LOGIN = """
    {{- $old := lookup "v1" "Secret" .Release.Namespace "login" }}
    {{- $password := dig "data" "password" (randAlphaNum 16 | b64enc) $old | b64dec }}
    {{- if not .Values.keep }}{{ $password = "changeme" }}{{ end }}
    apiVersion: v1
    kind: Secret
    metadata: {name: login}
    stringData:
      password: {{ $password | quote }}
      url: {{ printf "postgres://shop:%s@%s/shop" $password (.Values.host | default "first") }}
      admin: {{ .Values.admin | default "initial" }}
    {{- if .Values.db }}
    data: {db: {{ dig "data" "db" (randAlphaNum 16 | b64enc) $old }}}
    {{- end }}
    ---
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: settings}
    data: {url: "postgres://shop:{{ $password }}@{{ .Values.host | default "first" }}"}
"""
CERTIFICATES = """
    {{- $old := lookup "v1" "Secret" .Release.Namespace "authority" }}
    {{- $new := genCA "shop" 1 }}
    apiVersion: v1
    kind: Secret
    metadata:
      name: webhook
      annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
    data: {tls.crt: {{ b64enc $new.Cert }}, tls.key: {{ b64enc $new.Key }}}
    ---
    apiVersion: v1
    kind: Secret
    metadata: {name: proxy}
    data: {users: {{ htpasswd "admin" "declared" | b64enc }}}
    ---
    apiVersion: v1
    kind: Secret
    metadata: {name: authority}
    data:
      {{- $own := (genCA "shop" 1).Cert | b64enc }}
      ca.crt: {{ if .Values.keep }}{{ dig "data" "ca.crt" $own $old }}{{ else }}{{ $own }}{{ end }}
    {{- if .Values.hook }}
    ---
    apiVersion: v1
    kind: Secret
    metadata:
      name: hook
      annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
    stringData: {password: {{ randAlphaNum 16 | quote }}}
    {{- end }}
"""


@pytest.fixture
def chart(workspace):
    return workspace.directory / "chart"


def held_data(workspace, address=SHOP):
    """What `apply --yes` would not give up."""
    assert workspace.apply("--yes")[address]["status"] == "Held"
    return {name for name, data in losses(workspace.status()[address]).items() if data}


def test_no_upgrade_or_repair_scales_a_claim_away(declare, workspace, chart, cluster, namespace):
    path = f"/apis/apps/v1/namespaces/{namespace}/statefulsets/db"
    write_chart(chart, database=DATABASE)
    declare(release({"replicas": 2}))
    workspace.apply(expect=0)
    declare(release({"replica": 2}))
    assert held_data(workspace) == {"PersistentVolumeClaim/data-db-1"}
    assert cluster.get(path)["spec"]["replicas"] == 2

    declare(release({"replicas": 2}))
    cluster.patch(path, {"spec": {"replicas": 3}})
    assert held_data(workspace) == {"PersistentVolumeClaim/data-db-2"}
    assert cluster.get(path)["spec"]["replicas"] == 3


def test_an_upgrade_keeps_generated_values_and_changes_declared_ones(
    declare, workspace, hands, chart
):
    write_chart(chart, login=LOGIN)
    declare(release({"keep": True, "db": True}))
    workspace.apply(expect=0)
    first = hands.secret()

    hands.patch("secrets", "login", {"stringData": {"admin": "edited"}})
    rotated = {"admin": "rotated", "host": "second"}
    declare(release({"keep": True, "db": True} | rotated))
    printed = workspace.plan().stdout
    assert "shop:(secret)@second" in printed and first["password"] not in printed
    workspace.apply(expect=0)
    second = first | {"admin": "rotated", "url": first["url"].replace("@first", "@second")}
    assert hands.secret() == second

    for mistyped in ({"kepe": True, "db": True}, {"keep": True, "bd": True}):
        declare(release(mistyped | rotated))
        assert (held_data(workspace), hands.secret()) == ({"Secret/data"}, second)
    workspace.run("approve", "--yes", SHOP, expect=0)
    workspace.apply(expect=0)
    assert hands.secret().keys() == second.keys() - {"db"}


def test_a_repair_waits_before_it_undoes_a_rotated_password(declare, workspace, hands, chart):
    def edit(**entries):
        hands.patch("secrets", "login", {"stringData": entries})

    write_chart(chart, login=LOGIN)
    declare(release({"keep": True}))
    workspace.apply(expect=0)
    first = hands.secret()
    moved = first["url"].replace("@first", "@other")
    edit(admin="edited", password="", url=moved)
    workspace.apply(expect=0)
    assert hands.secret() == first

    edit(password="rotated-by-hand", url=moved)
    hands.patch("configmaps", "settings", {"data": {"url": "postgres://shop:rotated-by-hand@a"}})
    assert "rotated-by-hand" not in workspace.plan().stdout + workspace.apply("--yes").stdout
    assert (held_data(workspace), hands.secret()["password"]) == (
        {"Secret/data"},
        "rotated-by-hand",
    )
    printed = workspace.plan().stdout
    assert "changed by hand" in printed and "rotated-by-hand" not in printed
    assert hands.settings() == {"url": first["url"].removesuffix("/shop")}
    workspace.run("approve", "--yes", SHOP, expect=0)
    workspace.apply(expect=0)
    assert hands.secret() == first

    edit(password="rotated-by-hand", admin="edited")
    declare(release({"keep": True}, {"ignore": [f"/Secret/{hands.namespace}/login/data/password"]}))
    workspace.apply(expect=0)
    assert hands.secret() == first | {"password": "rotated-by-hand"}

    edit(url=first["url"].replace(first["password"], "rotated-by-hand"))
    declare(release({"keep": True, "admin": "upgraded"}))
    assert "rotated-by-hand" not in workspace.plan().stdout + workspace.apply(expect=0).stdout
    assert hands.secret()["password"] == "rotated-by-hand"
    assert "rotated-by-hand" in hands.settings()["url"]
    assert workspace.apply(expect=0)[SHOP]["status"] == "Synced"


def test_only_certificates_and_hashes_are_renewed_unasked(declare, workspace, hands, chart):
    def standing():
        return {name: hands.secret(name) for name in ("webhook", "proxy", "authority", "hook")}

    write_chart(chart, certificates=CERTIFICATES)
    declare(release({"keep": True}))
    workspace.apply(expect=0)
    first = standing()
    declare(release({"keep": True, "hook": True}))
    workspace.apply(expect=0)
    second = standing()
    assert [name for name in first if first[name] == second[name]] == ["authority"]

    hands.patch("secrets", "proxy", {"stringData": {"users": "eve:edited"}})
    workspace.apply(expect=0)
    assert standing() == second
    hands.patch("secrets", "authority", {"stringData": {"ca.crt": "our own"}})
    assert held_data(workspace) == {"Secret/data"}
    hands.patch("secrets", "authority", {"stringData": second["authority"]})

    declare(release({"kepe": True, "hook": True}))
    assert (held_data(workspace), standing()) == ({"Secret/hook", "Secret/data"}, second)


def test_a_bundles_generated_values_outlive_a_typo_and_a_move(
    declare, workspace, hands, chart, namespace
):
    def bundle(**values):
        helm = {"chart": "../chart", "values": {"keep": True, **values}}
        return document("KubernetesBundle", "shop", {"helm": helm})

    member = f"KubernetesObject/shop/Secret/{namespace}/login"
    write_chart(chart, login=LOGIN)
    declare(bundle(db=True))
    workspace.apply(expect=0)
    hands.delete("secrets", "login")
    declare(bundle(db=True, admin="rotated"))
    held = workspace.apply("--yes")[member]
    assert (held["status"], hands.secret()) == ("Held", {}) and "data/password" in held["message"]
    workspace.run("approve", "--yes", member, expect=0)
    workspace.apply(expect=0)
    before = hands.secret()
    assert before["admin"] == "rotated"

    declare(bundle(keep=False))
    printed = workspace.plan().stdout
    assert "settings" in printed and before["password"] not in printed
    declare(bundle(bd=True))
    assert (held_data(workspace, member), hands.secret()) == ({"Secret/data"}, before)
    declare(release({"db": True}))
    assert (workspace.apply("--yes")[SHOP]["status"], hands.secret()) == ("Conflict", before)
    declare(declared("login", secret("login")))
    assert held_data(workspace, "KubernetesObject/login") == {"Secret/data"}
    assert hands.secret() == before
    workspace.run("approve", "--yes", "KubernetesObject/login", expect=0)
    workspace.apply(expect=0)
    assert hands.secret() == {}


def test_a_release_that_lost_its_secrets_does_not_make_a_new_password_unasked(
    declare, workspace, hands, chart
):
    write_chart(chart, login=LOGIN)
    declare(release({"keep": True}))
    workspace.apply(expect=0)
    for name in hands.items("secrets"):
        hands.delete("secrets", name)
    held = workspace.apply("--yes")[SHOP]
    assert (held["status"], hands.secret()) == ("Held", {}) and "/login anew" in held["message"]


def test_a_renamed_release_does_not_show_what_the_former_one_had_as_secret(
    declare, workspace, chart
):
    settings = (
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {pw: {{ .Values.pw }}}}"
    )
    write_chart(chart, settings=settings)
    workspace.env["PW"] = "former-secret"
    declare(release({"pw": {"fromEnv": "PW"}}))
    workspace.apply(expect=0)
    declare(release({"pw": "plain"}, name="other"))
    printed = workspace.plan().stdout
    assert "data/pw" in printed and "former-secret" not in printed
