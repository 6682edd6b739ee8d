"""The words in which results are reported."""

from enum import StrEnum


class Status(StrEnum):
    SYNCED = "Synced"
    PENDING = "Pending"
    DRIFTED = "Drifted"
    UNKNOWN = "Unknown"
    CONFLICT = "Conflict"
    FAILED = "Failed"
    HELD = "Held"
    DELETING = "Deleting"


class Action(StrEnum):
    NONE = "none"
    CREATE = "create"
    UPDATE = "update"
    REPLACE = "replace"
    DELETE = "delete"
    ADOPT = "adopt"
    RELEASE = "release"

    @property
    def past(self) -> str:
        return self.removesuffix("e") + "ed"
