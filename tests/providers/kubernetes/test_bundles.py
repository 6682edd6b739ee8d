"""Plain files, kustomize and Helm, with the real programs."""

import functools
import http.server
import subprocess
import threading

import pytest

from reconciler.conformance.driver import OWNER, Resource
from reconciler.providers import Difference, Equal, Mark, SpecError, Status, Unplaced, Update
from reconciler.providers.kubernetes.bundle_inputs import check_paths
from reconciler.providers.kubernetes.specs import BundleSpec
from tests.providers.kubernetes.objects import (
    config_map,
    definition,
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
    assert warnings == ["KubernetesBundle/app: Helm hooks are not run: ConfigMap/migrate"]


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
        return Resource("login", target.key, target, Mark(OWNER))

    first, again, blue = rendered("red"), rendered("red"), rendered("blue")
    live = session.converge(first)
    assert again.target.body != first.target.body
    assert again.target.fields == first.target.fields
    assert session.assess(again.put(live)) == Equal()
    changed = Difference("metadata/annotations/colour", "red", "blue")
    assert session.assess(blue.put(live)) == Update((changed,))
    assert session.converge(blue).body["data"] == live.body["data"]


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ('{{ required "give a colour" .Values.colour }}', "give a colour"),
        ("{{ if .Values.enabled }}a: b{{ end }}", "renders no object"),
        (SETTINGS.replace(".Release.Name ", "randAlpha 9 | lower "), "give it a fixed name"),
        ("kind: ConfigMap", "shop/templates/only.yaml: as rendered, "),
    ],
    ids=["fails", "is empty", "has random names", "lacks a name"],
)
def test_a_chart_that_cannot_be_used_says_why(session, tmp_path, template, words):
    chart = write_chart(tmp_path / "chart", only=template)
    assert words in failure(session.render({"helm": {"chart": chart}}))


def test_a_key_that_a_chart_repeats_has_its_last_value_as_with_helm(session, tmp_path):
    chart = write_chart(tmp_path / "chart", only=f"{SETTINGS}      modern: again")
    (target,) = session.render({"helm": {"chart": chart}})
    live = session.converge(Resource("settings", target.key, target, Mark(OWNER)))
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


def test_a_chart_is_fetched_from_its_repository_at_its_version(session, tmp_path):
    chart, site = write_chart(tmp_path / "chart", settings=SETTINGS), tmp_path / "site"
    subprocess.run(["helm", "package", chart, "-d", site], check=True)
    subprocess.run(["helm", "repo", "index", site], check=True)
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        helm = {"chart": "shop", "repo": f"http://127.0.0.1:{server.server_port}", "release": "r"}
        (settings,) = session.render({"helm": helm | {"version": "1.2.3"}})
        missing = failure(session.render({"helm": helm | {"version": "9.9.9"}}))
        server.shutdown()
    assert settings.key.endswith("/r")
    assert "9.9.9" in missing
