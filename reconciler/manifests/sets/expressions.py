"""One `${...}`. It works on parsed values, so no value can become YAML or a reference."""

import math
import re
import secrets
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from reconciler.documents import Plain
from reconciler.documents.scalars import exactly_typed
from reconciler.manifests.sets import cel
from reconciler.manifests.sets.cel import ExpressionError
from reconciler.manifests.validation import suggestion
from reconciler.model.references import is_reference
from reconciler.model.value import Value

_PATH = re.compile(r"(vars|each)(\.[A-Za-z_]\w*)*", re.ASCII)
_VARIABLE = re.compile(
    rf"{cel.STRING}|(?<![\w.])(vars|each)\b(?:\.\??(\w+)\b(?!\s*\())?", re.DOTALL
)
_TOKEN = re.compile(rf"{cel.STRING}|[{{}}]", re.DOTALL)
_OPENING = re.compile(r"\$?\$\{")
# Each stands for a reference inside CEL. They are never shown, so no input can hold one.
_OPAQUE = (f"reference-{secrets.token_hex(16)}-", f"z{secrets.token_hex(24)}")
IN_TEXT = "a reference cannot be part of a text; join the parts with fromParts"
_ONLY_PASSED = "an expression can pass a reference on, but cannot compute with its value"


class Unread:
    """Stands for whatever follows from a live input, while a template is checked without one."""


UNREAD = Unread()


class Scope(Value):
    variables: Mapping[str, Any]
    """`vars` and, in a loop, `each`."""
    live: bool = False
    """`each` was written by other people, so nothing in it is a reference."""


class Expression(Value):
    source: str
    path: tuple[str, ...]
    """Set if it only names a value. That is given as it was typed, and needs no CEL."""
    uses: Mapping[str, frozenset[str] | None]
    """The fields of each variable that it names. None is all of them."""

    def evaluate(self, scope: Scope) -> Any:
        if "each" in self.uses and "each" not in scope.variables:
            raise ExpressionError("`each` is defined only with forEach")
        if not self.path:
            return self._by_cel(scope)
        value: Any = scope.variables
        for depth, name in enumerate(self.path):
            if value is UNREAD:
                break
            if not isinstance(value, Mapping) or name not in value or _is_hidden(value, depth):
                known = value if isinstance(value, Mapping) and not scope.live else ()
                owner = ".".join(self.path[:depth])
                raise ExpressionError(f"{owner} has no field {name}{suggestion(name, known)}")
            value = value[name]
        if scope.live and self.path[0] == "each":
            _refuse_references(value)
        return dict(value) if isinstance(value, Mapping) else value

    def _by_cel(self, scope: Scope) -> Any:
        """What comes out otherwise with another stand-in is made of that, not of the reference."""
        first, second = map(_Crossing, _OPAQUE)
        value = self._across(first, scope)
        if first.references and value != self._across(second, scope):
            raise ExpressionError(_ONLY_PASSED)
        return value

    def _across(self, crossing: "_Crossing", scope: Scope) -> Any:
        data = {}
        for name, fields in self.uses.items():
            value = scope.variables[name]
            if fields is not None and isinstance(value, Mapping):
                value = {field: value[field] for field in fields if field in value}
            data[name] = crossing.into(value, trusted=name == "vars" or not scope.live)
        if crossing.unread:
            return UNREAD
        try:
            return crossing.back(cel.evaluate(self.source, data))
        except ExpressionError as error:
            raise (
                ExpressionError(_ONLY_PASSED) if crossing.opaque in str(error) else error
            ) from None


def _is_hidden(value: Mapping[str, Any], depth: int) -> bool:
    return depth > 1 and is_reference(value)


@lru_cache(maxsize=4096)
def split(text: str) -> tuple[str | Expression, ...]:
    """Return the pieces of a text. Raises `ExpressionError` for one that does not compile."""
    pieces: list[str | Expression] = []
    at = 0
    while opening := _OPENING.search(text, at):
        pieces.append(text[at : opening.start()])
        if opening[0] == "$${":
            pieces.append("${")
            at = opening.end()
        else:
            at = _end_of(text, opening.end())
            pieces.append(_parsed(text[opening.end() : at - 1].strip()))
    return tuple(filter(None, [*pieces, text[at:]]))


def _end_of(text: str, start: int) -> int:
    depth = 1
    for token in _TOKEN.finditer(text, start):
        if not (depth := depth + {"{": 1, "}": -1}.get(token[0], 0)):
            return token.end()
    raise ExpressionError("a ${ is not closed; write $${ for a plain ${")


def _parsed(source: str) -> Expression:
    path = tuple(source.split(".")) if _PATH.fullmatch(source) else ()
    if not path:
        try:
            cel.check(source)
        except ExpressionError as error:
            raise ExpressionError(f"${{{source}}}: {error}; write $${{ for a plain ${{") from None
    uses: dict[str, frozenset[str] | None] = {}
    for name, field in _VARIABLE.findall(source):
        if name and (fields := uses.get(name, frozenset())) is not None:
            uses[name] = fields | {field} if field else None
    return Expression(source, path, uses)


def _refuse_references(value: Any) -> None:
    if is_reference(value):
        raise ExpressionError(
            "it gives what looks like a reference, which only a manifest may write"
        )
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            _refuse_references(each)


class _Crossing:
    """Takes values into CEL and back, with references unseen and unquoted scalars as typed."""

    def __init__(self, opaque: str) -> None:
        self.opaque, self.unread = opaque, False
        self.references: dict[str, Any] = {}
        self._unquoted: set[str] = set()
        self._quoted: set[str] = set()

    def into(self, value: Any, *, trusted: bool) -> Any:
        if trusted and is_reference(value):
            self.references[token := f"{self.opaque}{len(self.references)}"] = value
            return token
        if isinstance(value, Mapping):
            return {_text(key): self.into(each, trusted=trusted) for key, each in value.items()}
        if isinstance(value, list):
            return [self.into(each, trusted=trusted) for each in value]
        if isinstance(value, str):
            (self._unquoted if isinstance(value, Plain) else self._quoted).add(value)
            value = exactly_typed(value)
        self.unread |= value is UNREAD
        return _text(value) if isinstance(value, str) else value

    def back(self, value: Any) -> Any:
        if isinstance(value, dict):
            if not all(isinstance(key, str) and self.opaque not in key for key in value):
                raise ExpressionError("the keys of a mapping should be text")
            if is_reference(value):
                _refuse_references(value)
            return {key: self.back(value[key]) for key in sorted(value)}
        if isinstance(value, list):
            return [self.back(each) for each in value]
        if isinstance(value, str):
            if self.opaque in value.lower():
                if value not in self.references:
                    raise ExpressionError(IN_TEXT)
                return self.references[value]
            return Plain(value) if value in self._unquoted and value not in self._quoted else value
        if value is None or (isinstance(value, int | float) and math.isfinite(value)):
            return value
        raise ExpressionError(
            "it gives a value that a manifest cannot hold; wrap it in string(...)"
        )


def _text(value: str) -> str:
    if "\0" in value:
        raise ExpressionError("a value holds a zero byte, at which CEL would cut it short")
    return str(value)
