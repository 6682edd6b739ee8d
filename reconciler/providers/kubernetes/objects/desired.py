"""An object as written for kubectl, checked and brought into the form that is sent."""

import re
from base64 import b64encode
from collections.abc import Mapping

from reconciler.model import pointer
from reconciler.model.value import Value, field, replace
from reconciler.providers import Address, SpecError, Target
from reconciler.providers.kubernetes.client import keys, trees
from reconciler.providers.kubernetes.client.config import NAMESPACE_PATTERN
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind, Ref
from reconciler.providers.kubernetes.objects.marks import unmarked
from reconciler.providers.kubernetes.objects.spec import HealthRule

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
SERVER_SET = frozenset(
    {
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "generation",
        "managedFields",
        "resourceVersion",
        "selfLink",
        "uid",
    }
)
SECRET_FIELDS = ("/data", pointer.join(["metadata", "annotations", LAST_APPLIED]))
_KNOWN_IN_SECRET = ("apiVersion", "kind", "metadata", "type", "immutable", "data")
_FILLED_IN: dict[str, tuple[str, ...]] = {
    "APIService": ("/spec/caBundle",),
    "CustomResourceDefinition": ("/spec/conversion/webhook/clientConfig/caBundle",),
    "PersistentVolumeClaim": ("/spec/volumeName",),
    "Pod": ("/spec/nodeName",),
}
# The last is a line break in base64, which kubebuilder writes for a CA that is yet to come.
_BLANKS: tuple[object, ...] = (None, "", [], "Cg==")

_NAME = (re.compile(r"(?!\.\.?$)[^/%#\s]{1,253}"), "a name without /, %, # or spaces")
_SHAPES = {
    "/apiVersion": (re.compile(r"([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*"), "like v1 or apps/v1"),
    "/kind": (re.compile(r"[A-Za-z][-A-Za-z0-9]*"), "like ConfigMap"),
    "/metadata/name": _NAME,
    "/metadata/generateName": _NAME,
    "/metadata/namespace": (re.compile(NAMESPACE_PATTERN), "lower-case letters, digits and -"),
}


class Origin(Value):
    """What the value of a field that differs in each render was made from."""

    inputs: str
    """A digest of the whole chart and its values."""
    recipe: str
    """A digest of what they put into this field."""
    generated: bool
    """It holds a password or a key, and not just a salt or the time."""
    value: str
    """A digest of what came out."""

    def __str__(self) -> str:
        return f"{self.inputs} {self.recipe} {self.generated:d} {self.value}"

    @classmethod
    def parse(cls, text: str) -> "Origin | None":
        match text.split(" "):
            case inputs, recipe, generated, value:
                return cls(inputs, recipe, generated == "1", value)
            case _:
                return None


class Desired(Value):
    body: Object
    volatile: tuple[str, ...] = ()
    """JSON Pointers to values that differ from one render to the next."""
    health: HealthRule | None = None
    secret: tuple[str, ...] = ()
    """JSON Pointers to values that a chart made from a secret."""
    origins: Mapping[str, Origin] = field(default_factory=dict)
    """Of each volatile value of a bundle."""
    memo: Mapping[str, str] = field(default_factory=dict)
    run: str = ""
    """For a bundle's hook Job: a digest of the render that it runs once for."""


class Home(Value):
    """What it takes to place the objects of a kind."""

    plural: str
    namespaced: bool


def checked(written: Object) -> Object:
    """Raises `SpecError`, with a pointer that is rooted at the object."""
    if not isinstance(written.get("metadata"), dict):
        listed = isinstance(written.get("items"), list)
        advice = "; a list of objects belongs in a KubernetesBundle's `files`" if listed else ""
        raise SpecError("/metadata", f"the object needs `metadata` with a `name`{advice}")
    metadata = {
        name: value
        for name, value in written["metadata"].items()
        if name not in SERVER_SET and value not in (None, "")
    }
    body = written | {"metadata": metadata}
    _check_identity(body)
    for section in ("labels", "annotations"):
        if section in metadata:
            metadata[section] = _texts(body, f"/metadata/{section}")
    kind = ObjectKind.of(body)
    if kind == keys.SECRET:
        _fold_string_data(body)
    elif keys.is_built_in(kind):
        body = _without_blanks(kind, body)
    return unmarked(body)


