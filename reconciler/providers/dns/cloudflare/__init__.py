"""DNS records in Cloudflare zones, through its v4 API."""

from reconciler.providers.dns.cloudflare.provider import Cloudflare

__all__ = ["Cloudflare"]
