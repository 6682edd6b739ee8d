"""A stand-in for Cloudflare's DNS API, since the real service cannot run on loopback.

It follows the documentation. Where that is silent, `Quirks` switches between the possibilities.
It shares no code with the provider, so that a misreading in one is not hidden by the other.
"""

from testbed.cloudflare.api import Reply, Request
from testbed.cloudflare.records import Quirks
from testbed.cloudflare.server import CloudflareStandIn

__all__ = ["CloudflareStandIn", "Quirks", "Reply", "Request"]
