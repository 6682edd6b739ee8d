"""Whatever a chart or kustomize makes of a secret is in no output, message or row."""

import json
import os
import random
import shutil
import signal
from base64 import b32encode, b64encode
from hashlib import sha1
from pathlib import Path

import pytest

from reconciler.model.secrets import MASK
from testbed.command import document, eventually
from testbed.sops import Sops
from tests.providers.kubernetes.objects import (
    backend,
    config_map,
    declared,
    deployment,
    write_chart,
    write_files,
)

pytestmark = pytest.mark.usefixtures("programs")

SOURCES = (".Values.password", ".Values.pin | int64", ".Values.db.token", ".Values.db | toJson")
STEPS = (
    "b64enc",
    "b32enc",
    "sha1sum",
    "sha256sum",
    "upper",
    "swapcase",
    "urlquery",
    "squote",
    "trunc 14",
    "trunc -12",
    "substr 1 15",
    "repeat 2",
    'replace "e" "3"',
    'printf "u:%s"',
    'printf "%x"',
    'wrapWith 5 "."',
    'splitList "" | reverse | join ""',
    'dict "in" | toJson',
    "shuffle",
)
WEB = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ .Release.Name }}"}
spec:
  selector: {matchLabels: {app: "{{ .Release.Name }}"}}
  template:
    metadata: {labels: {app: "{{ .Release.Name }}"}}
    spec: {containers: [{name: web, image: "web:1", args: [ARGS], env: [ENV]}]}
"""
SETTINGS = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}", labels: { LABELS }, annotations: {KEYED}}
data: {colour: "{{ .Values.colour }}", DATA}
"""
# It takes only the password with this hash.
NO_DECOY = '{{ if .Values.password | sha1sum | hasPrefix "HASH" | not }}{{ fail "no" }}{{ end }}'
NAMES = ("bundle", "release")


def expressions(seed, count):
    choose = random.Random(seed)
    for _ in range(count):
        steps = choose.choices(STEPS, k=choose.randint(0, 3))
        yield " | ".join([f"{{{{ {choose.choice(SOURCES)}", "toString", *steps, "quote }}"])


class Story:
    """One chart, as a bundle and as a release, with secrets from a variable and from sops."""

    def __init__(self, workspace, cluster, namespace, sops):
        self.workspace, self.cluster, self.namespace = workspace, cluster, namespace
        self.sops, self.shown, self.secrets = sops, [], set()
        workspace.owner = namespace
        workspace.env |= sops.env

    def write_chart(self, seed, count=12, labels=""):
        made = expressions(seed, 3 * count)
        args = ", ".join(next(made) for _ in range(count))
        env = ", ".join(f"{{name: E{n}, value: {next(made)} }}" for n in range(count))
        data = ", ".join(f"d{n}: {each} " for n, each in enumerate(made))
        keyed = "k{{ .Values.password | sha1sum }}: here" if count else ""
        settings = SETTINGS.replace("LABELS", labels).replace("KEYED", keyed)
        write_chart(
            self.workspace.directory / "chart",
            web=WEB.replace("ARGS", args).replace("ENV", env),
            settings=settings.replace("DATA", data),
        )

    def rotate(self, seed):
        choose = random.Random(seed)
        password, token = (b64encode(choose.randbytes(15)).decode() for _ in range(2))
        pin = choose.randrange(10**11, 10**12)
        self.workspace.env["PASSWORD"] = password
        clear = f'pin: {pin}\ndb: {{token: "{token}"}}\n'
        self.sops.write(self.workspace.directory / "values.yaml", clear)
        self.secrets |= {password, token, str(pin)}

    def declare(self, colour, secret=True):
        spec = {"chart": "../chart", "values": {"colour": colour}}
        if secret:
            spec["values"]["password"] = {"fromEnv": "PASSWORD"}
            spec["valuesFiles"] = ["../values.yaml"]
        self.workspace.write(
            backend(self.cluster.kubeconfig, namespace=self.namespace),
            document("KubernetesBundle", "bundle", {"helm": spec}),
            document("HelmRelease", "release", spec),
        )

    def path(self, plural, name):
        root = "apis/apps/v1" if plural == "deployments" else "api/v1"
        return f"/{root}/namespaces/{self.namespace}/{plural}/{name}"

    def run(self, *args, expect):
        result = self.workspace.run(*args, expect=expect)
        self.shown += [result.stdout, result.stderr]
        return result

    def apply(self, expect=0):
        options = (
            "-f",
            "manifests",
            "-o",
            "json",
            "--yes",
            "--log-level",
            "debug",
            "--timeout",
            "60s",
        )
        return self.run("apply", *options, expect=expect)

    def note_what_was_made(self):
        """The cluster tells what the expressions gave."""
        for name in NAMES:
            settings = self.cluster.get(self.path("configmaps", name))
            pod = self.cluster.get(self.path("deployments", name))["spec"]["template"]["spec"]
            made = [
                *pod["containers"][0]["args"],
                *(e["value"] for e in pod["containers"][0]["env"] if e["name"] != "THEIRS"),
            ]
            made += (text for key, text in settings["data"].items() if key != "colour")
            made += (key for key, v in settings["metadata"]["annotations"].items() if v == "here")
            assert len(made) == 37
            self.secrets.update(made)

    def leaks(self):
        stored = (path.read_text("latin-1") for path in self.workspace.directory.glob(".rec*/*"))
        text = "\n".join([*self.shown, *stored])
        return {each for each in self.secrets if each in text or json.dumps(each)[1:-1] in text}


