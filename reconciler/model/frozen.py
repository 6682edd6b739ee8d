"""Frozen dataclasses that are cheap to define and to build, as most are made for each resource."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

__all__ = ["frozen", "replace"]

Class = TypeVar("Class", bound=type)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: Class) -> Class:
    """mypy refuses assignments. Checking at run time too makes each construction 4 times slower."""
    # Lacking one, `dataclass` works out a signature, which is a third of its time.
    cls.__doc__ = cls.__doc__ or cls.__name__
    return dataclass(slots=True, unsafe_hash=True)(cls)  # type: ignore[return-value]


@cache
def _layout(cls: type) -> tuple[Callable[[object], tuple[Any, ...]], dict[str, int]]:
    names = [each.name for each in fields(cls)]
    return attrgetter(*names, "__class__"), {name: at for at, name in enumerate(names)}


if TYPE_CHECKING:  # mypy checks the fields of this one only
    from dataclasses import replace
else:

    def replace(value: Any, /, **changes: Any) -> Any:
        """As that of `dataclasses`, in a quarter of the time."""
        read, places = _layout(type(value))
        *values, cls = read(value)
        for name, new in changes.items():
            values[places[name]] = new
        return cls(*values)
