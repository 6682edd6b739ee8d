"""Fills `${NAME}` in a bundle's objects, as Flux's `postBuild` does.

It works on parsed values, so a value cannot break out of the field that it is put in.
"""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from reconciler.documents import Plain, read_documents, typed
from reconciler.model import pointer
from reconciler.model.errors import ManifestError
from reconciler.model.secrets import Secrets
from reconciler.providers import SpecError
from reconciler.providers.kubernetes.bundles.expansions import (
    Expansion,
    TooLongError,
    UnfilledError,
)
from reconciler.providers.kubernetes.client import trees
from reconciler.providers.kubernetes.client.keys import Object
from reconciler.providers.kubernetes.objects.spec import NAME_FIELDS

_SWITCH = "kustomize.toolkit.fluxcd.io/substitute"
_ALWAYS_TEXT = re.compile(
    r"/(data|stringData|binaryData)/[^/]*|/metadata/[^/]*"
    r"|.*/((labels|annotations|matchLabels|nodeSelector)/[^/]*|env/\d+/value|(args|command)/\d+)"
)
_QUOTED = re.compile(r"""(["'])(.*)\1""", re.DOTALL)


def is_exempt(tree: Object) -> bool:
    switches = (pointer.join(["metadata", each, _SWITCH]) for each in ("labels", "annotations"))
    return any(pointer.lookup(tree, each) == "disabled" for each in switches)


class Substitution:
    def __init__(self, values: Mapping[str, str], secret: Collection[str], known: Secrets) -> None:
        """`secret` are the names of the values that are secret."""
        self._values, self._secret, self._known = values, secret, known
        self._derived: set[str] = set()

    def filled(self, tree: Object) -> Object:
        """Return one object as it was read, filled in. Raises `SpecError`."""
        if is_exempt(tree):
            return tree
        try:
            filled: Object = self._node(tree, "")
        except _NoValueError as error:
            # What looks like a name may be a piece of a password.
            hidden = tree.get("kind") == "Secret" or self._known.scrub(error.text) != error.text
            raise SpecError(error.place, error.worded(tree, hidden=hidden)) from None
        return filled

    def secret_places(self, body: Object) -> tuple[str, ...]:
        """Of an object that this has filled."""
        secrets = [self._values[name] for name in self._secret if self._values[name]]
        return tuple(
            pointer.join(path)
            for path, value in (trees.nodes(body) if secrets else ())
            if not isinstance(value, dict | list)
            if json.dumps(value) in self._derived
            or any(
                each in (value if isinstance(value, str) else json.dumps(value)) for each in secrets
            )
        )

    def _node(self, node: Any, place: str) -> Any:
        if isinstance(node, dict):
            return {
                self._name(key, place): self._node(value, place + pointer.join([key]))
                for key, value in node.items()
            }
        if isinstance(node, list):
            return [self._node(item, f"{place}/{index}") for index, item in enumerate(node)]
        if not isinstance(node, str) or "$" not in node:
            return node
        if place[1:] in NAME_FIELDS:
            return self._name(node, place)
        used: set[str] = set()
        text = self._text(node, place, used)
        secret = [self._values.get(name, "") for name in used.intersection(self._secret)]
        value = text
        if node.startswith("${"):
            value = _as_value(text, place, secret=bool(secret), written=node)
        if secret:
            # It may hold only a part of the secret, which no search would find.
            self._derived.add(json.dumps(value))
            if not all(each in text for each in secret):
                self._known.add(text)
        return value

    def _name(self, written: str, place: str) -> str:
        used: set[str] = set()
        text = self._text(written, place, used)
        if secret := sorted(used.intersection(self._secret)):
            raise SpecError(
                place, f"{secret[0]} is secret, and so cannot be part of a name or a key"
            )
        return text

    def _text(self, written: str, place: str, used: set[str]) -> str:
        """Return the text filled in, and add the names of the values that went into it."""
        try:
            expansion = Expansion(written, self._values)
        except UnfilledError as error:
            raise _NoValueError(place, written, error.name) from None
        except TooLongError as error:
            raise SpecError(place, str(error)) from None
        used |= expansion.used
        return expansion.text


class _NoValueError(Exception):
    def __init__(self, place: str, text: str, name: str = "") -> None:
        super().__init__()
        self.place, self.text, self.name = place, text, name

    def worded(self, tree: Object, *, hidden: bool) -> str:
        subject = f"{tree.get('kind')} {pointer.lookup(tree, '/metadata/name')}"
        if self.name:
            fault = f"{'a name' if hidden else self.name}, which `substitute` does not set"
        else:
            fault = "a `${` of no form that is known, such as ${NAME} or ${NAME:=default}"
        return f"{subject} has, in {self.place[1:]}, {fault}; write $${{ for a plain ${{"


def _as_value(text: str, place: str, *, secret: bool, written: str) -> Any:
    """Return what Flux would read, but keep text that it would spoil, such as 1.10 or 007."""
    if (quoted := _QUOTED.fullmatch(text)) and not (secret and written.count("${") == 1):
        return quoted[2]
    if _ALWAYS_TEXT.fullmatch(place):
        return text
    if text.startswith(("[", "{")) and not secret:
        with suppress(ManifestError):  # Then it is text.
            documents = read_documents(text.encode(), "substitute")
            return typed(documents[0].tree) if len(documents) == 1 else text
    value = typed(Plain(text)) if text else None
    return value if not text or (json.dumps(value) == text and value is not None) else text
