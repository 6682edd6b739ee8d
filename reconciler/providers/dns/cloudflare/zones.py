"""From a zone's name to the zone that bears it now."""

from contextlib import suppress

import dns.name

from reconciler.providers import BackendError
from reconciler.providers.dns.cloudflare.api import Api
from reconciler.providers.dns.cloudflare.replies import Zone, ZonesReply
from reconciler.providers.dns.names import canonical_name


async def find_zone(api: Api, name: str) -> Zone:
    # Zone names read back in Unicode, and which form the filter takes is not documented.
    unicode = dns.name.from_text(name).to_unicode(True, dns.name.IDNA_2008)
    for spelling in dict.fromkeys((unicode, name)):
        reply = await api.get("zones", {"name": spelling, "per_page": 50}, ZonesReply)
        if zones := [zone for zone in reply.result if read_name(zone.name) == name]:
            return _served(zones, name)
    raise BackendError(
        "ZoneNotFound",
        f"apiToken sees no zone {name}; add the zone, or give the token Zone Read on it",
        sent=False,
    )


def read_name(name: str) -> str:
    """Cloudflare holds names that no manifest could, such as `a-*.example.com`."""
    with suppress(ValueError):
        return canonical_name(name)
    return name.lower()


def _served(zones: list[Zone], name: str) -> Zone:
    """Several accounts can hold one name, but only one of those zones is active."""
    candidates = [zone for zone in zones if zone.status == "active"] or zones
    if len(candidates) > 1:
        raise BackendError(
            "ZoneAmbiguous",
            f"apiToken sees {len(candidates)} zones named {name}; limit it to one account",
            sent=False,
        )
    return candidates[0]
