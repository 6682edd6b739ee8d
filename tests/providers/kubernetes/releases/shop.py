"""A chart that does what real ones do, and a user's hands on Helm and the cluster."""

import json
import os
import subprocess
from base64 import b64decode

import pytest

from testbed.command import document
from tests.providers.kubernetes.objects import write_files

with_each_helm = pytest.mark.parametrize(
    "helm_version",
    [pytest.param("3", marks=pytest.mark.slow), "4"],
    indirect=True,
    ids="helm{}".format,
)

SHOP = "HelmRelease/shop"
FILES = {
    "values.yaml": "{colour: red, admin: first, migration: '', volume: false, random: false}",
    "templates/settings.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: settings}
        data:
          colour: {{ .Values.colour | quote }}
          {{- with .Values.extra }}
          extra: {{ toJson . | quote }}
          {{- end }}
    """,
    "templates/login.yaml": """
        {{- $old := lookup "v1" "Secret" .Release.Namespace "login" }}
        {{- $password := dig "data" "password" (randAlphaNum 16 | b64enc) $old }}
        apiVersion: v1
        kind: Secret
        metadata: {name: login}
        data:
          password: {{ $password }}
          admin: {{ .Values.admin | b64enc }}
          {{- if .Values.random }}
          salt: {{ randAlphaNum 16 | b64enc }}
          {{- end }}
        {{- if .Values.copy }}
        ---
        apiVersion: v1
        kind: Secret
        metadata: {name: copy}
        data:
          password: {{ $password }}
          htpasswd: {{ htpasswd "admin" .Values.admin | b64enc }}
        {{- end }}
    """,
    "templates/web.yaml": """
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          selector: {matchLabels: {app: web}}
          template:
            metadata:
              labels: {app: web}
              {{- if .Values.random }}
              annotations:
                checksum: {{ include (print $.Template.BasePath "/login.yaml") . | sha256sum }}
              {{- end }}
            spec:
              containers: [{name: web, image: "web:{{ .Values.tag | default 1 }}"}]
    """,
    "templates/volume.yaml": """
        {{- if .Values.volume }}
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: data}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
        {{- end }}
    """,
    "templates/migration.yaml": """
        {{- with .Values.migration }}
        apiVersion: batch/v1
        kind: Job
        metadata:
          name: migrate
          annotations:
            helm.sh/hook: {{ $.Values.when | default "pre-install,pre-upgrade" }}
            helm.sh/hook-delete-policy: hook-succeeded
        spec:
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              containers: [{name: migrate, image: "migrate:{{ . }}"}]
        {{- end }}
    """,
}


def write_shop(directory, version="1.0.0", about=""):
    chart = f"apiVersion: v2\nname: shop\nversion: {version}\n{about}"
    return write_files(directory, {"Chart.yaml": chart, **FILES})


def release(values=None, lifecycle=None, name="shop", **spec):
    envelope = {"lifecycle": lifecycle} if lifecycle else {}
    spec = {"chart": "../chart", "values": values or {}, **spec}
    return document("HelmRelease", name, spec, **envelope)


class Hands:
    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace

    def start(self, *args):
        place = [f"--kubeconfig={self.cluster.kubeconfig}", f"--namespace={self.namespace}"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(["helm", *map(str, args), *place], text=True, **pipes)

    def helm(self, *args):
        with self.start(*args) as process:
            printed, errors = process.communicate()
        assert process.returncode == 0, errors
        return printed

    def revisions(self):
        """Each revision's status, oldest first."""
        labels = (each["metadata"].get("labels", {}) for each in self.items("secrets").values())
        found = {int(each["version"]): each["status"] for each in labels if "status" in each}
        return [found[number] for number in sorted(found)]

    def listed(self):
        return {each["name"]: each["chart"] for each in json.loads(self.helm("list", "-ojson"))}

    def path(self, plural, name=""):
        root = {"deployments": "apis/apps/v1", "jobs": "apis/batch/v1"}.get(plural, "api/v1")
        return f"/{root}/namespaces/{self.namespace}/{plural}/{name}".rstrip("/")

    def items(self, plural):
        return self.cluster.items(self.path(plural))

    def get(self, plural, name):
        return self.cluster.get(self.path(plural, name))

    def patch(self, plural, name, body):
        self.cluster.patch(self.path(plural, name), body)

    def delete(self, plural, name):
        self.cluster.delete(self.path(plural, name))

    def settings(self):
        return (self.get("configmaps", "settings") or {}).get("data", {})

    def secret(self, name="login"):
        data = (self.get("secrets", name) or {}).get("data", {})
        return {key: b64decode(value).decode() for key, value in data.items()}


def losses(entry):
    """Whether each object that the action deletes holds data, by its kind and name."""
    parts = ((each["id"].split("/"), each["holdsData"]) for each in entry["losses"])
    return {f"{id[0]}/{id[-1]}": holds_data for id, holds_data in parts}


def after_apply(workspace):
    """What still waits after `apply --yes`, whose own report tells only what it did."""
    workspace.apply("--yes")
    return workspace.status()


def without_helm(workspace):
    """From now on the command finds no Helm, so whatever succeeds has started none."""
    workspace.env["PATH"] = os.devnull
