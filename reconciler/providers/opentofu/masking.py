"""Turns a plan's values into diffs and outputs that hold no secret."""

from collections.abc import Iterator
from typing import Any

from reconciler.model import pointer
from reconciler.model.secrets import MASK, Secrets, texts_in
from reconciler.providers import Difference
from reconciler.providers.opentofu.formats import Change, Plan
from reconciler.providers.support.terraform import quick_hashes

UNKNOWN = "(known after apply)"


class Masker:
    """Masks what tofu marks as sensitive, and the unmarked copies and hashes of it."""

    def __init__(self, given: Secrets) -> None:
        self.hides_text = False
        """A secret went into a variable that is not sensitive, so any text may be made of it."""
        # Apart from the daemon's, where a sensitive `true` would garble every backend's messages.
        self._given, self._learnt = given, Secrets()

    def learn(self, plan: Plan) -> None:
        resources = (*plan.resource_changes, *plan.resource_drift)
        for each in (*(r.change for r in resources), *plan.output_changes.values()):
            self._add(each.before, each.before_sensitive)
            self._add(each.after, each.after_sensitive)
        for name, variable in variables_of(plan).items():
            self._add(pointer.lookup(plan.variables.get(name), "/value"), variable.get("sensitive"))

    def scrub(self, text: str) -> str:
        return self._given.scrub(self._learnt.scrub(text))

    def is_public(self, value: Any) -> bool:
        return not any(self.hides_text or self.scrub(t) != t for t in texts_in(value, keys=True))

    def is_importable(self, change: Change) -> bool:
        """Whether a create generates no secret, which its id may show and an import would lose."""
        unknown, marks = change.after_unknown or {}, change.after_sensitive
        generates = any(
            each is True and is_marked(_at(marks, key)) for key, each in unknown.items()
        )
        return not (generates or self.hides_text)

    def diff(self, change: Change, *path: str) -> tuple[Difference, ...]:
        marks = (change.before_sensitive, change.after_sensitive)
        return tuple(self._diff(path, change.before, change.after, change.after_unknown, marks))

    def _diff(
        self, path: tuple[str, ...], old: Any, new: Any, unknown: Any, marks: tuple[Any, ...]
    ) -> Iterator[Difference]:
        if old == new and not is_marked(unknown):
            return
        sides = [each for each in (old, new) if each is not None]
        if all(isinstance(each, dict) for each in sides) and True not in (unknown, *marks):
            keys = sorted({key for each in (*sides, unknown or {}) for key in each})
            # An attribute's name is the plugin's. The keys of a map may be made of a secret.
            if keys and (not path or self.is_public(keys)):
                for key in keys:
                    below = (_at(old, key), _at(new, key), _at(unknown, key))
                    yield from self._diff((*path, key), *below, tuple(_at(m, key) for m in marks))
                return
        if any(map(is_marked, marks)) or not self.is_public(sides):
            old, new = (None if each is None else MASK for each in (old, new))
        yield Difference(pointer.join(path)[1:], old, UNKNOWN if unknown is True else new)

    def _add(self, value: Any, mark: Any) -> None:
        if mark is True:
            for text in texts_in(value):
                for each in (text, *(quick_hashes(text) if text else ())):
                    self._learnt.add(each)
        elif isinstance(mark, dict):
            for key, inner in mark.items():
                self._add(_at(value, key), inner)
        elif isinstance(mark, list) and isinstance(value, list):
            for item, inner in zip(value, mark, strict=False):
                self._add(item, inner)


def variables_of(plan: Plan) -> dict[str, Any]:
    return dict(plan.configuration.get("root_module", {}).get("variables", {}))


def _at(tree: Any, key: str) -> Any:
    return tree.get(key) if isinstance(tree, dict) else None


def is_marked(marks: Any) -> bool:
    if isinstance(marks, dict):
        return any(map(is_marked, marks.values()))
    return any(map(is_marked, marks)) if isinstance(marks, list) else marks is True
