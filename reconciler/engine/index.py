"""A many-valued index that stays small when nearly every key has one value."""

from collections.abc import Hashable
from typing import Generic, TypeVar

Label = TypeVar("Label", bound=Hashable)
Value = TypeVar("Value")


class Index(Generic[Label, Value]):
    def __init__(self) -> None:
        self._values: dict[Label, tuple[Value, ...]] = {}

    def __getitem__(self, label: Label) -> tuple[Value, ...]:
        return self._values.get(label, ())

    def add(self, label: Label, value: Value) -> None:
        self._values[label] = (*self._values.get(label, ()), value)

    def remove(self, label: Label, value: Value) -> None:
        if rest := tuple(each for each in self._values.pop(label, ()) if each != value):
            self._values[label] = rest
