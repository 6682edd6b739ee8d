"""DNS messages as flat lists of records whose data stays in wire format.

dnspython's message and zone objects cost ten times as much, which a whole zone makes felt.
"""

import re
import secrets
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import dns.exception
import dns.flags
import dns.name
import dns.opcode
import dns.rcode
import dns.rdata
from dns.rdataclass import IN
from dns.rdatatype import RdataType

_HEADER = struct.Struct("!6H")
_FIXED = struct.Struct("!HHIH")
_POINTER = 0xC0
_TO_QUESTION = bytes([_POINTER, _HEADER.size])
_PLAIN_NAME = re.compile(r"[a-z0-9_*/.-]*")

# Types whose data may hold a compressed name (RFC 3597, section 4). Where it is one name at the
# end, this is its offset; dnspython expands the others.
_NAME_AT = {2: 0, 3: 0, 4: 0, 5: 0, 7: 0, 8: 0, 9: 0, 12: 0, 15: 2, 18: 2, 21: 2, 33: 6}
_NAMES_WITHIN = frozenset({RdataType.SOA, RdataType.RP, RdataType.PX, RdataType.NAPTR})


class Record(NamedTuple):
    name: str
    """In lower case, without the final dot."""
    type: int
    ttl: int = 0
    data: bytes = b""
    """Uncompressed."""
    klass: int = IN


class RRset(NamedTuple):
    ttl: int
    data: frozenset[bytes]


NOTHING = RRset(0, frozenset())


@dataclass(frozen=True, slots=True)
class Reply:
    rcode: dns.rcode.Rcode
    answers: list[Record]
    signature_at: int | None
    """Where the TSIG record starts."""


def render(
    opcode: dns.opcode.Opcode,
    zone: str,
    kind: int,
    answer: Sequence[bytes] = (),
    authority: Sequence[bytes] = (),
) -> bytes:
    """A message about `zone`, with records as `pack` gives them."""
    flags = dns.opcode.to_flags(opcode)
    header = _HEADER.pack(secrets.randbits(16), flags, 1, len(answer), len(authority), 0)
    question = dns.name.from_text(zone).to_digestable() + struct.pack("!HH", kind, IN)
    return b"".join([header, question, *answer, *authority])


def pack(record: Record, zone: str) -> bytes:
    """The record as part of a message about `zone`, whose name it points to."""
    name, kind, ttl, data, klass = record
    if _PLAIN_NAME.fullmatch(name):
        labels = name.encode().split(b".")[: name.count(".") - zone.count(".")]
        owner = b"".join([b"%c%b" % (len(label), label) for label in labels]) + _TO_QUESTION
    else:
        owner = dns.name.from_text(name).to_digestable()
    return owner + _FIXED.pack(kind, klass, ttl, len(data)) + data


def parse(wire: bytes, request: bytes) -> Reply:
    """Raises `FormError` for anything but a whole reply to `request`."""
    try:
        return _parse(wire, request)
    except (IndexError, RecursionError, struct.error):
        raise dns.exception.FormError from None


def _parse(wire: bytes, request: bytes) -> Reply:
    _, flags, questions, answers, authorities, additions = _HEADER.unpack_from(wire)
    if wire[:2] != request[:2] or flags & (dns.flags.QR | dns.flags.TC) != dns.flags.QR:
        raise dns.exception.FormError
    names: dict[int, bytes] = {}
    at = start = _HEADER.size
    for _ in range(questions):
        at = _expand(wire, at, names)[1] + 4
    records = []
    for _ in range(answers + authorities + additions):
        start = at
        owner, at = _expand(wire, at, names)
        kind, klass, ttl, size = _FIXED.unpack_from(wire, at)
        at += _FIXED.size
        if (offset := _NAME_AT.get(kind)) is not None and size:
            data = wire[at : at + offset] + _expand(wire, at + offset, names)[0]
        elif kind in _NAMES_WITHIN and size:
            data = dns.rdata.from_wire(IN, kind, wire, at, size).to_wire() or b""
        else:
            data = wire[at : at + size]
        at += size
        records.append(Record(_text(owner), kind, ttl, data, klass))
    if at != len(wire):
        raise dns.exception.FormError
    signed = additions and records[-1].type == RdataType.TSIG
    return Reply(dns.rcode.from_flags(flags, 0), records[:answers], start if signed else None)


def _expand(wire: bytes, at: int, known: dict[int, bytes]) -> tuple[bytes, int]:
    """The name that starts at `at`, uncompressed, and where it ends."""
    start = at
    while 0 < (size := wire[at]) < _POINTER:
        at += size + 1
    if not size:
        return wire[start : at + 1], at + 1
    target = (size - _POINTER) << 8 | wire[at + 1]
    if target not in known:
        known[target] = _expand(wire, target, known)[0]
    return wire[start:at] + known[target], at + 2


def _text(name: bytes) -> str:
    letters = bytearray(name.lower())
    at = labels = 0
    while size := letters[at]:
        letters[at] = ord(".")
        at += size + 1
        labels += 1
    text = letters[1:at].decode("latin-1")
    if _PLAIN_NAME.fullmatch(text) and text.count(".") == labels - 1:
        return text
    return dns.name.from_wire(name, 0)[0].canonicalize().to_text(omit_final_dot=True)
