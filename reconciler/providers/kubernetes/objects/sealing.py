"""A digest that may be stored, though what it is taken of may hold a password."""

import json
from functools import lru_cache
from hashlib import scrypt

from reconciler.model.digest import digest


@lru_cache(maxsize=1024)
def sealed(fast_digest: str, salt: str) -> str:
    """As slow to guess at as a password's hash."""
    return scrypt(fast_digest.encode(), salt=salt.encode(), n=2**13, r=8, p=1, dklen=12).hex()


def sealed_value(value: object, salt: str) -> str:
    return sealed(digest(json.dumps(value)), salt)
