"""The stand-in as the conformance suite sees it: A records in one zone."""

from collections.abc import Mapping
from typing import Any

from reconciler.conformance import Harness, HttpProxy, Request
from reconciler.providers.dns.cloudflare import Cloudflare
from testbed.cloudflare.records import Json
from testbed.cloudflare.server import CloudflareStandIn
from testbed.cloudflare.zone import Zone


class CloudflareHarness(Harness):
    provider = Cloudflare
    kind = "DnsRecord"
    values = ("192.0.2.1", "192.0.2.2", "192.0.2.3")

    def __init__(
        self, stand_in: CloudflareStandIn, zone: Zone, proxy: HttpProxy | None = None
    ) -> None:
        url = (proxy or stand_in).url
        self.config = {"zones": [zone.name], "apiToken": stand_in.token, "apiUrl": url}
        self.proxy = proxy
        self._zone = zone

    def spec(self, name: str, value: str) -> Mapping[str, Any]:
        return {"name": f"{name}.{self._zone.name}", "type": "A", "values": [value]}

    def refused_spec(self, name: str) -> Mapping[str, Any]:
        return {**self.spec(name, "10.0.0.1"), "proxied": True}

    def read(self, name: str) -> list[str]:
        return [record["content"] for record in self._records(name)]

    def plant(self, name: str, value: str) -> None:
        self._zone.add(name, "A", value, ttl=300)

    def alter(self, name: str, value: str) -> None:
        for record in self._records(name):
            self._zone.patch(record["id"], {"content": value})

    def delete(self, name: str) -> None:
        for record in self._records(name):
            self._zone.delete(record["id"])

    def is_write(self, request: Request) -> bool:
        return request.method != "GET"

    def _records(self, name: str) -> list[Json]:
        return self._zone.records(f"{name}.{self._zone.name}")