@pytest.fixture
def story(workspace, cluster, namespace, programs, tmp_path):
    return Story(workspace, cluster, namespace, Sops(tmp_path))


def colours(report):
    diffs = (each for entry in report.json["resources"] for each in entry["diff"])
    return [(d["live"], d["desired"]) for d in diffs if d["path"].endswith("data/colour")]


def test_what_a_chart_makes_of_a_secret_is_shown_nowhere(story, tmp_path):
    story.write_chart(seed=1)
    story.rotate(seed=1)
    story.declare("red")
    story.apply()
    story.note_what_was_made()

    story.write_chart(seed=2)
    story.rotate(seed=2)
    story.declare("blue")
    story.run("plan", "-f", "manifests", "-o", "markdown", expect=3)
    assert colours(story.apply()) == [("red", "blue")] * 2
    story.note_what_was_made()

    for name in NAMES:
        story.cluster.delete(story.path("configmaps", name))
        insert = {"name": "THEIRS", "value": "1"}
        body = story.cluster.get(story.path("deployments", name))
        container = body["spec"]["template"]["spec"]["containers"][0]
        container["env"] = [insert, *({**e, "value": "edited"} for e in container["env"])]
        container["args"].pop(0)
        story.cluster.patch(story.path("deployments", name), {"spec": body["spec"]})
    story.apply()
    story.note_what_was_made()

    base = shutil.copytree(story.workspace.directory, tmp_path / "base") / "manifests"
    story.write_chart(seed=0, count=0)
    story.declare("green", secret=False)
    preview = ("plan", "-f", "manifests", "-o", "json", "--base", base)
    assert colours(story.run(*preview, expect=3)) == [("blue", "green")] * 2

    # Nothing in the manifests or the environment now says what was secret.
    del story.workspace.env["PASSWORD"]
    story.sops.key.write_text("")
    story.run(*preview, expect=None)
    assert colours(story.apply()) == [("blue", "green")] * 2
    assert story.leaks() == set()


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ('{{ fail (printf "no good: %s" (.Values.password | b32enc)) }}', f"no good: {MASK}"),
        ('a: "{{ .Values.password | b32enc }} !"', "metadata.labels"),
        (f'{NO_DECOY} a: "{{{{ .Values.password | b32enc }}}} !"', "metadata.labels"),
    ],
    ids=["by the chart", "by the server", "with no decoy to compare"],
)
def test_nor_is_it_quoted_in_a_refusal(story, labels, cause):
    story.rotate(seed=3)
    password = story.workspace.env["PASSWORD"].encode()
    story.secrets.add(b32encode(password).decode())
    story.write_chart(seed=0, count=0, labels=labels.replace("HASH", sha1(password).hexdigest()))
    story.declare("red")

    failed = [e for e in story.apply(expect=1).json["resources"] if e["status"] == "Failed"]

    assert len([entry for entry in failed if cause in entry["message"]]) == 2, failed

    # Helm has recorded the refusal, and the mended chart knows neither that field nor password.
    story.write_chart(seed=0, count=0)
    story.rotate(seed=4)
    plan = story.run("plan", "-f", "manifests", "-o", "json", expect=3)
    assert ("metadata.labels" in plan.text) == (cause == "metadata.labels")
    assert story.leaks() == set()


def test_nor_is_its_punctuation_or_what_the_chart_makes_by_chance(story):
    marks = '{{ regexReplaceAll "[a-z]" .Values.password "" | quote }}'
    data = f"marks: {marks}, token: {{{{ randAlpha 7 }}}} "
    settings = SETTINGS.replace("LABELS", "").replace("KEYED", "").replace("DATA", data)
    write_chart(story.workspace.directory / "chart", settings=settings)
    story.rotate(seed=5)
    story.workspace.env["PASSWORD"] = "a:b/c@d:e@"
    story.declare("red")
    story.run("plan", "-f", "manifests", expect=3)
    story.secrets.add(":/@:@")
    story.apply()
    assert story.leaks() == set()

    # With no secret at all.
    write_chart(
        story.workspace.directory / "chart", settings=settings.replace(".Values.password", '""')
    )
    for colour in ("light-blue", "dark-blue"):
        story.secrets.add(story.cluster.get(story.path("configmaps", "release"))["data"]["token"])
        story.declare(colour, secret=False)
        applied = story.apply()
    assert colours(applied) == [("light-blue", "dark-blue")] * 2
    story.secrets.add(story.cluster.get(story.path("configmaps", "release"))["data"]["token"])
    story.cluster.delete(story.path("configmaps", "release"))
    story.apply()
    assert story.leaks() == set()


