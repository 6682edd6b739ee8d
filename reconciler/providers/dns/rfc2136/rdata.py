"""Canonical values to and from wire format. The commonest types skip dnspython's objects."""

import socket

import dns.exception
import dns.rdata
import dns.rdatatype

from reconciler.providers.dns.values import to_rdata, value_of


def encode(rtype: str, value: str) -> bytes:
    if rtype == "A":
        return socket.inet_aton(value)
    if rtype == "TXT" and len(text := value.encode()) < 256:
        return bytes([len(text)]) + text
    return to_rdata(rtype, value).to_wire() or b""


def decode(rtype: str, data: bytes) -> str:
    if rtype == "A" and len(data) == 4:
        return socket.inet_ntoa(data)
    if rtype == "TXT" and data.isascii() and data and data[0] == len(data) - 1:
        return data[1:].decode()
    try:
        return value_of(dns.rdata.from_wire("IN", rtype, data, 0, len(data)))
    except dns.exception.DNSException:
        # One record that the server allows and dnspython does not must not hide the zone.
        return rf"\# {len(data)} {data.hex()}"
