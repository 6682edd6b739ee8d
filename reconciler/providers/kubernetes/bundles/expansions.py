"""The forms of `${NAME…}` that Flux knows, with the meaning that its `envsubst` gives them."""

import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase

NAME_PATTERN = r"[_a-zA-Z][_a-zA-Z0-9]*"
_HEAD = re.compile(
    rf"\$\{{(?:#(?P<counted>{NAME_PATTERN})(?=}})|(?P<name>{NAME_PATTERN})"
    r"(?P<form>(?=})|:?=|:-|:(?![?+])|##?|%%?|/[/#%]?|(?:\^\^?|,,?)(?=})))"
)
_DEFAULTS = ("=", ":=", ":-")
_NUMBER = re.compile(r" *[-+]?\d{1,9}")
_DEEPEST = 20
# A pattern is tried at every length, and replacements in one another multiply.
_LONGEST_TRIMMED, _LONGEST_REPLACED = 2**14, 2**22


class UnfilledError(Exception):
    """`name` is not set. Without one, a `${` has no form that is known."""

    def __init__(self, name: str = "") -> None:
        super().__init__()
        self.name = name


class TooLongError(Exception):
    """The message says which limit a form has passed."""


class Expansion:
    """Of one text."""

    def __init__(self, written: str, values: Mapping[str, str]) -> None:
        self._written, self._values, self._at = written, values, 0
        self.used: set[str] = set()
        """The names whose values went into it."""
        self.text = self._until("", needed=True, depth=0)

    def _until(self, ends: str, *, needed: bool, depth: int, escapes: bool = False) -> str:
        """A default that is not `needed` may hold names that are not set."""
        written, pieces = self._written, []
        while self._at < len(written) and written[self._at] not in ends:
            pair = written[self._at : self._at + 2]
            if pair == "${":
                pieces.append(self._variable(needed=needed, depth=depth + 1))
                continue
            escaped = pair == "$$" or (escapes and pair in ("\\/", "\\\\"))
            pieces.append(pair[escaped])
            self._at += 1 + escaped
        if ends and self._at == len(written):
            raise UnfilledError
        return "".join(pieces)

    def _variable(self, *, needed: bool, depth: int) -> str:
        head = _HEAD.match(self._written, self._at)
        if not head or depth > _DEEPEST:
            raise UnfilledError
        self._at, name, form = head.end(), head["counted"] or head["name"], head["form"] or ""
        value, replaces = self._values.get(name, ""), form.startswith("/")
        if needed and name not in self._values and form not in _DEFAULTS:
            raise UnfilledError(name)
        self.used.add(name)
        needed = needed and not (value and form in _DEFAULTS)
        ends = "/}" if replaces else ":}" if form == ":" else "}"
        arguments = [self._until(ends, needed=needed, depth=depth, escapes=replaces)]
        if self._written[self._at] != "}":
            self._at += 1
            arguments.append(self._until("}", needed=needed, depth=depth, escapes=replaces))
        self._at += 1
        return str(len(value.encode())) if head["counted"] else _FORMS[form](value, *arguments)


def _part(value: str, offset: str, length: str | None = None) -> str:
    if not all(map(_NUMBER.fullmatch, (offset, length or "0"))) or int(length or 0) < 0:
        raise UnfilledError
    rest = value[int(offset) :]
    return rest if length is None else rest[: int(length or 0)]


def _trimmed(value: str, pattern: str, *, longest: bool, end: bool) -> str:
    if len(value) > _LONGEST_TRIMMED:
        raise TooLongError(f"a pattern trims at most {_LONGEST_TRIMMED >> 10} KiB")
    lengths = range(1, len(value) + 1)
    for length in reversed(lengths) if longest else lengths:
        if fnmatchcase(value[-length:] if end else value[:length], pattern.replace("[^", "[!")):
            return value[:-length] if end else value[length:]
    return value


def _replaced(value: str, old: str, new: str = "") -> str:
    if value.count(old) * len(new) > _LONGEST_REPLACED:
        raise TooLongError(f"a replacement gives at most {_LONGEST_REPLACED >> 20} MiB")
    return value.replace(old, new)


# What is replaced is plain text, and no pattern.
_FORMS: Mapping[str, Callable[..., str]] = {
    **dict.fromkeys(("", *_DEFAULTS), lambda value, default: value or default),
    ":": _part,
    "^": lambda value, _: value[:1].upper() + value[1:],
    "^^": lambda value, _: value.upper(),
    ",": lambda value, _: value[:1].lower() + value[1:],
    ",,": lambda value, _: value.lower(),
    "#": lambda value, pattern: _trimmed(value, pattern, longest=False, end=False),
    "##": lambda value, pattern: _trimmed(value, pattern, longest=True, end=False),
    "%": lambda value, pattern: _trimmed(value, pattern, longest=False, end=True),
    "%%": lambda value, pattern: _trimmed(value, pattern, longest=True, end=True),
    "/": lambda value, old, new="": value.replace(old, new, 1),
    "//": _replaced,
    "/#": lambda value, old, new="": (
        new + value[len(old) :] if new and value.startswith(old) else value
    ),
    "/%": lambda value, old, new="": (
        value.removesuffix(old) + new if new and value.endswith(old) else value
    ),
}
