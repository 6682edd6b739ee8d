"""What only some backends keep with a record: Cloudflare's attributes, and Route 53's alias."""

import json
from collections.abc import Iterator

from reconciler.model.value import Value, replace

# These keep their live value unless they are declared. An undeclared alias is no alias.
# Each is given by its name in a manifest, with its name in `Settings`.
ATTRIBUTES = {
    "comment": "comment",
    "tags": "tags",
    "flatten": "flatten",
    "ipv4Only": "ipv4_only",
    "ipv6Only": "ipv6_only",
}


class Alias(Value):
    """The record's one value is a name, whose answers the backend gives in its place."""

    hosted_zone_id: str = ""
    """Empty for the record's own zone."""
    evaluate_target_health: bool = False

    def as_json(self) -> dict[str, object]:
        zone = {"hostedZoneId": self.hosted_zone_id} if self.hosted_zone_id else {}
        return {**zone, "evaluateTargetHealth": self.evaluate_target_health}


class Settings(Value):
    """None is undeclared in a manifest, and unset in a live record, which has no empty values."""

    comment: str | None = None
    tags: tuple[str, ...] | None = None
    flatten: bool | None = None
    ipv4_only: bool | None = None
    ipv6_only: bool | None = None
    alias: Alias | None = None

    def as_json(self) -> dict[str, object]:
        """Those that are not None, as a manifest spells them."""
        if self is NO_SETTINGS:
            return {}
        fields = {
            **{field: getattr(self, name) for field, name in ATTRIBUTES.items()},
            "tags": None if self.tags is None else list(self.tags),
            "alias": self.alias and self.alias.as_json(),
        }
        return {name: value for name, value in fields.items() if value is not None}

    def applied_to(self, live: "Settings") -> "Settings":
        """What a record with the `live` settings has once these are written."""
        declared = {name: getattr(self, name) for name in ATTRIBUTES.values()}
        changes = {name: value or None for name, value in declared.items() if value is not None}
        return replace(live, alias=self.alias, **changes)

    def undeclared_in(self, declared: "Settings") -> str:
        """Return as text those attributes that the manifest could not bring back."""
        names = (name for name in ATTRIBUTES.values() if getattr(declared, name) is None)
        found = {name: value for name in names if (value := getattr(self, name))}
        return json.dumps(found) if found else ""

    @staticmethod
    def restored(text: str, proxied: bool) -> "Settings":
        """Return what `undeclared_in` gave, less the switches that the record cannot have now."""
        found = json.loads(text)
        for name in ("flatten",) if proxied else ("ipv4_only", "ipv6_only"):
            found.pop(name, None)
        return Settings(**found | {"tags": tuple(found.get("tags", ())) or None})

    def differences(self, live: "Settings") -> Iterator[tuple[str, object, object]]:
        """The name, live value and new value of each setting that writing these would change."""
        old, new = live.as_json(), self.applied_to(live).as_json()
        for name in old | new:
            if old.get(name) != new.get(name):
                yield name, old.get(name), new.get(name)


NO_SETTINGS = Settings()
