"""Errors that are told to the user in a line, never as a traceback."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from reconciler.model.item import Item
from reconciler.model.plain import whole_characters


class ReconcilerError(Exception):
    exit_code = 1


class UsageError(ReconcilerError):
    exit_code = 2


@dataclass(frozen=True, slots=True, order=True)
class Problem:
    file: str
    line: int
    message: str
    label: str = field(default="", compare=False)
    """The set and the item that the message names, for a generated document."""
    item: Item | None = field(default=None, compare=False)
    """The item that fails by it, while the other manifests stay valid."""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return whole_characters(f"{place}: {self.message}")


class ManifestError(UsageError):
    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = sorted(set(problems))
        super().__init__("\n".join(map(str, self.problems)))


class SpecError(ReconcilerError):
    """A spec that a provider cannot serve. `pointer` is rooted at `spec` and gives the line."""

    def __init__(self, pointer: str, message: str) -> None:
        super().__init__(message)
        self.pointer = pointer


class BackendError(ReconcilerError):
    """A backend gave no trusted answer. Whatever was asked about is Unknown."""

    exit_code = 4

    def __init__(self, reason: str, message: str, *, sent: bool = True) -> None:
        super().__init__(message)
        self.reason = reason
        # False only when it is certain that the request changed nothing.
        self.sent = sent


class StoreError(ReconcilerError):
    """The database cannot be used for now."""


class StoreVersionError(StoreError):
    """The database was written by a newer release. Waiting does not help."""


class OutdatedStateError(Exception):
    """Someone else changed the state after it was read."""


class LeaseLostError(BackendError):
    """Another process may be writing for this owner by now."""

    exit_code = 1

    def __init__(self) -> None:
        super().__init__("LeaseLost", "this process no longer holds the owner's lease", sent=False)
