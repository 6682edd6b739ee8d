"""TSIG (RFC 8945) on messages in wire format. dnspython computes and checks the signatures."""

import base64
import time
from typing import Any

import dns.name
import dns.rdata
import dns.tsig
from dns.rdataclass import ANY
from dns.rdatatype import RdataType
from dns.rdtypes.ANY.TSIG import TSIG

from reconciler.providers import BackendError
from reconciler.providers.dns.rfc2136.config import Tsig
from reconciler.providers.dns.rfc2136.wire import FIXED_FIELDS, pack

_FUDGE_SECONDS = 300


class UnsignedError(Exception):
    """The first or the last message of a reply bears no signature."""


def load_key(tsig: Tsig) -> dns.tsig.Key:
    try:
        secret = base64.b64decode(tsig.secret.get_secret_value().strip(), validate=True)
    except ValueError:
        secret = b""
    if not secret:
        message = "tsig.secret is not base64; give only the text between the quotes of the key file"
        raise BackendError("BadCredentials", message, sent=False)
    algorithm = dns.tsig.HMAC_MD5 if tsig.algorithm == "hmac-md5" else tsig.algorithm
    return dns.tsig.Key(tsig.name, secret, algorithm)


class Signature:
    """Signs one request, and checks the messages of its reply in order."""

    def __init__(self, key: dns.tsig.Key, request: bytes) -> None:
        blank = TSIG(  # type: ignore[no-untyped-call]
            ANY,
            RdataType.TSIG,
            key.algorithm,
            0,
            _FUDGE_SECONDS,
            b"",
            int.from_bytes(request[:2]),
            0,
            b"",
        )
        tsig, _ = dns.tsig.sign(request, key, blank, int(time.time()))  # type: ignore[no-untyped-call]
        record = pack(key.name.to_digestable(), RdataType.TSIG, 0, tsig.to_wire(), ANY)
        self.request: bytes = request[:10] + b"\0\1" + request[12:] + record
        self._key = key
        self._request_mac = tsig.mac
        self._digest: Any = None

    def covers(self, wire: bytes, signature_at: int | None) -> bool:
        """Whether all so far is signed. A transfer may leave messages to a later signature."""
        if signature_at is None:
            if self._digest is None:
                raise UnsignedError
            self._digest.update(wire)
            return False
        owner, size = dns.name.from_wire(wire, signature_at)
        start = signature_at + size + FIXED_FIELDS.size
        tsig = dns.rdata.from_wire(ANY, RdataType.TSIG, wire, start, len(wire) - start)
        self._digest = dns.tsig.validate(  # type: ignore[no-untyped-call]
            wire,
            self._key,
            owner,
            tsig,
            int(time.time()),
            self._request_mac,
            signature_at,
            self._digest,
            multi=True,
        )
        return True