def _without_blanks(kind: ObjectKind, body: Object) -> Object:
    """A blank that is applied is ours, and would wipe on every pass what the cluster fills in."""
    if isinstance(spec := body.get("spec"), dict):
        body["spec"] = {name: value for name, value in spec.items() if value is not None}
    places = _FILLED_IN.get(kind.name, ())
    if body.get("aggregationRule"):
        places = ("/rules",)
    elif isinstance(hooks := body.get("webhooks"), list):
        places = tuple(f"/webhooks/{index}/clientConfig/caBundle" for index in range(len(hooks)))
    for place in places:
        if pointer.lookup(body, place) in _BLANKS:
            body = trees.replaced(body, pointer.split(place), None)
    return body


def _check_identity(body: Object) -> None:
    for name in ("apiVersion", "kind"):
        if not body.get(name):
            raise SpecError(f"/{name}", f"the object needs `{name}`")
    if not body["metadata"].keys() & {"name", "generateName"}:
        raise SpecError("/metadata", "the object needs `metadata.name` or `metadata.generateName`")
    for place, (shape, advice) in _SHAPES.items():
        value = pointer.lookup(body, place)
        if value is not None and not isinstance(value, str):
            raise _not_text(place)
        if value is not None and not shape.fullmatch(value):
            raise SpecError(place, f"{_dotted(place)} {value!r} is not valid; it must be {advice}")


def _texts(body: Object, place: str) -> dict[str, str]:
    section = pointer.lookup(body, place) or {}
    if not isinstance(section, dict):
        raise SpecError(place, f"{_dotted(place)} must be a mapping")
    for name, value in section.items():
        if not isinstance(value, str | None):
            raise _not_text(place + pointer.join([name]))
    return {name: value or "" for name, value in section.items()}


def _not_text(place: str) -> SpecError:
    return SpecError(place, f"{_dotted(place)} must be text; put quotes around it")


def _dotted(place: str) -> str:
    return ".".join(pointer.split(place))


def _fold_string_data(secret: Object) -> None:
    """The server never stores `stringData`, so a key removed from it would stay in `data`."""
    data = _texts(secret, "/data") | {
        name: b64encode(text.encode()).decode()
        for name, text in _texts(secret, "/stringData").items()
    }
    secret.pop("stringData", None)
    secret.pop("data", None)
    if data:
        secret["data"] = data


def _secret_fields(secret: Object) -> tuple[str, ...]:
    """A misspelt `stringData` is refused by the server, but holds the values all the same."""
    unknown = (pointer.join([name]) for name in secret if name not in _KNOWN_IN_SECRET)
    return (*SECRET_FIELDS, *unknown)


def as_stored(body: Object, place: str) -> str:
    """A pointer into an object as it was written, turned into one into what `checked` gave."""
    if ObjectKind.of(body) == keys.SECRET and pointer.within(place, "/stringData"):
        return place.replace("/stringData", "/data", 1)
    return place


def in_namespace(body: Object, home: Home, default: str) -> Object:
    metadata = dict(body["metadata"])
    namespace = metadata.pop("namespace", default)
    if home.namespaced and namespace:
        metadata["namespace"] = namespace
    return body | {"metadata": metadata}


def member_address(bundle: Address, body: Object) -> Address:
    ref = Ref.of(body)
    label = ref.key if ref.name else ref.key + body["metadata"]["generateName"]
    return f"KubernetesObject/{bundle.partition('/')[2]}/{label}"


def steady_fields(desired: Desired) -> Object:
    """Return the object without its volatile values, so that it is the same in every process."""
    fields = desired.body
    for place in desired.volatile:
        fields = trees.replaced(fields, pointer.split(place), "(differs in each render)")
    return fields


def target_of(
    desired: Desired, home: Home, namespace: str, bundle: Address = ""
) -> Target[Desired]:
    desired = replace(desired, body=in_namespace(desired.body, home, namespace))
    body, ref = desired.body, Ref.of(desired.body)
    return Target(
        scope="",
        key=ref.key if ref.name else None,
        body=desired,
        fields=steady_fields(desired),
        needs=keys.needs_of(body, home.plural) if home.plural else (),
        holds_data=keys.holds_data(ref.kind, body),
        secret_fields=(*desired.secret, *(_secret_fields(body) if ref.kind == keys.SECRET else ())),
        memo={"apiVersion": body["apiVersion"], "plural": home.plural, **desired.memo},
        order=keys.order_of(ref.kind),
        address=bundle and member_address(bundle, body),
    )


def defined_by(body: Object) -> tuple[ObjectKind, Home] | None:
    match body.get("spec") if ObjectKind.of(body) == keys.DEFINITION else None:
        case {
            "group": str(group),
            "names": {"kind": str(kind), "plural": str(plural)},
            "scope": "Namespaced" | "Cluster" as scope,
        }:
            return ObjectKind(group, kind), Home(plural, scope == "Namespaced")
        case _:
            return None
