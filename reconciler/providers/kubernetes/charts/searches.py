"""What the text of a chart and its subcharts tells, with no render."""

import re
import tarfile
from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path

from reconciler.providers.kubernetes.charts.listing import visible_files

_LOOKUP = re.compile(rb"""(\{\{-?|[(=|]|\b(if|with|range|not))\s*lookup\s+["$(.]""")
# The functions that format a date take the present one if they are given none.
_CLOCK = re.compile(rb"(now|ago|date|date_in_zone|dateInZone|htmlDate\w*|durationRound)\b")
_BY_CHANCE = re.compile(
    rb"\b(rand(Alpha|AlphaNum|Ascii|Bytes|Int|Numeric)|uuidv4|shuffle|bcrypt|htpasswd|encryptAES"
    rb"|gen(CA|PrivateKey|SelfSignedCert|SignedCert)(WithKey)?)\b"
)


def may_generate(chart: Path, words: Iterable[str]) -> bool:
    """Whether the chart makes values by chance, and does not spell out all of these words."""
    if not _mentions(chart, _BY_CHANCE):
        return False
    spelt = {word for text in _texts(chart) for word in re.findall(rb"\w+", text)}
    return any(word.encode() not in spelt for word in words)


def may_read_clock(chart: Path, values: bytes) -> bool:
    """A value can be a template too."""
    return bool(_CLOCK.search(values)) or _mentions(chart, _CLOCK)


def asks_for_kind_in(chart: Path, api_version: str) -> bool:
    """Whether the chart or a subchart spells out `group/version/Kind`."""
    return _mentions(chart, re.compile(re.escape(api_version.encode()) + rb"/[A-Z]"))


def names_any(chart: Path, groups: Iterable[str]) -> bool:
    """Whether the chart or a subchart spells out an API version of one of these groups."""
    return _mentions(chart, re.compile("|".join(f"{re.escape(g)}/v" for g in groups).encode()))


def calls_lookup(chart: Path) -> bool:
    return _mentions(chart, _LOOKUP)


def _mentions(chart: Path, question: re.Pattern[bytes]) -> bool:
    return any(map(question.search, _texts(chart)))


def _texts(chart: Path) -> Iterator[bytes]:
    for file in [chart] if chart.is_file() else visible_files(chart):
        yield from _unpacked(file.name, file.read_bytes())


def _unpacked(name: str, data: bytes) -> Iterator[bytes]:
    if not name.endswith((".tgz", ".tar.gz")):
        yield data
        return
    with tarfile.open(fileobj=BytesIO(data)) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                yield from _unpacked(member.name, file.read())
