"""Runs a pydantic model over part of a document, and words what it finds."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from reconciler.manifests.envelope import ReferenceFields
from reconciler.providers.fields import Origin

Model = TypeVar("Model", bound=BaseModel)
FieldPath = tuple[str | int, ...]

_WORDING = {
    "missing": "is required",
    "tuple_type": "should be a list, such as [a, b]",
    "list_type": "should be a list, such as [a, b]",
    "int_parsing": "should be a whole number",
    "bool_parsing": "should be true or false",
    "dict_type": "should be a mapping",
    "model_type": "should be a mapping",
    "string_type": "should be text; put quotes around a value that holds ': ', {} or []",
}
_LENGTHS = {
    "too_long": "has more than the limit of {max_length} items",
    "too_short": "is empty",
    "string_too_short": "is empty",
    "string_too_long": "is longer than the limit of {max_length} characters",
}


class FieldErrors(Exception):
    def __init__(self, faults: Sequence[tuple[FieldPath, str]]) -> None:
        self.faults = faults
        super().__init__("; ".join(f"{dotted(path)}: {message}" for path, message in faults))


def dotted(path: FieldPath) -> str:
    parts = (f"[{part}]" if str(part).isdecimal() else f".{part}" for part in path)
    text = "".join(parts).removeprefix(".")
    return text if text.isprintable() else ascii(text)


def suggestion(word: str, known: Iterable[str]) -> str:
    spellings = {each.lower(): each for each in known}
    close = get_close_matches(word.lower(), spellings, n=1)
    if close:
        return f"; did you mean {spellings[close[0]]}?"
    return (
        f"; expected one of {', '.join(sorted(spellings.values()))}"
        if 0 < len(spellings) <= 15
        else ""
    )


def field_names(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def validate(
    model: type[Model],
    tree: Any,
    at: FieldPath,
    origin: Origin | None = None,
    also: Collection[str] = (),
) -> Model:
    """`also` names sibling fields that another model has taken, for suggestions."""
    try:
        return model.model_validate(tree, context=origin)
    except ValidationError as error:
        faults = [_word(model, details, at, also) for details in error.errors(include_url=False)]
    # A misspelt field is one mistake, and a list whose items are wrong is not also too short.
    meant = {(*path[:-1], message.rpartition("did you mean ")[2][:-1]) for path, message in faults}
    parents = {path[:-1] for path, _ in faults if path and isinstance(path[-1], int)}
    raise FieldErrors([fault for fault in faults if fault[0] not in meant | parents])


def _word(
    model: type[BaseModel], details: ErrorDetails, at: FieldPath, also: Collection[str]
) -> tuple[FieldPath, str]:
    location, kind = details["loc"], details["type"]
    if kind == "extra_forbidden":
        known = [*_fields_at(model, location[:-1]), *(also if len(location) == 1 else ())]
        message = "unknown field" + suggestion(str(location[-1]), known)
    elif details["input"] is None:
        message = "has no value"
    elif kind in _LENGTHS:
        message = _LENGTHS[kind].format_map(details["ctx"])
    elif kind.endswith("_type") and (key := _reference_meant(details["input"])):
        message = f"a reference is written {{{key}: ...}}, with no other key, and only in spec"
    else:
        plain = details["msg"].removeprefix("Value error, ").removeprefix("Input ")
        message = _WORDING.get(kind, plain)
    return (*at, *location), message


def _reference_meant(value: object) -> str | None:
    known = field_names(ReferenceFields)
    keys = map(str, value) if isinstance(value, dict) else ()
    return next((close for key in keys for close in get_close_matches(key, known, 1, 0.75)), None)


def _fields_at(model: type[BaseModel], location: FieldPath) -> list[str]:
    for part in location:
        for name, field in model.model_fields.items():
            if part == (field.alias or name):
                model = next(_models_in(field.annotation), model)
                break
    return field_names(model)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
