"""Plain files, kustomize and Helm, with the real programs."""

import functools
import http.server
import subprocess
import textwrap
import threading
from contextlib import nullcontext

import pytest
import yaml

from reconciler.conformance.driver import OWNER, Row
from reconciler.providers import (
    Difference,
    Equal,
    Invalid,
    Mark,
    SpecError,
    Status,
    Unplaced,
)
from reconciler.providers.kubernetes.bundles import renderer
from reconciler.providers.kubernetes.bundles.inputs import check_paths
from reconciler.providers.kubernetes.bundles.kind import Bundles
from reconciler.providers.kubernetes.bundles.spec import BundleSpec
from reconciler.providers.kubernetes.client.config import Placement
from tests.providers.kubernetes.objects import (
    config_map,
    definition,
    deployment,
    job,
    thing,
    widget,
    write_chart,
    write_files,
)

pytestmark = pytest.mark.usefixtures("programs")

SETTINGS = """
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: {{ .Release.Name }}}
    data:
      colour: {{ .Values.colour | default "red" | quote }}
      where: {{ .Release.Namespace }}
      modern: "{{ .Capabilities.APIVersions.Has "coordination.k8s.io/v1/Lease" }}"
"""
RANDOM = """
    apiVersion: v1
    kind: Secret
    metadata:
      name: login
      annotations: {at: "{{ now | unixEpoch }}", colour: {{ .Values.colour }}}
    stringData: {password: {{ randAlphaNum 20 | quote }}}
"""
HOOK = """
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: migrate, annotations: {helm.sh/hook: pre-install}}
"""


def stream(*bodies):
    return "\n---\n".join(map(str, bodies))


def addresses(targets):
    return [target.address.removeprefix("KubernetesObject/app/") for target in targets]


def failure(rendered):
    (only,) = rendered
    assert isinstance(only, Unplaced)
    assert (only.status, only.address) == (Status.FAILED, "")
    return only.message


def test_files_globs_directories_and_lists_give_one_member_each(session, tmp_path):
    listed = {"apiVersion": "v1", "kind": "List", "items": [config_map("b"), config_map("c")]}
    root = write_files(
        tmp_path / "odd [name]",
        {
            "a.yaml": stream(config_map("a"), thing("v1", "Namespace", "shop"), config_map("a")),
            "more/list.yml": stream(listed),
            "deep/er/d.json": str(config_map("d")).replace("'", '"'),
            "deep/notes.txt": "not an object",
            "deep/.hidden.yaml": "not an object",
        },
    )
    files = [root / "a.yaml", root / "more/*.yml", root / "deep"]
    targets = session.render({"files": files, "namespace": "shop"})
    assert addresses(targets) == [
        "ConfigMap/shop/a",
        "Namespace/shop",
        "ConfigMap/shop/b",
        "ConfigMap/shop/c",
        "ConfigMap/shop/d",
    ]
    assert targets[0].needs == (targets[1].key,)


def test_a_declared_definition_places_its_objects(session, tmp_path, unique):
    bodies = stream(widget(unique, "small"), definition(unique), widget("nowhere", "lost"))
    files = write_files(tmp_path / "app", {"all.yaml": bodies})
    small, crd, lost = session.render({"files": [files]})
    assert small.key == f"Widget.{unique}.example.test/{unique}/small"
    assert crd.key in small.needs
    assert (lost.reason, *addresses([lost])) == (
        "UnknownKind",
        f"Widget.nowhere.example.test/{unique}/lost",
    )


def test_one_object_twice_with_different_content_fails_alone(session, tmp_path):
    bodies = stream(config_map("a", x="1"), config_map("a", x="2"), config_map("b"))
    twice, fine = session.render({"files": [write_files(tmp_path / "app", {"a.yaml": bodies})]})
    assert (twice.reason, fine.key[-2:]) == ("Duplicate", "/b")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "b.yaml is empty"),
        ("a: [", "b.yaml:2: invalid YAML"),
        ("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: 12\n", "b.yaml:4: metadata.name"),
        ("- a list", "b.yaml:1: this is not a Kubernetes object"),
    ],
)
def test_one_bad_file_fails_the_whole_bundle(session, tmp_path, text, words):
    files = write_files(tmp_path / "app", {"a.yaml": stream(config_map("a")), "b.yaml": text})
    assert words in failure(session.render({"files": [files]}))


