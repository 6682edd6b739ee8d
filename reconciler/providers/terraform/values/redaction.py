"""Keeps secrets out of stored state, and tells by a slow hash whether one has changed."""

import base64
import hashlib
import hmac
import secrets
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any

import anyio

from reconciler.model import pointer
from reconciler.providers.support.terraform import quick_hashes
from reconciler.providers.terraform.values.schema import Attribute, Block, Type
from reconciler.providers.terraform.values.tree import (
    UNKNOWN,
    Values,
    canonical,
    is_empty,
    map_children,
    map_nested,
    texts_in,
    unset,
    without,
)

# Never stored, so that what is hashed with it is of no help in guessing a secret.
_PROCESS_KEY = secrets.token_bytes(32)
# A shorter secret is found inside too many unrelated values.
_SHORTEST = 4


def is_sensitive(attribute: Attribute) -> bool:
    return attribute.sensitive or attribute.write_only


def sensitive_values(attribute: Attribute, value: Any) -> list[Any]:
    """What the schema flags within one attribute's value, at any depth."""
    if is_sensitive(attribute):
        return [] if is_empty(value) else [value]
    found: list[Any] = []

    def collect(block: Block, item: Values) -> None:
        for name, inner in block.items():
            found.extend(sensitive_values(inner, item[name]))

    map_nested(attribute, value, collect)
    return found


def sensitive_texts(block: Block, values: Values) -> Iterator[str]:
    for name, attribute in block.items():
        yield from texts_in(sensitive_values(attribute, values[name]))


def redact(
    block: Block, values: Values, withheld: Collection[str], texts: Collection[str], config: Values
) -> Values:
    """The state without its secrets.

    Dropped are what the schema flags, the `withheld` attributes, and any other that quotes one
    of the secret `texts` or a quick hash of it. The id stays, and so does what `config` gives
    in clear.
    """
    clean = without(block, values, is_sensitive)
    traces = [t for text in {*texts, *sensitive_texts(block, values)} for t in _traces(text)]
    given = without(block, config, is_sensitive) if config and traces else {}
    for name, attribute in block.items():
        quoted = _found(traces, clean[name]) - _found(traces, given.get(name)) if traces else ()
        if name in withheld or (quoted and name != "id"):
            clean[name] = unset(attribute)
    return clean


def id_is_secret(
    block: Block, values: Values, withheld: Collection[str], texts: Collection[str]
) -> bool:
    """Whether the id quotes a secret or a quick hash of one, which no public setting does."""
    traces = [t for text in {*texts, *sensitive_texts(block, values)} for t in _traces(text)]
    if not (quoted := _found(traces, values.get("id"))):
        return False
    public = without(block, values, lambda it: is_sensitive(it) or not it.settable)
    return bool(quoted - _found(traces, [public[n] for n in public.keys() - {"id", *withheld}]))


def leaves(value: Any, at: str = "", secret: Collection[str] = ()) -> Iterator[str]:
    """Each scalar as text, but for those at the `secret` pointers. `value` stands at `at`."""
    if at in secret:
        return
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, at + pointer.join([key]), secret)
    elif value is not None:
        yield str(value)


def only(type_: Type, value: Any, clear: Collection[str]) -> Any:
    """The value with no text or number that is not among the `clear` ones."""
    if value is None or value is UNKNOWN:
        return value
    if type_ == "dynamic":
        return {**value, "value": only(value["type"], value["value"], clear)}
    if isinstance(type_, str):
        return value if not value or type_ == "bool" or str(value) in clear else None
    kept = map_children(type_, value, lambda inner, item: only(inner, item, clear))
    # Plugins take a null for an attribute, but not for an element.
    if type_[0] == "map":
        return {key: item for key, item in kept.items() if item is not None}
    return [item for item in kept if item is not None] if type_[0] in ("list", "set") else kept


def _found(traces: Collection[str], value: Any) -> set[str]:
    return {trace for text in texts_in(value) for trace in traces if trace in text}


def redact_private(private: bytes, texts: Collection[str]) -> bytes:
    """A plugin's private data is opaque, so it is dropped whole if a secret shows in it."""
    return b"" if any(t.encode() in private for text in texts for t in _traces(text)) else private


def _traces(text: str) -> Iterator[str]:
    if len(text) >= _SHORTEST:
        yield text
        yield canonical(text)[1:-1]
        yield base64.b64encode(text.encode()).decode()
        yield from quick_hashes(text)


def keyed_digest(text: str) -> str:
    """A quick hash that means nothing to another process."""
    return hmac.digest(_PROCESS_KEY, text.encode(), "sha256")[:16].hex()


@lru_cache(maxsize=8192)
def slow_hash(text: str, salt: str) -> str:
    """scrypt with 16 MiB, which takes some 40 ms for each guess."""
    return hashlib.scrypt(text.encode(), salt=salt.encode(), n=2**14, r=8, p=1, dklen=16).hex()


async def hash_secret(value: Any, label: str) -> str:
    """`salt$hash`. Each label has its own salt, so equal secrets do not look equal."""
    salt = keyed_digest(label)
    return f"{salt}${await anyio.to_thread.run_sync(slow_hash, canonical(value), salt)}"


async def matches(value: Any, stored: str) -> bool:
    salt, _, expected = stored.partition("$")
    return await anyio.to_thread.run_sync(slow_hash, canonical(value), salt) == expected
