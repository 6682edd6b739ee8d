"""A Terraform root that was applied by hand before, with roles and a database."""

import re
from collections.abc import Iterator
from typing import Any

from chaos.backends.root import Root, block
from mistakes.files import Files
from mistakes.objects import RELABELLED, Wanted
from mistakes.part import Draft, Edit, Ground, ordinary
from mistakes.parts.text import RepairedPart
from mistakes.places.root import DATABASE, ROLE, RootPlace
from testbed.command import document

_FIRST_ROLES, _MOST_ROLES = 4, 8
_BLOCK = re.compile(
    r'^resource "(?P<type>\w+)" "(?P<label>[\w-]+)" \{\n'
    r'  name = "(?P<name>.*)"\n  connection_limit = "(?P<limit>\d+)"\n(?:  .*\n)*\}\n?',
    re.MULTILINE,
)


class Terraform(RepairedPart):
    errs = 0.7
    texts = ("root.yaml", "infra/*")

    def __init__(self, tag: str, ground: Ground) -> None:
        super().__init__(tag, ground)
        postgres = ground.lab.postgres
        self._root, self._prefix = Root(ground.directory / tag, postgres.port), f"{ground.site}-"
        self._place = RootPlace(postgres, tag, self._prefix)
        self.places.append(self._place)
        self._manifest = f"{tag}/root.yaml"
        self._roles, self._databases = f"{tag}/infra/roles.tf", f"{tag}/infra/databases.tf"

    def begin(self, draft: Draft) -> None:
        files, spec = draft.files, {"dir": "infra", "state": str(self._root.state)}
        backend = self._root.backend(interval="10s")  # a plan is several processes
        files.put(f"{self.tag}/backend.yaml", document("Backend", self.tag, backend))
        files.put(self._manifest, document("TerraformRoot", self.tag, spec))
        files[self._roles] = "".join(self._block(ROLE, f"app{n}") for n in range(_FIRST_ROLES))
        files[self._databases] = self._block(DATABASE, "orders", encoding="UTF8")
        hcl = files[self._roles] + files[self._databases]
        if complaint := self._root.by_hand(hcl, "apply", "-auto-approve"):
            raise RuntimeError(complaint)

    def declares(self, manifest: Any, files: Files) -> Iterator[tuple[str, Wanted]]:
        if manifest["kind"] == "TerraformRoot":
            root = f"TerraformInstance/{manifest['name']}"
            yield f"{root}/state", Wanted({})
            for path in files.matching(f"{self.tag}/{manifest['spec']['dir']}/*.tf"):
                for found in _BLOCK.finditer(files[path]):
                    type, label, name, limit = found.groups()
                    key = self._place.key(type, label.partition(RELABELLED)[0])
                    yield f"{root}/{type}.{label}", Wanted({key: (name, limit)})

    @Edit("a resource is dropped from the HCL")
    def drop(self, draft: Draft) -> None:
        path, found = self._pick(draft)
        self._rewrite(draft, path, found, "# It is not needed any more.\n")

    @Edit("a resource is renamed with no moved block")
    def relabel(self, draft: Draft) -> None:
        self._relabel(draft)

    @Edit("an attribute that forces a replace is changed")
    def change_encoding(self, draft: Draft) -> None:
        draft.files[self._databases] = draft.files[self._databases].replace("UTF8", "SQL_ASCII")

    @Edit("an object's name is mistyped")
    def mistype_name(self, draft: Draft) -> None:
        path, found = self._pick(draft)
        self._rewrite(draft, path, found, found[0].replace(found["name"], f"{found['name']}s"))

    @Edit("an attribute is mistyped")
    def mistype_attribute(self, draft: Draft) -> None:
        path, found = self._pick(draft)
        self._rewrite(draft, path, found, found[0].replace("\n}", "\n  conection_limit = 1\n}"))

    @Edit("a file of the module loses its ending")
    def lose_ending(self, draft: Draft) -> None:
        path, _ = self._pick(draft)
        draft.files[f"{path}.txt"] = draft.files.pop(path)
        draft.spare_all()

    @Edit("the state's path is mistyped")
    def mistype_state(self, draft: Draft) -> None:
        with draft.files.editing(self._manifest) as (root,):
            root["spec"]["state"] += draft.word()
        draft.spare_all()

    @Edit("the root is renamed", harmless=True)
    def rename_root(self, draft: Draft) -> None:
        with draft.files.editing(self._manifest) as (root,):
            root["name"] += "-live"

    @Edit("a resource moves to another file", harmless=True)
    def move(self, draft: Draft) -> None:
        path, found = self._pick(draft)
        self._rewrite(draft, path, found, "# It has moved.\n")
        draft.files[f"{self.tag}/infra/main.tf"] = found[0]

    @ordinary("an attribute is changed")
    def change_limit(self, draft: Draft) -> None:
        path, found = self._pick(draft)
        limit = int(found["limit"]) + 1
        self._rewrite(draft, path, found, found[0].replace(f'"{found["limit"]}"', f'"{limit}"'))

    @ordinary("a role is added")
    def add(self, draft: Draft) -> None:
        if (count := len(_BLOCK.findall(draft.files[self._roles]))) < _MOST_ROLES:
            draft.files[self._roles] += self._block(ROLE, f"app{count}")
        else:
            self.change_limit(draft)

    @ordinary("a resource is renamed with a moved block")
    def relabel_properly(self, draft: Draft) -> None:
        old, new = self._relabel(draft)
        moves = f"{self.tag}/infra/moved.tf"
        moved = f"moved {{\n  from = {old}\n  to = {new}\n}}\n"
        draft.files[moves] = draft.files.get(moves, "") + moved

    def _block(self, type: str, label: str, **more: str) -> str:
        return block(type, label, {"name": self._prefix + label, "connection_limit": 5, **more})

    def _pick(self, draft: Draft) -> tuple[str, re.Match[str]]:
        path = draft.random.choice((self._roles, self._databases))
        return path, draft.random.choice(list(_BLOCK.finditer(draft.files[path])))

    def _rewrite(self, draft: Draft, path: str, found: re.Match[str], text: str) -> None:
        """Put other text in the place of a block. No such edit may destroy anything unasked."""
        draft.files[path] = found.string[: found.start()] + text + found.string[found.end() :]
        draft.spare_all()

    def _relabel(self, draft: Draft) -> tuple[str, str]:
        """Return the old address and the new."""
        path, found = self._pick(draft)
        type, old = found["type"], found["label"]
        new = old.partition(RELABELLED)[0] + RELABELLED + draft.word()
        self._rewrite(draft, path, found, found[0].replace(f'"{old}"', f'"{new}"', 1))
        return f"{type}.{old}", f"{type}.{new}"
