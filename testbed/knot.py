"""Debian's Knot DNS as a primary on loopback."""

from collections.abc import Sequence

from testbed.bind import KEY, READING_KEY, Primary
from testbed.server import HOST
from testbed.tools import debian

# Knot reads a dialect of YAML in which the order of sections matters.
_CONFIGURATION = """\
server:
  rundir: {data}
  listen: {host}@{port}
  udp-workers: 1
  tcp-workers: 1
  background-workers: 1
  tcp-io-timeout: 30000
log:
  - target: stderr
    any: info
database:
  storage: {data}
key:
  - id: {key}
    algorithm: hmac-sha256
    secret: {secret}
  - id: {reading_key}
    algorithm: hmac-sha256
    secret: {secret}
acl:
  - id: write
    key: {key}
    action: [update, transfer]
  - id: read
    key: {reading_key}
    action: transfer
template:
  - id: default
    storage: {data}
    acl: [write, read]
    zonefile-sync: -1
zone:
"""


class Knot(Primary):
    def __init__(self, zones: Sequence[str] = ("example.test",)) -> None:
        debian("knot")
        super().__init__(zones)

    def command(self) -> Sequence[object]:
        return ["/usr/sbin/knotd", "-c", self.directory / "server.conf"]

    def configuration(self) -> str:
        head = _CONFIGURATION.format(
            data=self.data,
            host=HOST,
            port=self.port,
            key=KEY,
            reading_key=READING_KEY,
            secret=self.secret,
        )
        return head + "".join(f"  - domain: {zone}\n" for zone in self.zones)
