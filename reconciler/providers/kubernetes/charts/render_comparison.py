"""What two renders of one chart tell: which fields are random, and which hold a secret."""

import json
import re
from collections.abc import Sequence

from reconciler.model import pointer
from reconciler.model.secrets import Secrets
from reconciler.model.value import replace
from reconciler.providers import SpecError
from reconciler.providers.kubernetes.charts.secret_flow import learn_derived, secret_places
from reconciler.providers.kubernetes.client import trees
from reconciler.providers.kubernetes.client.keys import Object, Ref
from reconciler.providers.kubernetes.objects.desired import Desired, Origin
from reconciler.providers.kubernetes.objects.sealing import sealed, sealed_value

_HASH = re.compile(r"-[2456789bcdfghkmt]{10}$")
# What is random there is a checksum, or is meant to restart Pods.
_NOTE = re.compile(r"/metadata/(annotations|labels)/")


def with_volatile_fields(first: list[Object], second: list[Object]) -> list[Desired]:
    """From two renders with the same values."""
    refs = [list(map(Ref.of, bodies)) for bodies in (first, second)]
    if refs[0] != refs[1]:
        unsteady = ", ".join(sorted({str(ref.kind) for ref in set(refs[0]) ^ set(refs[1])}))
        raise SpecError(
            "", f"the chart names a {unsteady} anew in each render; give it a fixed name"
        )
    return [Desired(one, _differing(one, other)) for one, other in zip(first, second, strict=True)]


def with_origins(
    objects: list[Desired], steady: Sequence[list[Object]], inputs: str, salt: str
) -> list[Desired]:
    """`steady` holds two renders without chance. With none, any input may go into any field."""
    one, other = [{Ref.of(body): body for body in each} for each in steady or ((), ())]
    inputs = sealed(inputs, salt)

    def origin(body: Object, place: str) -> Origin:
        value = pointer.lookup(one.get(ref := Ref.of(body)), place)
        recipe = inputs if value is None else sealed_value(value, salt)
        by_chance = value is None or value != pointer.lookup(other.get(ref), place)
        made = sealed_value(pointer.lookup(body, place), place)
        return Origin(inputs, recipe, by_chance and not _NOTE.search(place), made)

    return [
        replace(each, origins={at: origin(each.body, at) for at in each.volatile})
        for each in objects
    ]


def with_secret_fields(
    objects: list[Desired], decoyed: list[Object] | None, known: Secrets
) -> list[Desired]:
    """Note the fields that differ in the render with decoys. Without one, all is secret."""
    others = {Ref.of(body): body for body in decoyed or ()}
    pairs = [(each, others.get(Ref.of(each.body))) for each in objects]
    for each, other in pairs:
        learn_derived(each.body, other, known)
    return [replace(each, secret=secret_places(each.body, other, known)) for each, other in pairs]


def with_names_of(built: list[Object], decoyed: list[Object]) -> list[Object]:
    """kustomize ends a generated name with a hash of the content, which decoys change."""
    names = {_HASH.sub("", name): name for body in built if (name := Ref.of(body).name)}
    text = json.dumps(decoyed)
    for body in decoyed:
        if _HASH.search(name := Ref.of(body).name):
            text = text.replace(name, names.get(_HASH.sub("", name), name))
    return list(json.loads(text))


def _differing(one: Object, other: Object) -> tuple[str, ...]:
    return tuple(pointer.join(path) for path, _, _ in trees.changes(one, other))
