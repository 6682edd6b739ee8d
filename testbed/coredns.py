"""Real CoreDNS in front of an etcd, asked with real queries."""

from collections.abc import Sequence
from contextlib import suppress

import dns.exception
import dns.message
import dns.query
import dns.rcode
import dns.rdatatype

from testbed.etcd import Etcd
from testbed.server import HOST, Server
from testbed.tools import conda


class CoreDns(Server):
    """It has no cache: each answer is what etcd holds now. `etcd` is one with no auth or TLS."""

    def __init__(
        self,
        etcd: Etcd,
        zones: Sequence[str] = ("skydns.local", "example.test", "10.in-addr.arpa"),
        prefix: str = "/skydns",
    ) -> None:
        self.program = conda("coredns", "coredns") / "coredns"
        super().__init__()
        self.etcd = etcd
        self.zones = zones
        self.prefix = prefix

    def prepare(self) -> None:
        (self.directory / "Corefile").write_text(f"""\
.:{self.port} {{
    bind {HOST}
    errors
    etcd {" ".join(self.zones)} {{
        path {self.prefix}
        endpoint {" ".join(member.url for member in self.etcd.members)}
    }}
}}
""")

    def command(self) -> list[object]:
        return [self.program, "-conf", "Corefile"]

    def query(self, name: str, type: str = "A", timeout: float = 10) -> dns.message.Message:
        question = dns.message.make_query(name, type)
        return dns.query.udp_with_fallback(question, HOST, timeout, self.port)[0]

    def resolve(self, name: str, type: str = "A") -> list[str]:
        """The values of that type, sorted, in zone-file syntax. None at all only on its word.

        A failure is an AssertionError, which `eventually` waits out: after etcd restarts, CoreDNS
        takes some seconds to connect again.
        """
        with suppress(dns.exception.Timeout):
            reply = self.query(name, type)
            if reply.rcode() in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN):
                wanted = dns.rdatatype.from_text(type)
                sets = [rrset for rrset in reply.answer if rrset.rdtype == wanted]
                return sorted(value.to_text() for rrset in sets for value in rrset)
        raise AssertionError(f"CoreDNS could not answer {name} {type}")