def test_kustomize_runs_again_only_when_a_base_has_changed(session, tmp_path, monkeypatch):
    root = write_files(
        tmp_path,
        {
            "base/kustomization.yaml": "resources: [app.yaml]",
            "base/app.yaml": stream(config_map("app", colour="red")),
            "prod/kustomization.yaml": "{resources: [../base], namePrefix: prod-}",
        },
    )
    spec = {"kustomize": root / "prod"}
    (first,) = session.render(spec)
    assert first.key.endswith("/prod-app")
    with monkeypatch.context() as without_programs:
        without_programs.setenv("PATH", str(tmp_path))
        assert session.render(spec)[0] is first
        (root / "base/app.yaml").write_text(stream(config_map("app", colour="blue")))
        assert "install kustomize" in failure(session.render(spec))
    assert session.render(spec)[0].fields["data"] == {"colour": "blue"}
    (root / "base/app.yaml").write_text("")
    assert "app.yaml is empty" in failure(session.render(spec))


def test_an_empty_file_behind_a_generator_fails_the_render(session, tmp_path):
    generator = "secretGenerator: [{name: login, envs: [login.env]}]"
    write_files(tmp_path, {"kustomization.yaml": generator, "login.env": "A=b"})
    assert session.render({"kustomize": tmp_path})[0].fields["data"] == {"A": "Yg=="}
    (tmp_path / "login.env").write_text("")
    assert "login.env is empty" in failure(session.render({"kustomize": tmp_path}))


def test_a_chart_gets_its_values_and_its_definitions_but_not_its_hooks(session, tmp_path, unique):
    warnings = []
    session.restart(warn=warnings.append)
    chart = write_chart(tmp_path / "chart", settings=SETTINGS, hook=HOOK)
    write_files(chart, {"crds/widget.yaml": stream(definition(unique))})
    helm = {"chart": chart, "values": {"colour": "grün 😀"}}
    crd, settings = session.render({"helm": helm, "namespace": "shop"})
    assert crd.key.startswith("CustomResourceDefinition")
    assert settings.key == "ConfigMap/shop/app"
    assert settings.fields["data"] == {"colour": "grün 😀", "where": "shop", "modern": "true"}
    assert warnings == [
        "KubernetesBundle/app: Helm hooks are not run: ConfigMap/migrate; a HelmRelease runs them"
    ]


def test_a_chart_may_leave_its_notes_empty_but_not_a_template(session, tmp_path):
    chart = write_chart(tmp_path / "chart", settings=SETTINGS)
    write_files(chart, {"templates/NOTES.txt": "", "templates/_helpers.tpl": ""})
    assert addresses(session.render({"helm": {"chart": chart}}))[0].startswith("ConfigMap/")
    write_files(chart, {"templates/cut.yaml": ""})
    assert "cut.yaml is empty" in failure(session.render({"helm": {"chart": chart}}))


def test_a_value_that_differs_in_each_render_keeps_its_live_value(session, tmp_path):
    chart = write_chart(tmp_path / "chart", login=RANDOM)

    def rendered(colour):
        session.restart()
        (target,) = session.render({"helm": {"chart": chart, "values": {"colour": colour}}})
        return Row("login", target.key, target, Mark(OWNER))

    first, again, blue = rendered("red"), rendered("red"), rendered("blue")
    live = session.converge(first)
    assert again.target.body != first.target.body
    assert again.target.fields == first.target.fields
    assert session.assess(again.put(live)) == Equal()
    changed = Difference("metadata/annotations/colour", "red", "blue")
    assert session.assess(blue.put(live)).diff == (changed,)
    assert session.converge(blue).body["data"] == live.body["data"]


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ('{{ required "give a colour" .Values.colour }}', "give a colour"),
        (SETTINGS.replace(".Release.Name ", "randAlpha 9 | lower "), "give it a fixed name"),
        ("kind: ConfigMap", "shop/templates/only.yaml: as rendered, "),
    ],
    ids=["fails", "has random names", "lacks a name"],
)
def test_a_chart_that_cannot_be_used_says_why(session, tmp_path, template, words):
    chart = write_chart(tmp_path / "chart", only=template)
    assert words in failure(session.render({"helm": {"chart": chart}}))


