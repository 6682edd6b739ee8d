"""Rewrites a chart so that it renders with no chance and no clock.

Such a render is never applied. It tells what a field that differs in each real render is made of:
it changes only with the chart's inputs, and with `stand_in` if the field holds a generated value.
"""

import re
from pathlib import Path

from reconciler.providers.kubernetes.charts.files import flattened, write_files

STAND_INS = (b"11111111", b"22222222")
"""After `_LETTERS`, each passes for a password and for base64, and needs no quotes in YAML."""

_TEMPLATE = re.compile(r"(charts/[^/]+/)*templates/.+")
_LITERAL = rb"""/\*.*?\*/|"(?:\\.|[^"\\])*+"|`[^`]*+`|'(?:\\.|[^'\\])*+'"""
_ACTION = re.compile(rb"\{\{(?:" + _LITERAL + rb"|(?!\}\}).)*+\}\}", re.DOTALL)
_TOKEN = re.compile(_LITERAL + rb"|[\w.$]+|\s-\}\}|\}\}|.", re.DOTALL)
_LETTERS = b"text"
_GENERATORS = b"randAlpha randAlphaNum randAscii randBytes uuidv4 genPrivateKey shuffle"
# A salt or the time is nothing to lose, so those functions only pass their arguments on.
_CALLS = {
    **dict.fromkeys(_GENERATORS.split(), b"coalesce `" + _LETTERS + b"%s`"),
    b"randNumeric": b"coalesce `%s`",
    **dict.fromkeys((b"bcrypt", b"htpasswd", b"encryptAES"), b"print"),
    b"randInt": b"add %s",
    b"now": b"(toDate `2006` `2001`)",
}
_CERTIFICATE = re.compile(rb"gen(CA|SelfSignedCert|SignedCert)(WithKey)?")


def write_without_chance(chart: Path, stand_in: bytes, directory: Path) -> None:
    """Write a copy of the chart and its subcharts, in which `stand_in` is all that is generated."""
    files = {
        name: _ACTION.sub(lambda found: _rewritten(found[0], stand_in), data)
        if _TEMPLATE.fullmatch(name)
        else data
        for name, data in flattened(chart)
    }
    write_files(files, directory)


def _rewritten(action: bytes, stand_in: bytes) -> bytes:
    pieces, depth = [], 0
    certificates: list[int] = []
    for token in _TOKEN.findall(action):
        if token.endswith(b"}}") or token in (b"|", b")"):
            if certificates and certificates[-1] == depth:
                certificates.pop()
                pieces.append(b")")
        elif _CERTIFICATE.fullmatch(token):
            certificates.append(depth)
            token = b"dict `Key` `%s` `Cert` (print `%s`" % ((_LETTERS + stand_in,) * 2)
        elif token in _CALLS:
            token = _CALLS[token].replace(b"%s", stand_in)
        depth += (token == b"(") - (token == b")")
        pieces.append(token)
    return b"".join(pieces)
