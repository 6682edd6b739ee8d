"""A record's comment, tags and switches, to and from `Settings`."""

from collections.abc import Iterable
from typing import Any

from reconciler.providers import Probe
from reconciler.providers.dns.cloudflare.replies import Record
from reconciler.providers.dns.records import Claim, LiveSet, RecordSet, attributes_key
from reconciler.providers.dns.settings import NO_SETTINGS, Settings


def read_settings(record: Record) -> Settings:
    switches = record.settings or {}
    settings = Settings(
        comment=Claim.erase(record.comment or "") or None,
        tags=canonical_tags(record.tags or ()) or None,
        # A proxied CNAME is flattened anyway, and cannot be declared so.
        flatten=(bool(switches.get("flatten_cname")) and not record.proxied) or None,
        ipv4_only=bool(switches.get("ipv4_only")) or None,
        ipv6_only=bool(switches.get("ipv6_only")) or None,
    )
    return NO_SETTINGS if settings == NO_SETTINGS else settings


def attributes_memo(live: LiveSet, probe: Probe[RecordSet]) -> dict[str, str]:
    """Return what to store, so that a value which is deleted by hand comes back as it was."""
    memo = {}
    for entry in live.entries:
        if probe.target and (probe.memo or entry.settings is not NO_SETTINGS):
            key = attributes_key(entry.value)
            text = entry.settings.undeclared_in(probe.target.body.settings)
            if text or key in probe.memo:
                memo[key] = text
    return memo


def settings_fields(old: Settings, new: Settings) -> dict[str, Any]:
    """The fields, other than the comment, that turn the one into the other."""
    fields: dict[str, Any] = {}
    if old.tags != new.tags:
        fields["tags"] = list(new.tags or ())
    before, after = _switches(old), _switches(new)
    if before != after:
        # Whether a patch merges these or replaces them is not documented, so all that count go.
        fields["settings"] = {name: on for name, on in after.items() if on or before[name]}
    return fields


def canonical_tags(tags: Iterable[str]) -> tuple[str, ...]:
    """Case makes no difference in a tag's name, and an empty value is no value."""
    parts = (tag.partition(":") for tag in tags)
    return tuple(sorted({name.lower() + (value and f":{value}") for name, _, value in parts}))


def _switches(settings: Settings) -> dict[str, bool]:
    return {
        "flatten_cname": bool(settings.flatten),
        "ipv4_only": bool(settings.ipv4_only),
        "ipv6_only": bool(settings.ipv6_only),
    }