def test_a_key_that_a_chart_repeats_has_its_last_value_as_with_helm(session, tmp_path):
    chart = write_chart(tmp_path / "chart", only=f"{SETTINGS}      modern: again")
    (target,) = session.render({"helm": {"chart": chart}})
    live = session.converge(Row("settings", target.key, target, Mark(OWNER)))
    assert live.body["data"]["modern"] == "again"


def test_an_api_that_is_down_stops_only_the_charts_that_ask_for_its_kinds(
    session, tmp_path, api_that_is_down
):
    asking = SETTINGS.replace("coordination.k8s.io", api_that_is_down)
    inner = write_chart(tmp_path / "inner", settings=asking)
    outer = write_chart(tmp_path / "outer", login=RANDOM.replace(".Values.colour", '"red"'))
    (login,) = session.render({"helm": {"chart": outer}})
    assert login.key.endswith("/login")

    subprocess.run(["helm", "package", inner, "-d", f"{outer}/charts"], check=True)
    for chart in (inner, outer):
        (only,) = session.render({"helm": {"chart": chart}})
        assert (only.status, only.reason, only.address) == (Status.UNKNOWN, "ApiUnavailable", "")


def test_links_that_lead_in_a_circle_are_followed_once(session, tmp_path):
    write_files(tmp_path, {"app/one.yaml": stream(config_map("one"))})
    for name in ("here", "again"):
        (tmp_path / "app" / name).symlink_to(".")
    assert len(session.render({"files": [str(tmp_path / "app")]})) == 1


def test_a_directory_with_too_many_files_is_refused(tmp_path):
    for number in range(20_001):
        (tmp_path / str(number)).touch()
    with pytest.raises(SpecError, match="more than the limit of 20,000 files"):
        check_paths(BundleSpec(files=[tmp_path]))


@pytest.fixture
def publish(tmp_path):
    """Adds a version to a chart repository, and gives the `helm` of a bundle that uses it."""
    template = SETTINGS + "      version: {{ .Chart.Version }}"
    chart, site = write_chart(tmp_path / "chart", settings=template), tmp_path / "site"
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)

    def publish(version):
        subprocess.run(["helm", "package", chart, "-d", site, "--version", version], check=True)
        subprocess.run(["helm", "repo", "index", site], check=True)
        return {"chart": "shop", "repo": f"http://127.0.0.1:{server.server_port}", "release": "r"}

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield publish
        server.shutdown()


def test_a_chart_is_fetched_from_its_repository_at_its_version(session, publish):
    helm = publish("1.2.3")
    (settings,) = session.render({"helm": helm | {"version": "1.2.3"}})
    assert settings.key.endswith("/r")
    assert "9.9.9" in failure(session.render({"helm": helm | {"version": "9.9.9"}}))


def test_a_remote_base_is_followed_and_outlasts_an_outage(session, publish, tmp_path, monkeypatch):
    monkeypatch.setattr(renderer, "REMOTE_SECONDS", 0)
    warnings = []
    session.restart(warn=warnings.append)
    remote = f"resources: [{publish('1.0.0')['repo']}/app.yaml]"
    spec = {"kustomize": write_files(tmp_path / "app", {"kustomization.yaml": remote})}
    for colour in ("red", "blue"):
        write_files(tmp_path / "site", {"app.yaml": stream(config_map("app", colour=colour))})
        assert session.render(spec)[0].fields["data"] == {"colour": colour}
    (tmp_path / "site/app.yaml").unlink()
    assert session.render(spec)[0].fields["data"] == {"colour": "blue"}
    assert ["its last render is enforced" in each for each in warnings] == [True]


def test_a_range_stays_at_the_version_that_it_resolved_to(session, publish):
    helm, warnings = publish("1.0.0") | {"version": ">=1.0.0"}, []
    (first,) = session.render({"helm": helm})
    publish("2.0.0")
    session.restart(warn=warnings.append, memos=lambda address: {first.key: first.memo})
    assert session.render({"helm": helm})[0].fields["data"]["version"] == "1.0.0"
    assert "version >=1.0.0 has resolved to 1.0.0" in warnings[0]
    (moved,) = session.render({"helm": helm | {"version": ">=1.0.1"}})
    assert moved.fields["data"]["version"] == "2.0.0"


