"""The Backend's fields."""

from typing import Annotated, Self

import httpx
from pydantic import AfterValidator, Field, SecretStr, model_validator

from reconciler.providers import Tls
from reconciler.providers.dns.spec import Zones


def _endpoint(written: str) -> str:
    try:
        url = httpx.URL(written.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.query or (url.port or 0) >> 16:
        raise ValueError("not the URL of an etcd member; write it like http://127.0.0.1:2379")
    if url.userinfo:
        raise ValueError("an endpoint cannot hold credentials; use username and password")
    return str(url).rstrip("/")


def _prefix(written: str) -> str:
    """As CoreDNS reads its `path`: `skydns` and `/skydns/` are both `/skydns`."""
    return "".join(f"/{part}" for part in written.strip().split("/") if part)


class CoreDnsConfig(Zones):
    endpoints: list[Annotated[str, AfterValidator(_endpoint)]] = Field(
        min_length=1, description="Members of one etcd cluster, tried in turn."
    )
    prefix: Annotated[str, AfterValidator(_prefix)] = Field(
        default="/skydns", description="The etcd plugin's `path`."
    )
    username: str | None = None
    password: SecretStr | None = None
    tls: Tls = Field(default_factory=Tls)

    @model_validator(mode="after")
    def _pairs_are_whole(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password go together; set both or neither")
        if self.tls.key and not self.tls.cert:
            raise ValueError("tls.key needs tls.cert")
        return self
