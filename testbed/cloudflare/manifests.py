"""Manifests for the real command, always aimed at the stand-in."""

from typing import Any

from testbed.cloudflare.server import CloudflareStandIn
from testbed.command import document


def backend(stand_in: CloudflareStandIn, **spec: object) -> dict[str, Any]:
    zones = sorted({zone.name for zone in stand_in.zones.values()})
    settings = {"zones": zones, "apiToken": stand_in.token, **spec, "apiUrl": stand_in.url}
    return document("Backend", "edge", {"provider": "cloudflare", **settings})


def record(label: str, kind: str = "A", *values: str, **spec: object) -> dict[str, Any]:
    """`DnsRecord/<label>`, for that name in example.com."""
    fields = {"name": f"{label}.example.com", "type": kind, "values": list(values) or ["192.0.2.1"]}
    return document("DnsRecord", label, fields | spec)
