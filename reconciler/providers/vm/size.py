"""Sizes of memory and disks, as manifests write them."""

import re
from fractions import Fraction
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

KIB, MIB = 2**10, 2**20
_UNITS = {"T": 2**40, "G": 2**30, "M": MIB, "K": KIB}
_LARGEST = 1024 * _UNITS["T"]


def parse_size(written: object) -> int:
    """Bytes. `G` and `GB` are `Gi`, as they are in the hypervisors' own tools."""
    match = re.fullmatch(r"(\d{1,15}(?:\.\d{1,9})?) ?([KMGT])I?B?", str(written).strip().upper())
    if not match:
        raise ValueError(f"{written!r} is not a size; write it with a unit, as 512Mi or 20Gi")
    size = Fraction(match[1]) * _UNITS[match[2]]
    if size % MIB or not MIB <= size <= _LARGEST:
        raise ValueError(f"{written} must be a whole number of Mi, from 1Mi to 1024Ti")
    return int(size)


def format_size(size: int) -> str:
    for unit, factor in _UNITS.items():
        if size % factor == 0:
            return f"{size // factor}{unit}i"
    return f"{size} bytes"


Size = Annotated[
    int,
    BeforeValidator(parse_size),
    PlainSerializer(format_size),
    WithJsonSchema({"type": "string", "examples": ["512Mi", "20Gi"]}),
]
