"""The manifests that all DNS providers read."""

from typing import Annotated

from pydantic import AfterValidator, Field

from reconciler.providers import Fields
from reconciler.providers.dns.names import canonical_name
from reconciler.providers.dns.values import canonical_type

MAX_VALUES = 1000
DEFAULT_TTL = 300
MAX_TTL = 2**31 - 1

Name = Annotated[str, AfterValidator(canonical_name)]


class Zones(Fields):
    zones: list[Name] = Field(
        min_length=1, description="A record belongs to the longest of these that holds its name."
    )


class DnsRecord(Fields):
    """One record set."""

    name: Name = Field(description="The fully qualified name.")
    type: Annotated[str, AfterValidator(canonical_type)]
    values: list[str] = Field(
        min_length=1,
        max_length=MAX_VALUES,
        description="In zone-file syntax. For TXT, the plain text.",
    )
    ttl: int = Field(default=DEFAULT_TTL, ge=0, le=MAX_TTL)
    proxied: bool = Field(default=False, description="Route traffic through Cloudflare.")
    shared: bool = Field(
        default=False,
        description="Own only the listed values, and leave others at this name and type alone.",
    )