def test_values_files_are_merged_in_order_and_read_again_when_they_change(session, tmp_path):
    chart = write_chart(tmp_path / "chart", settings=SETTINGS)
    write_files(tmp_path, {"base.yaml": "colour: green", "prod.yaml": "colour: blue"})
    helm = {"chart": chart, "valuesFiles": [tmp_path / "base.yaml", tmp_path / "prod.yaml"]}
    assert session.render({"helm": helm})[0].fields["data"]["colour"] == "blue"
    write_files(tmp_path, {"prod.yaml": "# none"})
    assert session.render({"helm": helm})[0].fields["data"]["colour"] == "green"
    write_files(tmp_path, {"prod.yaml": "a: b\nc: ["})
    with pytest.raises(SpecError, match=r"prod\.yaml:\d: invalid YAML"):
        session.render({"helm": helm})


MIXED = """
    {{- $ca := genCA "shop" 1 -}}
    {{- $own := genSignedCert "shop" nil (list .Values.host) 1 $ca }}
    apiVersion: v1
    kind: Secret
    metadata: {name: login, annotations: {at: "{{ now | date "05.999999" }}"}}
    stringData:
      colour: {{ .Values.colour | default "randAlpha }}" | quote }}
      password: {{ 20 | randAlpha }}
      users: {{ htpasswd "admin" .Values.admin | quote }}
      tls.crt: {{ $own.Cert | quote }}
      tls.key: {{ $own.Key | quote }}
"""


def test_a_field_that_differs_in_each_render_is_renewed_with_what_it_is_made_of(
    session, cluster, namespace, tmp_path
):
    chart = write_chart(tmp_path / "chart", login=MIXED)

    def rendered(**values):
        values = {"admin": "first", "host": "a.test", **values}
        return session.render({"helm": {"chart": chart, "values": values}})[0]

    def pending(ignore=()):
        update = session.assess(login.put(session.live(login), ignore))
        return [each.path for each in update.diff], [each.holds_data for each in update.losses]

    login = member(rendered())
    before = session.converge(login).body["data"]
    assert not session.assess(login.put()).unrestorable

    login.target = rendered(admin="second", colour="blue")
    assert pending() == (["data/colour", "data/users"], [])
    assert pending(ignore=("/stringData/users",)) == (["data/colour"], [])
    after = session.converge(login).body["data"]
    assert [name for name in before if before[name] != after[name]] == ["colour", "users"]
    lost = session.assess(login.put()).unrestorable
    assert "generate data/password, data/tls.crt, data/tls.key anew" in lost

    path = f"/api/v1/namespaces/{namespace}/secrets/login"
    cluster.patch(path, {"stringData": {"users": "eve:edited", "password": "rotated"}})
    assert pending() == (["data/users"], [])
    session.converge(login)

    cluster.patch(path, {"data": {"password": None}})
    assert pending() == (["data/password"], [True])
    session.converge(login)

    login.target = rendered(admin="second", colour="blue", host="b.test")
    assert pending(ignore=("/data/password",)) == (["data/tls.crt", "data/tls.key"], [True])
    login.memo.clear()  # As after the loss of the database.
    assert pending(ignore=("/data/password",)) == (["data/tls.crt", "data/tls.key"], [True])


def test_a_chart_that_calls_lookup_is_warned_of_in_each_pass(session, tmp_path):
    warnings = []
    session.restart(warn=warnings.append)
    template = '{{- $old := lookup "v1" "Secret" "a" "b" }}' + textwrap.dedent(SETTINGS)
    spec = {"helm": {"chart": write_chart(tmp_path / "chart", settings=template)}}
    session.render(spec)
    session.render(spec)
    assert ["calls `lookup`" in warning for warning in warnings] == [True, True]


def test_only_the_fields_that_a_secret_value_reaches_are_secret(session, tmp_path):
    derived = """
      plain: {{ .Values.pin | quote }}
      encoded: {{ printf "user:%s" .Values.pin | b64enc }}
      checksum: {{ .Values.pin | sha256sum | quote }}
    """
    chart = write_chart(tmp_path / "chart", settings=SETTINGS + derived)
    spec = {"helm": {"chart": chart, "values": {"pin": "7a"}}}
    (target,) = session.render(spec, secret=("/helm/values/pin",))
    assert set(target.secret_fields) == {"/data/plain", "/data/encoded", "/data/checksum"}

    write_files(
        chart, {"templates/check.yaml": '{{ if ne .Values.pin "7a" }}{{ fail "no" }}{{ end }}'}
    )
    assert session.render(spec, secret=("/helm/values/pin",))[0].secret_fields == ("",)


