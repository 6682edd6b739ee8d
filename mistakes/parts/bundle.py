"""A bundle of ConfigMaps and a claim, and a small second one."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mistakes.files import CUT, Files, documents_in
from mistakes.objects import Wanted
from mistakes.part import Draft, Edit, Ground, ordinary
from mistakes.parts.text import RepairedPart
from mistakes.places.cluster import claim, config_map, content_of, key_of
from testbed.command import document

_FILES, _EACH = 3, 6


class Bundle(RepairedPart):
    errs = 0.7
    texts = ("objects/web/*",)

    def __init__(self, tag: str, ground: Ground) -> None:
        super().__init__(tag, ground)
        self._manifest, self._web = f"{tag}/bundles.yaml", f"{tag}/objects/web"
        self._jobs = f"{tag}/objects/jobs/all.yaml"

    def begin(self, draft: Draft) -> None:
        tag, files = self.tag, draft.files
        specs = {f"{tag}-{name}": {"files": f"objects/{name}"} for name in ("web", "jobs")}
        files.put(self._manifest, *(document("KubernetesBundle", *each) for each in specs.items()))
        for file in range(_FILES):
            maps = (config_map(f"{tag}-c{file}{n}", draft.word()) for n in range(_EACH))
            files.put(f"{self._web}/maps-{file}.yaml", *maps)
        files.put(f"{self._web}/uploads.yaml", claim(f"{tag}-uploads"))
        files.put(self._jobs, config_map(f"{tag}-frozen", draft.word()) | {"immutable": True})

    def declares(self, manifest: Any, files: Files) -> Iterator[tuple[str, Wanted]]:
        if manifest["kind"] != "KubernetesBundle":
            return
        name, spec = manifest["name"], manifest["spec"]
        for path in files.matching(f"{name.partition('-')[0]}/{spec['files']}/*.yaml"):
            for body in documents_in(files[path]):
                with suppress(*CUT):
                    key = key_of(body, spec.get("namespace", self.ground.cluster.namespace))
                    yield f"KubernetesObject/{name}/{key.id}", Wanted({key: content_of(body)})

    @Edit("two of a bundle's files are deleted")
    def delete_files(self, draft: Draft) -> None:
        for _ in range(2):
            del draft.files[draft.pick(f"{self._web}/maps-*")]

    @Edit("a claim's file is deleted")
    def delete_claim(self, draft: Draft) -> None:
        del draft.files[f"{self._web}/uploads.yaml"]

    @Edit("a claim's name or class is changed")
    def change_claim(self, draft: Draft) -> None:
        with draft.files.editing(f"{self._web}/uploads.yaml") as (body,):
            section, name = draft.random.choice(
                (("metadata", "name"), ("spec", "storageClassName"))
            )
            body[section][name] += "s"

    @Edit("a bundle's only file shrinks to a comment")
    def shrink(self, draft: Draft) -> None:
        draft.files.put(self._jobs)
        draft.spare_all()

    @Edit("a bundle's directory is mistyped", may_be_refused=True)
    def mistype_directory(self, draft: Draft) -> None:
        with draft.files.editing(self._manifest) as (web, _):
            web["spec"]["files"] += "s"
        draft.spare_all()

    @Edit("a bundle's namespace is mistyped")
    def mistype_namespace(self, draft: Draft) -> None:
        with draft.files.editing(self._manifest) as (web, _):
            choices = (self.ground.cluster.other_namespace, "nowhere")
            web["spec"]["namespace"] = draft.random.choice(choices)
        draft.spare_all()

    @Edit("a bundle's name is mistyped", harmless=True)
    def mistype_name(self, draft: Draft) -> None:
        with draft.files.editing(self._manifest) as (web, _):
            web["name"] += "s"

    @Edit("a file moves to another bundle", harmless=True)
    def move_file(self, draft: Draft) -> None:
        moved = draft.files.pop(self.pick_text(draft))
        draft.files[f"{self.tag}/objects/jobs/moved.yaml"] = moved

    @ordinary("an object of a bundle is changed")
    def change_value(self, draft: Draft) -> None:
        with draft.files.editing(draft.pick(f"{self._web}/maps-*")) as maps:
            draft.random.choice(maps)["data"]["value"] = draft.word()

    @ordinary("an immutable ConfigMap is changed")
    def change_frozen(self, draft: Draft) -> None:
        with draft.files.editing(self._jobs) as (frozen,):
            frozen["data"]["value"] = draft.word()

    @ordinary("an object is added to a bundle, or removed")
    def add_or_remove(self, draft: Draft) -> None:
        with draft.files.editing(draft.pick(f"{self._web}/maps-*")) as maps:
            if len(maps) < _EACH:
                maps.append(config_map(f"{self.tag}-{draft.word()}", draft.word()))
            else:
                maps.pop()
