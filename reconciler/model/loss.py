"""What a write would destroy. Providers say it, and the planner alone decides on it."""

from enum import StrEnum

from reconciler.model.address import Key
from reconciler.model.value import Value

MASS_COUNT = 10
MASS_SHARE = 0.3


class Content(StrEnum):
    """What goes with an object that the manifests could not bring back."""

    NONE = "none"
    """It is known to be stateless."""
    UNKNOWN = "unknown"
    """It may be deleted, but not replaced unasked, since a replace looks like a mere edit."""
    DATA = "data"
    """It waits for `approve`, unless `lifecycle.protect` is false."""


class Loss(Value):
    """One object that a write deletes."""

    id: Key
    content: Content = Content.UNKNOWN
    hazard: str = ""
    """Why it waits for `approve`, protected or not. It must change only when the facts do."""
    remade: bool = False
    """The same write makes it again, as with a hook. It does not count towards a mass delete."""
    follows: bool = False
    """It goes because its owner or its container does, and the two count as one."""
    asks: tuple[str, str] | None = None
    """The reason and the message, if a daemon holds it. `apply` asks for any delete."""

    @property
    def holds_data(self) -> bool:
        return self.content is Content.DATA


def is_mass(lost: int, size: int) -> bool:
    return lost > MASS_COUNT and lost > MASS_SHARE * size