@pytest.mark.parametrize(
    ("annotation", "events", "applied"),
    [
        ("helm.sh/hook", "pre-delete", False),
        ("helm.sh/hook", "test, post-rollback", False),
        ("helm.sh/hook", "pre-install,pre-delete", True),
        ("argocd.argoproj.io/hook", "PostDelete", False),
        ("argocd.argoproj.io/hook", "SyncFail", False),
        ("argocd.argoproj.io/hook", "Skip", False),
        ("argocd.argoproj.io/hook", "PreSync", True),
    ],
)
def test_a_hook_for_another_time_is_left_out(session, tmp_path, annotation, events, applied):
    warnings = []
    session.restart(warn=warnings.append)
    hook = job("wipe") | {"metadata": {"name": "wipe", "annotations": {annotation: events}}}
    files = write_files(tmp_path / "app", {"all.yaml": stream(config_map("a"), hook)})
    assert len(session.render({"files": [files]})) == 1 + applied
    assert [each.rpartition(": ")[2] for each in warnings] == ["Job.batch/wipe"] * (not applied)


def member(target):
    return Row(target.address, target.key, target, Mark(OWNER))


def test_the_last_of_a_repeated_env_name_counts(session, tmp_path):
    env = [{"name": name, "value": value} for name, value in ("A1", "B2", "A3")]
    files = write_files(tmp_path / "app", {"a.yaml": stream(deployment("app", {"env": env}))})
    (target,) = session.render({"files": [files]})
    live = session.converge(member(target)).body
    assert live["spec"]["template"]["spec"]["containers"][0]["env"] == env[1:]


RULE = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}
PATHS = [{"name": "PATH", "value": "/a"}, {"name": "PATH", "value": "$(PATH):/b"}]


@pytest.mark.parametrize(
    "body",
    [
        thing("rbac.authorization.k8s.io/v1", "Role", "app", rules=[RULE, RULE | {"stray": 1}]),
        deployment("app", {"env": PATHS}),
        deployment("app", {"ports": [{"containerPort": 80}] * 2, "stray": {"a": 1}}),
    ],
    ids=["stray key", "env that refers to itself", "both"],
)
def test_a_refusal_names_the_omission_that_gets_the_object_through(session, tmp_path, body):
    spec = {"files": [write_files(tmp_path / "app", {"a.yaml": stream(body)})], "omit": []}
    for _ in range(2):
        refusal = session.assess(member(session.render(spec)[0]).put())
        if isinstance(refusal, Invalid):
            spec["omit"] += yaml.safe_load(refusal.message.split("`")[1])["omit"]
    assert spec["omit"]
    session.converge(member(session.render(spec)[0]))


def test_bundles_share_an_identical_namespace_and_can_omit_any_other_object(session, tmp_path):
    shared = thing("v1", "Namespace", "shop"), config_map("both")
    root = write_files(tmp_path, {f"{n}.yaml": stream(*shared, config_map(n)) for n in "ab"})
    omit = [{"kind": "ConfigMap", "name": "both"}]
    rendered = session.render_all(
        a={"files": [root / "a.yaml"]}, b={"files": [root / "b.yaml"], "omit": omit}
    )
    names = [[each.key.rpartition("/")[2] for each in placed] for placed in rendered.values()]
    assert names == [["shop", "both", "a"], ["b"]]


@pytest.mark.parametrize(
    ("base", "valid"),
    [
        ("resources: [a.yaml, 'https://example.test/app.yaml', github.com/a/b/c]", True),
        ("configMapGenerator: [{name: a, files: [key=a.yaml]}]", True),
        ("resources: [a.yaml, gone.yaml]", False),
        ("patches: [{path: gone.yaml}]", False),
        ("configMapGenerator: [{name: a, files: [key=gone.yaml]}]", False),
    ],
)
def test_a_kustomization_that_names_a_missing_file_is_invalid(tmp_path, base, valid):
    files = {"base/kustomization.yaml": base, "prod/kustomization.yaml": "resources: [../base]"}
    write_files(tmp_path, files | {"base/a.yaml": stream(config_map("a"))})
    spec = BundleSpec.model_validate({"kustomize": tmp_path / "prod"})
    error = pytest.raises(SpecError, match=r"base/kustomization\.yaml:1: \S*gone\.yaml is no file")
    with nullcontext() if valid else error:
        assert Bundles.declare(Placement(), spec)
