"""How a live object compares with its target. Ownership marks are no part of the comparison."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from reconciler.model.observation import Unknown


@dataclass(frozen=True, slots=True)
class Difference:
    path: str
    """A JSON Pointer into `Target.fields`, without the leading slash."""
    live: Any
    desired: Any


@dataclass(frozen=True, slots=True)
class Equal:
    pass


@dataclass(frozen=True, slots=True)
class Update:
    """One write makes it equal. Also the answer for a valid object that does not exist yet."""

    diff: tuple[Difference, ...] = ()
    disruption: str = ""
    """What the write interrupts, such as `needs a power cycle`. `protect` holds such a write."""


@dataclass(frozen=True, slots=True)
class Replace:
    """It cannot be changed in place, and its replacement is known to be valid."""

    diff: tuple[Difference, ...]
    cause: str


@dataclass(frozen=True, slots=True)
class Invalid:
    reason: str
    message: str


Assessment: TypeAlias = Equal | Update | Replace | Invalid | Unknown
