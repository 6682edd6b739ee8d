"""What a change of a release looks like in `plan`. `masking.py` then hides declared secrets."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from reconciler.model import pointer
from reconciler.model.secrets import MASK
from reconciler.providers import Difference, Key
from reconciler.providers.kubernetes.client import keys, trees
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind
from reconciler.providers.kubernetes.objects import diffs
from reconciler.providers.kubernetes.objects.records import canonical


def texts_in(tree: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Each string in a tree, after its JSON Pointer."""
    if isinstance(tree, str):
        yield pointer.join(path), tree
    elif isinstance(tree, dict | list):
        for name, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from texts_in(value, (*path, str(name)))


def public_text(objects: Iterable[Object]) -> str:
    """All that anyone who may read the objects other than Secrets can see."""
    public = (body for body in objects if ObjectKind.of(body) != keys.SECRET)
    return "\n".join(text for body in public for _, text in texts_in(body))


class Differences:
    """Collects one release's differences. The path of each starts with the object's id."""

    def __init__(self) -> None:
        self.found: list[Difference] = []

    def add(self, path: str, old: Any, new: Any) -> None:
        self.found.append(Difference(path, old, new))

    def add_fields(self, key: Key, diff: Iterable[Difference]) -> None:
        for each in diff:
            self.add(f"{key}/{each.path}", each.live, each.desired)

    def add_object(self, key: Key, old: Object | None, new: Object | None) -> None:
        if old and new:
            self.add_fields(key, diffs.between(old, new))
        else:
            self.add(key, old and _outline(old), new and _outline(new))

    def add_deleted(self, deleted: Collection[Key], listed: Mapping[Key, Object]) -> None:
        """One that `listed` lacks is only named, since its secret fields are not known."""
        for key in deleted:
            self.add(
                key, _outline(listed[key]) if key in listed else "(of a failed revision)", None
            )

    def add_values(self, old: Object, new: Object, objects: Collection[Object]) -> None:
        """A text is shown only if an object shows it, since any other may be a password."""
        public = public_text(objects)

        def shown(tree: Any) -> Any:
            return with_texts(tree, lambda text: text if text in public else MASK)

        before = len(self.found)
        for path, was, now in trees.changes(old, new):
            self.add(f"values{pointer.join(path)}", shown(was), shown(now))
        if len(self.found) == before and canonical(old) != canonical(new):
            self.add("values", "(as installed)", "(a null or a type differs)")


def with_texts(tree: Any, change: Callable[[str], str]) -> Any:
    if isinstance(tree, dict):
        return {name: with_texts(value, change) for name, value in tree.items()}
    if isinstance(tree, list):
        return [with_texts(item, change) for item in tree]
    return change(tree) if isinstance(tree, str) else tree


def without_live_text(each: Difference) -> Difference:
    return Difference(each.path, with_texts(each.live, lambda _: MASK), each.desired)


def _outline(body: Object) -> Object:
    """An object that comes or goes, without what its id says, a Secret's values or a schema."""
    outline = {name: part for name, part in body.items() if name not in ("kind", "metadata")}
    if ObjectKind.of(body) == keys.SECRET:
        kept = {name: outline[name] for name in ("apiVersion", "type") if name in outline}
        return kept | {"data": dict.fromkeys(body.get("data", ()), MASK)}
    return {"apiVersion": body["apiVersion"]} if ObjectKind.of(body) == keys.DEFINITION else outline
