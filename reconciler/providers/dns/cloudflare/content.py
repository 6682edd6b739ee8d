"""Canonical values to and from the fields in which Cloudflare keeps each type."""

import re
from contextlib import suppress
from typing import Any

import dns.exception
import dns.tokenizer

from reconciler.providers.dns.cloudflare.replies import Record
from reconciler.providers.dns.values import canonical_value, to_rdata

_STRING_BYTES = 255


def read_value(record: Record) -> str:
    """What cannot be parsed stays as it is, so that one odd record does not hide the zone."""
    with suppress(KeyError, ValueError, dns.exception.DNSException):
        return canonical_value(record.type, _zone_file_text(record))
    return record.content


def value_fields(rtype: str, value: str) -> dict[str, Any]:
    match rtype:
        case "TXT":
            return {"content": " ".join(map(_quoted, txt_strings(value)))}
        case "CNAME" | "NS" | "PTR":
            return {"content": _host(value)}
        case "MX":
            priority, host = value.split()
            return {"priority": int(priority), "content": _host(host)}
        case "SRV":
            *numbers, host = value.split()
            data = dict(zip(("priority", "weight", "port"), map(int, numbers), strict=True))
            return {"data": {**data, "target": _host(host)}}
        case "CAA":
            caa: Any = to_rdata(rtype, value)
            text = caa.value.decode(errors="replace")
            return {"data": {"flags": caa.flags, "tag": caa.tag.decode(), "value": text}}
        case "HTTPS" | "SVCB":
            priority, host, *params = value.split(" ", 2)
            return {"data": {"priority": int(priority), "target": host, "value": "".join(params)}}
        case _:
            return {"content": value}


def txt_strings(text: str) -> list[str]:
    """Split between characters: how Cloudflare reads escaped bytes is not documented."""
    strings, rest = [], text
    while rest:
        strings.append(rest.encode()[:_STRING_BYTES].decode(errors="ignore"))
        rest = rest[len(strings[-1]) :]
    return strings or [""]


def _zone_file_text(record: Record) -> str:
    data = record.data or {}
    match record.type:
        case "TXT" if record.content.startswith('"'):
            return _unquoted(record.content)
        case "MX":
            return f"{data.get('priority', record.priority)} {record.content}"
        case "SRV":
            return "{priority} {weight} {port} {target}".format_map(data)
        case "CAA":
            return f"{data['flags']} {data['tag']} {_quoted(str(data['value']))}"
        case "HTTPS" | "SVCB" if data:
            return f"{data['priority']} {data['target']} {data.get('value') or ''}"
        case _:
            return record.content


def _host(name: str) -> str:
    return name.removesuffix(".") or "."


def _quoted(text: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", text)
    return '"' + re.sub(r"[\0-\x1f\x7f]", lambda match: f"\\{ord(match[0]):03}", escaped) + '"'


def _unquoted(content: str) -> str:
    tokens = dns.tokenizer.Tokenizer(content).get_remaining()
    data = b"".join(token.unescape_to_bytes().value for token in tokens)
    return data.decode(errors="backslashreplace")
