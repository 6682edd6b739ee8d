"""octoDNS's DigitalOcean package, which has no option for its address, tied to the stand-in."""

from urllib.parse import urlsplit

from octodns.provider.plan import Plan
from octodns_digitalocean import DigitalOceanProvider
from requests.adapters import HTTPAdapter


class OnLoopback(DigitalOceanProvider):
    """Its session knows how to reach `url` alone, so that no request can go to the real host."""

    def __init__(self, id: str, token: str, url: str) -> None:
        if urlsplit(url).hostname != "127.0.0.1":
            raise ValueError(f"{url} is not on loopback")
        super().__init__(id, token)
        self._client.BASE = url
        session = self._client._sess
        session.trust_env = False
        session.adapters.clear()
        session.mount(f"{url}/", HTTPAdapter())


class Publishing(OnLoopback):
    """Ends each write with one more request, as OVH's package does to have its changes served."""

    def _apply(self, plan: Plan) -> None:
        super()._apply(plan)
        self._client._request("GET", f"/domains/{plan.desired.name[:-1]}", params={"publish": 1})
