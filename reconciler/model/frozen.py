"""Frozen dataclasses for values that are made once or more per resource."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: Class) -> Class:
    """mypy refuses assignments. Checking at run time too makes each construction 4 times slower."""
    return dataclass(slots=True, unsafe_hash=True)(cls)  # type: ignore[return-value]
