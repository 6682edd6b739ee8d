"""Keeps secrets out of sight: in data by where they stand, and in messages by their spellings.

The spellings are a last line of defence, for a backend or a library that quotes what it was sent.
"""

import html
import json
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, quote_plus

from reconciler.model import pointer
from reconciler.model.assessment import Difference
from reconciler.model.plain import plain, whole_characters

MASK = "(secret)"

# Masking anything shorter would garble every message, and so give the value away.
_SHORTEST = 4
# A line of a certificate is worth masking by itself; `type: x` in a YAML file is not.
_SHORTEST_LINE = 24
_AS_GO_ESCAPES = str.maketrans({each: f"\\u{ord(each):04x}" for each in "<>&"})


def mask(value: Any, at: str, secrets: Sequence[str]) -> Any:
    """`value`, which stands at the pointer `at`, with every secret in it masked."""
    if value is None or not secrets or not any(pointer.overlap(at, secret) for secret in secrets):
        return value
    if any(pointer.within(at, secret) for secret in secrets):
        return MASK
    if isinstance(value, Mapping):
        return {key: mask(item, at + pointer.join([key]), secrets) for key, item in value.items()}
    # A list is masked whole, since a backend may hold its items in another order.
    return MASK


def mask_diff(diff: Iterable[Difference], secrets: Sequence[str]) -> tuple[Difference, ...]:
    """Return the diff as it may be stored: of plain values, with its secrets masked.

    A pointer in `secrets` whose last step is `MASK` says that the keys there are secret too.
    """
    keyed = [each.removesuffix(MASK) for each in secrets if each.endswith(f"/{MASK}")]
    masked = []
    for each in diff:
        at = f"/{each.path}"
        shown = next((above + MASK for above in keyed if at.startswith(above)), at)
        live, desired = mask(plain(each.live), at, secrets), mask(plain(each.desired), at, secrets)
        masked.append(Difference(whole_characters(shown[1:]), live, desired))
    return tuple(masked)


def texts_in(value: Any, *, keys: bool = False) -> Iterator[str]:
    """Yield each text in a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from texts_in([*(value if keys else ()), *value.values()], keys=keys)
    elif isinstance(value, list):
        for each in value:
            yield from texts_in(each, keys=keys)


class Secrets:
    def __init__(self) -> None:
        self._values: set[str] = set()
        self._suspects: set[str] = set()
        self._spellings: set[str] = set()
        # By a spelling's first characters, so that scrubbing costs the same for any number.
        self._lengths: dict[str, tuple[int, ...]] = {}

    def add(self, value: str) -> None:
        if value in self._values or len(value) < _SHORTEST:
            return
        self._values.add(value)
        for spelling in {each for each in _spellings(value) if len(each) >= _SHORTEST}:
            self._spellings.add(spelling)
            start = spelling[:_SHORTEST]
            lengths = {len(spelling), *self._lengths.get(start, ())}
            self._lengths[start] = tuple(sorted(lengths, reverse=True))

    def add_suspect(self, value: str) -> None:
        """Mask a text only within quotes, since it may as well be an ordinary word."""
        self._suspects.add(value)
        self.add(json.dumps(value, ensure_ascii=False))

    def suspects(self, value: str) -> bool:
        return value in self._suspects

    def scrub(self, text: str) -> str:
        """Mask every secret in `text`. Call it before cutting a message, which could split one.

        Every message passes here before it is stored, so this also escapes what is no character.
        """
        if not self._lengths:
            return whole_characters(text)
        pieces, masked_to = [], 0
        for start in range(len(text) - _SHORTEST + 1):
            for length in self._lengths.get(text[start : start + _SHORTEST], ()):
                if text[start : start + length] in self._spellings:
                    if start >= masked_to:
                        pieces += [text[masked_to:start], MASK]
                    masked_to = max(masked_to, start + length)
                    break
        return whole_characters("".join(pieces) + text[masked_to:])


def _spellings(value: str) -> Iterator[str]:
    """Yield the value as servers quote it. A quoted message is often quoted once more."""
    data = value.encode(errors="replace")
    yield from (quote(data), quote(data, safe=""), quote_plus(data), b64encode(data).decode())
    yield from (line.strip() for line in value.splitlines() if len(line) >= _SHORTEST_LINE)
    for form in {value, value.strip(), value.lower()}:
        yield from (form, html.escape(form), html.escape(form, quote=False))
        yield html.escape(form).replace("&quot;", "&#34;").replace("&#x27;", "&#39;")
        for once in _escaped(form):
            yield once
            yield from _escaped(once)


def _escaped(text: str) -> set[str]:
    as_json = json.dumps(text, ensure_ascii=False)[1:-1]
    return {
        as_json,
        as_json.translate(_AS_GO_ESCAPES),
        json.dumps(text)[1:-1],
        repr(text)[1:-1],
        repr(text + '"')[1:-2],  # as it stands in a text that holds both kinds of quote
        repr(text.encode(errors="replace"))[2:-1],
    }