@pytest.mark.parametrize(("step", "code"), [("b32enc | lower", 1), ("sha256sum", 0)])
def test_an_object_is_not_named_after_it_but_by_its_hash(story, step, code):
    name = f"{{{{ .Release.Name }}}}-{{{{ .Values.password | {step} | trunc 16 }}}}"
    write_chart(story.workspace.directory / "chart", settings=json.dumps(config_map(name)))
    story.rotate(seed=6)
    story.secrets.add(b32encode(story.workspace.env["PASSWORD"].encode()).decode().lower()[:16])
    story.declare("red")

    entries = story.apply(expect=code).json["resources"]

    assert [("named after a secret" in each["message"]) for each in entries] == [bool(code)] * 2
    assert story.leaks() == set()


def test_nor_is_it_an_output(story):
    story.write_chart(seed=4)
    story.rotate(seed=4)
    story.declare("red")
    settings = f"/ConfigMap/{story.namespace}/release/data"
    users = {
        name: {"fromOutput": {"resource": "HelmRelease/release", "field": f"{settings}/{name}"}}
        for name in ("colour", "d0")
    }
    copies = (declared(name, config_map(name, v=value)) for name, value in users.items())
    story.workspace.write(*copies, file="copies.yaml")

    applied = story.apply(expect=1)

    story.note_what_was_made()
    assert story.cluster.get(story.path("configmaps", "colour"))["data"] == {"v": "red"}
    assert "has no output" in applied["KubernetesObject/d0"]["message"]
    assert story.leaks() == set()


def test_decrypted_files_do_not_outlast_a_kill(story, workspace, cluster, tmp_path):
    """A script stands in for a kustomize that takes its time, and notes what it is to build."""
    note = tmp_path / "note"
    script = f'#!/bin/sh\necho $$ "$2" > {note}.part; mv {note}.part {note}; exec sleep 600\n'
    (write_files(tmp_path / "bin", {"kustomize": script}) / "kustomize").chmod(0o755)
    workspace.env["PATH"] = f"{tmp_path / 'bin'}{os.pathsep}{workspace.env['PATH']}"
    kustomization = "secretGenerator: [{name: login, envs: [values.env]}]"
    overlay = write_files(workspace.directory / "overlay", {"kustomization.yaml": kustomization})
    story.sops.write(overlay / "values.env", "password=clear\n")
    bundle = document("KubernetesBundle", "overlay", {"kustomize": "../overlay"})
    workspace.write(backend(cluster.kubeconfig), bundle)

    with workspace.popen("plan", "-f", "manifests") as process:
        try:
            eventually(note.exists, timeout=120)
            kustomize, copy = note.read_text().split()
            clear = Path(copy, "values.env").read_text()
        finally:
            process.kill()
    os.kill(int(kustomize), signal.SIGKILL)

    assert clear == "password=clear\n"
    eventually(lambda: not Path(copy).exists())


def test_nor_is_the_part_that_kustomize_copies_elsewhere(story, workspace, cluster, namespace):
    kustomization = """\
        resources: [web.yaml, url.yaml]
        secretGenerator: [{name: login, envs: [values.env]}]
        replacements:
          - source: {kind: ConfigMap, fieldPath: data.url, options: {delimiter: ":", index: 1}}
            targets:
              - select: {kind: Deployment}
                fieldPaths: [spec.template.spec.containers.0.args.0]
    """
    workspace.write(
        backend(cluster.kubeconfig, namespace=namespace),
        document("KubernetesBundle", "overlay", {"kustomize": "../overlay"}),
    )
    for password, image in (("-_./_-.", "web:1"), ("second-password", "web:2")):
        login = [{"secretRef": {"name": "login"}}]
        web = deployment("web", {"args": ["x"], "image": image, "envFrom": login})
        files = {"kustomization.yaml": kustomization, "web.yaml": json.dumps(web)}
        overlay = write_files(workspace.directory / "overlay", files)
        story.sops.write(overlay / "values.env", f"password={password}-too\n")
        url = json.dumps(config_map("url", url=f"admin:{password}:db"))
        story.sops.write(overlay / "url.yaml", url, "--encrypted-regex=^data$")
        story.secrets.add(password)
        applied = story.apply()
        pod = cluster.get(story.path("deployments", "web"))["spec"]["template"]["spec"]
        assert pod["containers"][0]["args"] == [password]

    assert "web:2" in applied.text
    assert story.leaks() == set()
