"""What a backend says of one key. Only a complete, trusted answer is `Absent`."""

from collections.abc import Mapping
from typing import Any, Generic, TypeAlias

from typing_extensions import TypeVar

from reconciler.model.mark import Mark
from reconciler.model.value import Value, field

Live = TypeVar("Live", default=Any, covariant=True)


class Present(Value, Generic[Live]):
    body: Live
    """The provider's own view of the object. It stays in memory."""
    version: str
    """Differs whenever an assessment or the health could, also after a wipe and a refill."""
    mark: Mark | None = None
    ids: tuple[str, ...] = ()
    """Physical ids that a re-created object would not share. One match proves it is the same."""
    manager: str = ""
    """Another tool that claims the object. Such an object is never adopted."""
    terminating: str = ""
    """Why an object whose deletion was accepted is still there."""
    family: str = ""
    """As `Target.family`. Needed for generated ids only."""
    holds_data: bool = False
    """As `Target.holds_data`. It protects objects that are found by their mark alone."""
    needs: tuple[str, ...] = ()
    """As `Target.needs`. It orders the deletion of objects that are found by their mark alone."""
    memo: Mapping[str, str] = field(default_factory=dict)
    """Merged into the stored memo. Never a secret."""
    markable: bool = True
    """False where there is no room for a mark. The recorded ids are then the only proof."""
    created_by_us: bool = False
    """It has no mark, but is what the create in `Probe.in_doubt` made."""
    handover: str = ""
    """One shell command that makes `manager` let go of it."""
    placeholder: bool = False
    """It only stands in for the declared object, so it is overwritten although it differs."""


class Absent(Value):
    pass


class Unknown(Value):
    reason: str
    """One CamelCase word, such as `Unreachable` or `Forbidden`."""
    message: str
    """The cause, without the resource's name, so that equal causes fold into one line."""
    seems_absent: bool = False
    """It looks gone, without proof. It is Held, and `approve` lets it count as absent."""
    degraded: bool = False
    """The backend itself says that the object is broken or cut off. Its health is Degraded."""
    memo: Mapping[str, str] | None = None
    """As `Present.memo`, for what the backend will not say again."""


Observation: TypeAlias = Present[Live] | Absent | Unknown
