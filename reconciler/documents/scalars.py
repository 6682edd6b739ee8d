"""Unquoted scalars keep their text until someone knows which type is meant."""

import re
from typing import Any

_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,30}|0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]{1,300}(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")


class Plain(str):
    """An unquoted scalar that may be a number, a boolean or null."""

    __slots__ = ()


def plain(text: str) -> str:
    return Plain(text) if text in _WORDS or text[0] in "0123456789+-." else text


def typed(tree: Any) -> Any:
    """The tree with unquoted scalars read by kubectl's rules: `0400` is 256, `12:30` is text."""
    if isinstance(tree, dict):
        return {str(key): typed(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return [typed(item) for item in tree]
    if not isinstance(tree, Plain):
        return tree
    if tree in _WORDS:
        return _WORDS[tree]
    digits = tree.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    return float(digits) if _FLOAT.fullmatch(digits) else str(tree)
