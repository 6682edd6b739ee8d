"""What is remembered of an object. It lives in the row's memo, so it is a stored format."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, TypeAdapter

from reconciler.model.value import Value

# In `Stored.hashes`: the plugin was told to remove this secret, and may not have done so.
REMOVED = "removed"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class Stored(_Record):
    """An `Instance` without its secrets."""

    type: str
    id: str
    values: dict[str, Any]
    schema_version: int
    plugin: str
    """The start of the hash of the plugin that wrote it."""
    private: bytes
    identity: dict[str, Any] | None
    identity_version: int
    hashes: dict[str, str]
    """For each attribute with a secret, a slow hash of the config's value that it is equal to."""
    partial: tuple[str, ...] = ()
    """Attributes of which only what a manifest gave in clear is kept."""
    secret_id: bool = False
    """The id quotes a secret or a quick hash of one, and so is no output."""
    declared: dict[str, int] = {}
    """How many of each attribute's keys or blocks a manifest has put there, and no stranger."""

    @property
    def name(self) -> str:
        return physical_id(self.type, self.id)


class Twin(_Record):
    """An object that should not exist beside the current one, and is watched for that reason."""

    stored: Stored
    until: float
    """When it is forgotten, unless it exists."""
    duplicate: bool = False
    """Made by a second create. Otherwise the current one was made because this seemed gone."""


class Finder(_Record):
    """The ways to find a resource's object without its state. Stored before the first write."""

    type: str
    address: str
    import_id: str = ""
    import_id_is_name: bool = False
    """It comes from the config, so an object that is created anew will have it too."""
    identity: dict[str, Any] | None = None
    guess: tuple[str, str] | None = None
    """An attribute and its value, which may well be the import id."""
    listable: bool = False
    """Objects of the type have tags, and can be listed."""
    settings: dict[str, str] = {}
    """A digest of each attribute that the config sets and that holds no secret."""

    @property
    def named(self) -> bool:
        return self.import_id_is_name or self.identity is not None

    @property
    def blind(self) -> bool:
        return not (self.named or self.listable)

    @property
    def name(self) -> str:
        """What the manifest says that the object is called. Empty if it does not say."""
        parts = (str(part) for _, part in sorted((self.identity or {}).items()) if part is not None)
        name = self.import_id or ",".join(parts)
        return name and physical_id(self.type, name)

    @property
    def likely_name(self) -> str:
        return self.name or physical_id(self.type, self.guess[1] if self.guess else "")


class Attempt(_Record):
    """A create or a rename. It is stored with the claim on the name that it was sent for."""

    finder: Finder
    creates: bool

    def claim(self) -> dict[str, str]:
        """Only a name that is certain can be taken from another row."""
        finder = self.finder
        name = finder.name or f"{finder.likely_name} of {finder.address}"
        return {name: self.model_dump_json()}


class Wrote(StrEnum):
    """Our last write, until the object is next read."""

    NOTHING = ""
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"
    TRIED_DELETE = "tried-delete"


_TWINS = TypeAdapter(tuple[Twin, ...])
_FINDERS = TypeAdapter(tuple[Finder, ...])


class Memo(Value):
    """All that we note of an object. Only this file knows how it is spread over a row's keys."""

    stored: Stored | None = None
    canary: str = ""
    """The canary's value when the object was last seen as it is stored."""
    wrote: Wrote = Wrote.NOTHING
    before_delete: str = ""
    """A slow hash of the whole state that our last delete was sent for."""
    error: str = ""
    """Why the last create failed."""
    tainted: bool = False
    """That create left an object behind."""
    unmarked: bool = False
    """The type has tags, but ours cannot be set."""
    twins: tuple[Twin, ...] = ()

    @classmethod
    def load(cls, memo: Mapping[str, str]) -> Self:
        return cls(
            stored=Stored.model_validate_json(memo["object"]) if memo.get("object") else None,
            canary=memo.get("canary", ""),
            wrote=Wrote(memo.get("wrote", "")),
            before_delete=memo.get("before-delete", ""),
            error=memo.get("error", ""),
            tainted=bool(memo.get("tainted")),
            unmarked=bool(memo.get("unmarked")),
            twins=_TWINS.validate_json(memo["twins"]) if memo.get("twins") else (),
        )

    def dump(self) -> dict[str, str]:
        """Every key is given, since the engine merges them into those that it has."""
        return {
            "object": self.stored.model_dump_json() if self.stored else "",
            "canary": self.canary,
            "wrote": self.wrote.value,
            "before-delete": self.before_delete,
            "error": self.error,
            "tainted": "1" if self.tainted else "",
            "unmarked": "1" if self.unmarked else "",
            "twins": _TWINS.dump_json(self.twins).decode() if self.twins else "",
        }


def dump_finder(finder: Finder) -> dict[str, str]:
    """For `Target.memo`, so that an object can be looked for once its manifest is gone."""
    return {"finder": finder.model_dump_json()}


def load_finder(memo: Mapping[str, str]) -> Finder | None:
    return Finder.model_validate_json(memo["finder"]) if memo.get("finder") else None


def load_unclaimed(memo: Mapping[str, str], *, creates: bool) -> list[Attempt]:
    """The attempts behind a doubt that was stored before rows had claims."""
    renames = _FINDERS.validate_json(memo.get("renames") or "[]")
    attempts = [Attempt(finder=finder, creates=False) for finder in renames]
    finder = load_finder(memo) if creates else None
    return [*attempts, Attempt(finder=finder, creates=True)] if finder else attempts


def physical_id(type_: str, id_: str) -> str:
    return f"{type_} {id_}"
