"""Tells an id that is made of an object's settings from one that its backend chose."""

import re

from reconciler.providers.support.terraform import TAG_ATTRIBUTES
from reconciler.providers.terraform.values.tree import Values, texts_in


def is_name(id_: str, config: Values) -> bool:
    """Whether it is like `db.public`, and unlike `vpc-0a1b`, which a new object would not get."""
    nested = texts_in([value for name, value in config.items() if name not in TAG_ATTRIBUTES])
    numbers = (str(value) for value in config.values() if type(value) is int)
    return any(
        re.search(rf"(^|[/:,|._@ =]){re.escape(text)}[/.]?\Z", id_, re.IGNORECASE)
        for text in (each.strip("/.") for each in (*nested, *numbers))
        if 0 < len(text) <= len(id_)
    )


def is_part_of(id_: str, value: object) -> bool:
    if not (value and isinstance(value, str)) or value not in id_:
        return False
    return bool(re.search(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", id_))


def naming_attributes(id_: str, state: Values) -> set[str]:
    """The attributes that the id is made of. None of them if it holds anything else."""
    parts = {n: v for n, v in state.items() if n != "id" and is_part_of(id_, v)}
    rest = id_
    for text in sorted(parts.values(), key=len, reverse=True):
        rest = rest.replace(text, "")
    return set() if re.search(r"[^\W_]", rest) else set(parts)
