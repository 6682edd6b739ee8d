"""What a write destroys though its object stays: a StatefulSet's claims, or a Secret's values."""

import re
from base64 import b64decode
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from reconciler.model.pointer import lookup
from reconciler.providers import Content, Loss
from reconciler.providers.kubernetes.client import keys
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind, Ref
from reconciler.providers.kubernetes.objects.field_ownership import FieldSet

Words: TypeAlias = frozenset[bytes]
"""Values are compared by their words, so that a password is followed into a URL or a file."""

_CLAIM = ObjectKind("", "PersistentVolumeClaim")
_WORD = re.compile(rb"[\w\x80-\xff]+")


def overwrite_losses(
    live: Object, result: Object, generated: Words = frozenset()
) -> tuple[Loss, ...]:
    """What goes when `live` becomes `result`. `generated` is what no manifest has of a Secret."""
    if generated - words_in(values_of(result).values()):
        return (entry_loss(live),)
    return _scaled_away(live, result)


def entry_loss(secret: Object) -> Loss:
    """Without the name of the entry, which may be made from a secret."""
    return Loss(f"{Ref.of(secret).key}/data", Content.DATA, follows=True)


def written_over(live: Any, new: Any, owned: FieldSet, old: Any = None) -> Any:
    """What `live` becomes, where the server cannot be asked.

    A field that `new` lacks goes if the writer owns it, or had it in its `old` manifest.
    """
    dropped = new is None and old is not None
    if dropped or not (isinstance(live, dict) and isinstance(new, dict | None)):
        return new
    new, old = new or {}, old if isinstance(old, dict) else {}
    touched = (name for name in live if name in new or name in old or f"f:{name}" in owned)
    fields = {
        name: written_over(live[name], new.get(name), owned.get(f"f:{name}", {}), old.get(name))
        for name in touched
    }
    return {name: value for name, value in (live | new | fields).items() if value is not None}


def values_of(body: Object | None) -> Mapping[str, bytes]:
    """The entries of a Secret, decoded. Any other object has none."""
    data = body.get("data") if body and ObjectKind.of(body) == keys.SECRET else None
    return {name: _decoded(text) for name, text in (data or {}).items()}


def is_blank(body: Object | None) -> bool:
    """A Secret's manifest with no value at all was more likely cut short than emptied."""
    return not any(values_of(body).values())


def words_in(values: Iterable[bytes]) -> Words:
    return frozenset(word for value in values if value for word in _WORD.findall(value) or [value])


def _decoded(text: str) -> bytes:
    try:
        return b64decode(text)
    except ValueError:  # the server will refuse it
        return text.encode()


def _scaled_away(live: Object, result: Object) -> tuple[Loss, ...]:
    policy = lookup(result, "/spec/persistentVolumeClaimRetentionPolicy/whenScaled")
    if ObjectKind.of(live) != keys.STATEFUL_SET or policy != "Delete":
        return ()
    ref = Ref.of(live)
    names = (
        f"{template['metadata']['name']}-{ref.name}-{ordinal}"
        for template in live["spec"].get("volumeClaimTemplates") or ()
        for ordinal in sorted(_ordinals(live) - _ordinals(result))
    )
    claims = (Ref(_CLAIM, ref.namespace, name).key for name in names)
    return tuple(Loss(key, Content.DATA, follows=True) for key in claims)


def _ordinals(body: Object) -> set[int]:
    """With the server's defaults. It refuses what is no number, and then nothing is lost."""
    start, replicas = lookup(body, "/spec/ordinals/start"), lookup(body, "/spec/replicas")
    first = int(start) if isinstance(start, int | float) else 0
    return set(range(first, first + (int(replicas) if isinstance(replicas, int | float) else 1)))
