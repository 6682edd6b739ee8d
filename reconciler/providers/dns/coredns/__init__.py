"""Records that CoreDNS's etcd plugin serves, kept through etcd's JSON gateway."""

from reconciler.providers.dns.coredns.provider import CoreDns

__all__ = ["CoreDns"]
