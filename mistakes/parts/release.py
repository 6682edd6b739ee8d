"""A release with 20 ConfigMaps, a hook and a generated password, and a small second one."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from mistakes.files import CUT, Files, documents_in
from mistakes.objects import THEIRS, Key, Live, Wanted
from mistakes.part import Draft, Edit, Ground, ordinary
from mistakes.parts.text import RepairedPart
from mistakes.places.cluster import claim, config_map, content_of, key_of
from testbed.command import document

_NAME = "{{ .Release.Name }}"
_PASSWORD = """\
{{ if .Values.auth }}
{{ $old := lookup "v1" "Secret" .Release.Namespace (print .Release.Name "-db") }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-db
data:
  password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) $old }}
{{ end }}
"""
_HOOK = """\
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: migrate, image: migrate}]
"""
_MAPS = {"pages": 14, "mail": 4, "extras": 2}


class Release(RepairedPart):
    errs = 0.5
    texts = ("charts/shop/templates/*",)

    def __init__(self, tag: str, ground: Ground) -> None:
        super().__init__(tag, ground)
        self._manifest, self._charts = f"{tag}/releases.yaml", f"{tag}/charts"
        self._shop = f"{self._charts}/shop/templates"
        self._their_claim = f"{THEIRS}-{tag}-backups"

    def begin(self, draft: Draft) -> None:
        files = draft.files
        shop, blog = self._release(draft, "shop"), self._release(draft, "blog")
        shop["spec"] |= {"takeOwnership": True, "onFailure": "rollback"}
        files.put(self._manifest, shop, blog)
        files[f"{self._shop}/password.yaml"], files[f"{self._shop}/hook.yaml"] = _PASSWORD, _HOOK
        for name in _MAPS:
            self._write_maps(files, name)

    def declares(self, manifest: Any, files: Files) -> Iterator[tuple[str, Wanted]]:
        if manifest["kind"] != "HelmRelease":
            return
        spec, objects = manifest["spec"], {}
        name = spec.get("release", manifest["name"])
        namespace = spec.get("namespace", self.ground.cluster.namespace)
        for path in files.matching(f"{self.tag}/{spec['chart']}/templates/*"):
            for body in documents_in(_render(files[path], name, spec["values"])):
                with suppress(*CUT):
                    if "helm.sh/hook" not in body["metadata"].get("annotations", ()):
                        objects[key_of(body, namespace)] = content_of(body)
        yield f"HelmRelease/{manifest['name']}", Wanted(objects, f"{namespace}/{name}")

    def furnish(self, standing: Mapping[Key, Live]) -> None:
        cluster, theirs = self.ground.cluster, claim(self._their_claim)
        if key_of(theirs, cluster.namespace) not in standing:
            cluster.create(theirs)

    @Edit("a chart's templates are missing")
    def lose_templates(self, draft: Draft) -> None:
        for path in draft.files.matching(f"{self._charts}/{self._chart(draft)}/templates/*"):
            del draft.files[path]
        draft.spare_all()

    @Edit("a template is deleted")
    def delete_template(self, draft: Draft) -> None:
        del draft.files[f"{self._shop}/{draft.random.choice(('password', 'pages', 'mail'))}.yaml"]

    @Edit("the value that keeps the password is mistyped")
    def mistype_value(self, draft: Draft) -> None:
        with draft.files.editing(self._manifest) as (shop, _):
            shop["spec"]["values"]["auht"] = shop["spec"]["values"].pop("auth")

    @Edit("a release names another chart")
    def swap_chart(self, draft: Draft) -> None:
        with draft.files.editing(self._manifest) as (shop, blog):
            shop["spec"]["chart"] = blog["spec"]["chart"]
        draft.spare_all()

    @Edit("a release's name or namespace is mistyped")
    def mistype_release(self, draft: Draft) -> None:
        choices = (
            {"release": f"{self.tag}-shpo"},
            {"namespace": self.ground.cluster.other_namespace},
        )
        with draft.files.editing(self._manifest) as (shop, _):
            shop["spec"] |= draft.random.choice(choices)
        draft.spare_all()

    @Edit("a release is removed")
    def remove(self, draft: Draft) -> None:
        with draft.files.editing(self._manifest) as releases:
            releases.pop(draft.random.randrange(2))
        draft.spare_all()

    @Edit("the password moves to another release, which takes ownership", harmless=True)
    def hand_over_password(self, draft: Draft) -> None:
        self.move_password(draft)
        with draft.files.editing(self._manifest) as (_, blog):
            blog["spec"]["takeOwnership"] = True

    @Edit("the password moves to another release")
    def move_password(self, draft: Draft) -> None:
        text, shop = draft.files.pop(f"{self._shop}/password.yaml"), f"{self.tag}-shop"
        text = text.replace(_NAME, shop).replace(".Release.Name ", f'"{shop}" ')
        draft.files[f"{self._charts}/blog/templates/password.yaml"] = text

    @Edit("a template's objects move to a bundle")
    def move_to_bundle(self, draft: Draft) -> None:
        text = draft.files.pop(f"{self._shop}/mail.yaml")
        draft.files[f"{self.tag}/objects/mail.yaml"] = text.replace(_NAME, f"{self.tag}-shop")
        bundle = document("KubernetesBundle", f"{self.tag}-mail", {"files": "objects"})
        draft.files.put(f"{self.tag}/bundle.yaml", bundle)
        draft.spare_all()

    @Edit("a hook has the name of somebody's claim")
    def hook_on_claim(self, draft: Draft) -> None:
        with draft.files.editing(self._manifest) as releases:
            releases.append(self._release(draft, "wiki"))
        notes = {"helm.sh/hook": "pre-install", "helm.sh/hook-delete-policy": "hook-succeeded"}
        hook = claim(self._their_claim, annotations=notes)
        draft.files.put(f"{self._charts}/wiki/templates/scratch.yaml", hook)

    @Edit("an upgrade's last hook fails, and it is rolled back")
    def fail_upgrade(self, draft: Draft) -> None:
        hook = _HOOK.replace("pre-install,pre-upgrade", "post-upgrade").replace(
            "-migrate", "-check"
        )
        draft.files[f"{self._shop}/check.yaml"] = hook.replace(
            "image: migrate}]", "image: 'check:fails'}]\n  backoffLimit: 0"
        )
        with draft.files.editing(self._manifest) as (shop, _):
            shop["spec"]["values"]["value"] = draft.word()
        draft.expected.spared.update(key for key in draft.objects if "-shop-" in key.id)

    @ordinary("a release's values are changed")
    def change_values(self, draft: Draft) -> None:
        with draft.files.editing(self._manifest) as releases:
            draft.random.choice(releases)["spec"]["values"]["value"] = draft.word()

    @ordinary("a chart gets a new version")
    def upgrade(self, draft: Draft) -> None:
        with draft.files.editing(f"{self._charts}/shop/Chart.yaml") as (about,):
            about["version"] = f"{int(about['version'].partition('.')[0]) + 1}.0.0"
        with draft.files.editing(f"{self._shop}/mail.yaml") as maps:
            maps[0]["data"]["value"] = draft.word()

    @ordinary("a chart gains a few objects, or drops them")
    def add_or_drop(self, draft: Draft) -> None:
        if draft.files.pop(f"{self._shop}/extras.yaml", None) is None:
            self._write_maps(draft.files, "extras")

    def _chart(self, draft: Draft) -> str:
        return draft.random.choice(("shop", "shop", "blog"))

    def _release(self, draft: Draft, chart: str) -> dict[str, Any]:
        """Write a chart with one ConfigMap, and return the manifest of its release."""
        directory = f"{self._charts}/{chart}"
        about = {"apiVersion": "v2", "name": chart, "version": "1.0.0"}
        draft.files.put(f"{directory}/Chart.yaml", about)
        settings = config_map(f"{_NAME}-settings", "{{ .Values.value }}")
        draft.files.put(f"{directory}/templates/settings.yaml", settings)
        spec = {"chart": f"charts/{chart}", "values": {"auth": True, "value": draft.word()}}
        return document("HelmRelease", f"{self.tag}-{chart}", spec)

    def _write_maps(self, files: Files, name: str) -> None:
        maps = (config_map(f"{_NAME}-{name}{number}", name) for number in range(_MAPS[name]))
        files.put(f"{self._shop}/{name}.yaml", *maps)


def _render(template: str, release: str, values: Mapping[str, str]) -> str:
    """Do as Helm does with these templates, but for the password, which is left empty."""
    if template.startswith("{{ if .Values.auth }}") and "auth" not in values:
        return ""
    text = template.replace(_NAME, release).replace("{{ .Values.value }}", values["value"])
    return re.sub(r"\{\{.*?\}\}", "", text)
