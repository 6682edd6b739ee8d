"""Field-level differences to show, without bookkeeping and without a Secret's values."""

from typing import Any

from reconciler.model import pointer
from reconciler.model.secrets import MASK
from reconciler.providers import Difference
from reconciler.providers.kubernetes import keys, trees
from reconciler.providers.kubernetes.desired import SECRET_FIELDS, SERVER_SET
from reconciler.providers.kubernetes.field_ownership import our_fields
from reconciler.providers.kubernetes.keys import Kind, Object
from reconciler.providers.kubernetes.marks import unmarked


def between(live: Object, result: Object) -> tuple[Difference, ...]:
    """From a live object to what the server says it would become."""
    secret = keys.SECRET in (Kind.of(live), Kind.of(result))
    diff = []
    for path, old, new in trees.changes(_content(live), _content(result)):
        place = pointer.join(path)
        if secret and any(pointer.overlap(place, field) for field in SECRET_FIELDS):
            old, new = (None if value is None else MASK for value in (old, new))
        diff.append(Difference(place[1:], old, new))
    return tuple(diff)


def estimated(live: Object, body: Object) -> tuple[Difference, ...]:
    """Where the server cannot be asked: the declared fields, and those that we set before."""
    body = {name: value for name, value in body.items() if name != "status"}
    ours = _narrowed(live, body, our_fields(live))
    return between(ours | {"apiVersion": live["apiVersion"], "kind": live["kind"]}, body)


def without(diff: tuple[Difference, ...], ignore: tuple[str, ...]) -> tuple[Difference, ...]:
    """An ignored field is sent unchanged, but a webhook may still rewrite it on every apply."""
    # An index may mean another item in the live list than in the manifest.
    places = [place for place in ignore if not any(map(str.isdecimal, pointer.split(place)))]
    return tuple(d for d in diff if not any(pointer.within(f"/{d.path}", p) for p in places))


def _content(body: Object) -> Object:
    body = unmarked(body)
    metadata = {name: value for name, value in body["metadata"].items() if name not in SERVER_SET}
    return body | {"metadata": metadata}


def _narrowed(live: Any, declared: Any, owned: dict[str, Any]) -> Any:
    if declared is None and any(name.startswith("f:") for name in owned):
        declared = {}
    if isinstance(live, dict) and isinstance(declared, dict):
        return {
            name: _narrowed(value, declared.get(name), owned.get(f"f:{name}", {}))
            for name, value in live.items()
            if name in declared or f"f:{name}" in owned
        }
    if isinstance(live, list) and isinstance(declared, list) and len(live) == len(declared):
        return [_narrowed(item, other, {}) for item, other in zip(live, declared, strict=True)]
    return live
