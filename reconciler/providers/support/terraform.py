"""Rules about a plugin's values, which hold whether we run the plugin or tofu does."""

import base64
import hashlib
import json
from collections.abc import Iterator
from typing import Any

from reconciler.model.loss import is_mass

# The AWS plugin repeats the tags, with its `default_tags`, in the second.
TAG_ATTRIBUTES = ("tags", "tags_all")
# Attributes that are, more often than not, the import id.
LIKELY_IDS = ("name", "path")
# Defaults for a plugin's environment. A create that is sent twice can make two objects.
NO_RESENDS = {"VAULT_MAX_RETRIES": "0"}
# The aws plugin has only `max_retries`. That counts the first attempt too, and 0 stands for 25.
AWS_NO_RESENDS = 1

_FINGERPRINTS = ("md5", "sha1", "sha256", "sha512")
_MANY_OF_TYPE = 3


def quick_hashes(text: str) -> Iterator[str]:
    """Yield the hashes that plugins make of a value. Each lets a secret be guessed."""
    for algorithm in _FINGERPRINTS:
        hashed = hashlib.new(algorithm, text.encode(), usedforsecurity=False).digest()
        yield hashed.hex()
        yield base64.b64encode(hashed).decode()


def unpacked(value: Any) -> Any:
    """Return the map that a text holds as JSON, as a Vault secret's does, or else the value."""
    try:
        decoded = json.loads(value) if isinstance(value, str) else None
    except ValueError:
        return value
    return decoded if isinstance(decoded, dict) else value


def entries_in(name: str, value: Any) -> int:
    """Count an attribute's keys or blocks. Tags and lists of plain values hold no data."""
    value = unpacked(value)
    if name in TAG_ATTRIBUTES or not isinstance(value, dict | list):
        return 0
    return len(value) if isinstance(value, dict) else sum(isinstance(v, dict) for v in value)


def loses_data(declared: int, planned: int, *, generated: bool) -> bool:
    """Whether an edit that leaves `planned` of an attribute's entries is more than routine.

    An entry with a `generated` value, such as a disk with its id, is an object that no manifest
    can bring back. The others count as the members of a group do.
    """
    lost = declared - planned
    return lost > 0 and (generated or is_mass(lost, declared) or (lost > 1 and not planned))


def is_most_of_type(gone: int, present: int) -> bool:
    """Whether so many objects of one type read as gone that a fault is the likelier cause."""
    return gone >= _MANY_OF_TYPE and gone > present
