"""Any name server that takes dynamic updates (RFC 2136) and gives zone transfers."""

from reconciler.providers.dns.rfc2136.provider import Rfc2136

__all__ = ["Rfc2136"]
