"""A throwaway certificate authority, with one certificate for loopback and one for a client."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Certificates:
    ca: Path
    server_cert: Path
    server_key: Path
    client_cert: Path
    client_key: Path

    @classmethod
    def issue(cls, directory: Path) -> Self:
        import trustme

        names = ("ca.pem", "server.pem", "server.key", "client.pem", "client.key")
        files = cls(*(directory / name for name in names))
        authority = trustme.CA()
        authority.cert_pem.write_to_path(files.ca)
        for cert, key in (
            (files.server_cert, files.server_key),
            (files.client_cert, files.client_key),
        ):
            # No common name: with auth on, etcd's gateway refuses a client that has one.
            leaf = authority.issue_cert("127.0.0.1", "localhost")
            leaf.cert_chain_pems[0].write_to_path(cert)
            leaf.private_key_pem.write_to_path(key)
        return files

    def client_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca)
        context.load_cert_chain(self.client_cert, self.client_key)
        return context

    def server_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.server_cert, self.server_key)
        return context

    def fields(self) -> dict[str, str]:
        """A Backend's `tls`."""
        return {"ca": str(self.ca), "cert": str(self.client_cert), "key": str(self.client_key)}
