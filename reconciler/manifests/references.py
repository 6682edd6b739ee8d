"""`fromEnv`, `fromFile` and `fromOutput`: found when manifests load, resolved in each pass."""

import os
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from reconciler.manifests.envelope import ReferenceFields
from reconciler.manifests.validation import FieldErrors, FieldPath, validate
from reconciler.model import pointer
from reconciler.model.frozen import frozen
from reconciler.model.references import is_reference
from reconciler.providers.fields import Origin

MAX_SECRET_BYTES = 2**20


class UnreadableError(Exception):
    pass


@frozen
class Reference:
    path: FieldPath
    """Rooted at `spec`."""
    kind: Literal["env", "file", "output"]
    name: str
    field: str = ""

    @property
    def secret(self) -> bool:
        return self.kind != "output"

    @property
    def pointer(self) -> str:
        return pointer.join(self.path)

    @property
    def container(self) -> str:
        """The pointer up to the first list, whose items a backend may well reorder."""
        return pointer.join(takewhile(lambda part: isinstance(part, str), self.path))


def find_references(tree: Any, origin: Origin, path: FieldPath = ()) -> Iterator[Reference]:
    if isinstance(tree, list):
        for index, item in enumerate(tree):
            yield from find_references(item, origin, (*path, index))
    elif path and is_reference(tree):
        fields = validate(ReferenceFields, tree, ("spec", *path))
        if fields.from_output:
            yield Reference(path, "output", fields.from_output.resource, fields.from_output.field)
        elif fields.from_file:
            file = origin.directory / os.path.expanduser(fields.from_file)  # noqa: PTH111
            origin.named.add(file)
            yield Reference(path, "file", str(file))
        elif fields.from_env:
            yield Reference(path, "env", fields.from_env)
        else:
            raise FieldErrors([(("spec", *path), "the reference names nothing")])
    elif isinstance(tree, dict):
        for key, value in tree.items():
            yield from find_references(value, origin, (*path, key))


def read_secret(reference: Reference) -> str:
    """Empty counts as missing: it is what CI gives for an unset secret, and a file in mid-write."""
    if reference.kind == "env":
        if value := os.environ.get(reference.name):
            return value
        raise UnreadableError(f"the environment variable {reference.name} is not set, or is empty")
    try:
        with Path(reference.name).open("rb") as file:
            data = file.read(MAX_SECRET_BYTES + 1)
        if len(data) > MAX_SECRET_BYTES:
            raise UnreadableError(f"{reference.name} is larger than the limit of 1 MiB")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise UnreadableError(f"cannot read {reference.name}: {error.strerror}") from None
    except UnicodeError:
        raise UnreadableError(f"{reference.name} is not UTF-8 text") from None
    line = text.rstrip("\r\n")
    if not line:
        raise UnreadableError(f"{reference.name} is empty")
    # A token saved by an editor ends in a newline. A certificate keeps all of its own.
    return text if "\n" in line else line


def substitute(tree: Any, references: Sequence[Reference], values: Sequence[Any]) -> Any:
    for reference, value in zip(references, values, strict=True):
        tree = _with(tree, reference.path, value)
    return tree


def _with(tree: Any, path: FieldPath, value: Any) -> Any:
    if not path:
        return value
    copy = tree.copy()
    copy[path[0]] = _with(tree[path[0]], path[1:], value)
    return copy
