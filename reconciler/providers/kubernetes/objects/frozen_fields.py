"""Tells when a field that differs in each render keeps its live value, and what a new one loses.

For each such field, an annotation and the memo hold the `Origin` of its live value.
"""

from collections.abc import Mapping

import msgspec

from reconciler.model import pointer
from reconciler.model.value import replace
from reconciler.providers import Put
from reconciler.providers.kubernetes.client import trees
from reconciler.providers.kubernetes.client.keys import Object
from reconciler.providers.kubernetes.objects.desired import Desired, Origin, as_stored
from reconciler.providers.kubernetes.objects.marks import ORIGINS
from reconciler.providers.kubernetes.objects.overwrites import values_of
from reconciler.providers.kubernetes.objects.sealing import sealed_value

_LOST = "unknown"


def origins(desired: Desired, live: Object, memo: Mapping[str, str]) -> dict[str, str]:
    """The memo of a live object's volatile fields. One that has none counts as current.

    A generated value stays noted until it is gone or declared, whatever the manifest has become.
    """
    found = {_name(place): "" for place in volatile_places(memo)}
    for entry in generated_entries(live, memo):
        place = pointer.join(["data", entry])
        declared = pointer.lookup(desired.body, place) == live["data"][entry]
        found[_name(place)] = "" if declared else memo.get(_name(place), _LOST)
    # The database may be older than the object.
    memo = {**memo, **_annotated(live)}
    stale = stale_fields(desired, memo)
    for place, origin in desired.origins.items():
        value, old = _live_value(desired, live, place), _noted(memo, place)
        if value == pointer.lookup(desired.body, place):
            found[_name(place)] = str(origin)
        elif value is not None and place not in stale:
            now = replace(origin, value=sealed_value(value, place))
            # A password may be rotated by hand, but a hash is what its manifest says.
            edited = old and old.value != now.value and not origin.generated
            found[_name(place)] = str(replace(now, inputs=_LOST, recipe=_LOST) if edited else now)
        elif _name(place) in memo:
            found[_name(place)] = memo[_name(place)]
    return found


def with_origins_noted(body: Object, put: Put[Desired, Object]) -> Object:
    """Annotate a body that is about to be sent, in which some fields have kept their value."""
    desired, memo = put.target.body, put.live.memo if put.live else {}
    noted = {
        place: str(origin)
        if pointer.lookup(body, place) == pointer.lookup(desired.body, place)
        else memo.get(_name(place)) or _LOST
        for place, origin in desired.origins.items()
    }
    path = ("metadata", "annotations", ORIGINS)
    return trees.replaced(body, path, msgspec.json.encode(noted).decode()) if noted else body


def volatile_places(memo: Mapping[str, str]) -> list[str]:
    """The fields that have ever differed from one render to the next, as a password does."""
    return [name.removeprefix(_name("")) for name in memo if name.startswith(_name("/"))]


def generated_entries(live: Object, memo: Mapping[str, str]) -> list[str]:
    """The entries of a Secret's `data` that were made by chance."""
    noted = {**_annotated(live), **memo}
    return [name for name in values_of(live) if noted.get(_name(pointer.join(["data", name])))]


def stale_fields(desired: Desired, memo: Mapping[str, str]) -> list[str]:
    """The fields whose live value was made from something that has changed since."""
    return [
        place
        for place, new in desired.origins.items()
        if (old := _noted(memo, place)) and old.inputs != new.inputs and old.recipe != new.recipe
    ]


def renewed_fields(put: Put[Desired, Object]) -> list[str]:
    """The live fields that a write replaces. Generated ones go together, as a key and its cert."""
    desired, memo = put.target.body, put.live.memo if put.live else {}
    stale = _unless_ignored(stale_fields(desired, memo), put)
    generated = _unless_ignored(_generated(desired, memo), put)
    return sorted({*stale, *generated}) if set(stale) & set(generated) else stale


def lost_fields(put: Put[Desired, Object]) -> list[str]:
    """The fields that had a generated value, and that a write would give another."""
    desired = put.target.body
    if put.live is None:
        return _generated(desired, put.memo)
    renewed, live = renewed_fields(put), put.live.body
    return [
        place
        for place in _unless_ignored(_generated(desired, put.live.memo), put)
        if place in renewed or _live_value(desired, live, place) is None
    ]


def _generated(desired: Desired, memo: Mapping[str, str]) -> list[str]:
    """The fields whose generated value this render cannot give again."""
    return [
        place
        for place, new in desired.origins.items()
        if (old := _noted(memo, place)) and old.generated and old.value != new.value
    ]


def _unless_ignored(places: list[str], put: Put[Desired, Object]) -> list[str]:
    ignored = [as_stored(put.target.body.body, each) for each in put.ignore]
    return [at for at in places if not any(pointer.within(at, each) for each in ignored)]


def _live_value(desired: Desired, live: Object, place: str) -> object:
    return trees.counterpart(live, desired.body, pointer.split(place))


def _annotated(live: Object) -> dict[str, str]:
    text = live["metadata"].get("annotations", {}).get(ORIGINS, "{}")
    try:
        noted = msgspec.json.decode(text, type=dict[str, str])
    except msgspec.DecodeError:  # It was edited by hand, and the memo has to do.
        return {}
    return {_name(place): origin for place, origin in noted.items()}


def _noted(memo: Mapping[str, str], place: str) -> Origin | None:
    return Origin.parse(memo.get(_name(place), ""))


def _name(place: str) -> str:
    return f"rendered {place}"
