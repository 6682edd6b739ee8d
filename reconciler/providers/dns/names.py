"""Domain names in one spelling: lower case, Punycode, no final dot."""

import re
from collections.abc import Container

import dns.exception
import dns.name

_CANONICAL = re.compile(r"(?:\*\.)?(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
# The slash is for classless reverse zones (RFC 2317).
_USABLE = re.compile(r"(?:\*\.)?[a-z0-9_/.-]+")
MAX_NAME_LENGTH = 253


def canonical_name(written: str) -> str:
    """Raises `ValueError` for what is no host name, such as a URL or `@`."""
    plain = written.removesuffix(".")
    if len(plain) <= MAX_NAME_LENGTH and _CANONICAL.fullmatch(plain):
        return plain
    try:
        name = name_text(dns.name.from_text(written.strip(), idna_codec=dns.name.IDNA_2008))
    except (dns.exception.DNSException, UnicodeError) as error:
        raise ValueError(f"{written[:300]!r} is not a DNS name: {error}") from None
    if name == "." or not _USABLE.fullmatch(name):
        raise ValueError(
            f"{written!r} is not a DNS name; write it in full, with letters, digits, - and _, "
            "and * only as the first label"
        )
    return name


def name_text(name: dns.name.Name) -> str:
    return name.to_text(omit_final_dot=True).lower()


def zone_of(name: str, zones: Container[str]) -> str | None:
    """The longest of `zones` that holds the name."""
    while name and name not in zones:
        name = name.partition(".")[2]
    return name or None
