"""Immutable records. They are msgspec Structs, since most are made once for each resource.

One that is kept for each resource, and can be part of no cycle, has `gc=False`.
"""

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, ClassVar, dataclass_transform

from msgspec import Struct, field, structs

__all__ = ["PartlyCompared", "Value", "field", "replace"]

if TYPE_CHECKING:  # mypy checks the fields of this one only
    from dataclasses import replace
else:
    replace = structs.replace


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Value(Struct, frozen=True, omit_defaults=True):
    unshown: ClassVar[tuple[str, ...]] = ()
    """The fields that `repr` leaves out, since they are large or hold a secret."""

    def __repr__(self) -> str:
        names = (name for name in self.__struct_fields__ if name not in self.unshown)
        shown = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{type(self).__qualname__}({shown})"


class PartlyCompared(Value):
    """A value with fields that do not count towards its equality."""

    uncompared: ClassVar[tuple[str, ...]] = ()

    def __eq__(self, other: object) -> bool:
        compared = _compared(type(self))
        return type(other) is type(self) and compared(self) == compared(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(_compared(type(self))(self))


@cache
def _compared(kind: type[PartlyCompared]) -> Callable[[object], object]:
    return attrgetter(*(name for name in kind.__struct_fields__ if name not in kind.uncompared))
