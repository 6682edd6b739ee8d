"""Where a generated resource comes from, and how its set stands."""

from collections.abc import Mapping, Sequence

from reconciler.model.address import Address
from reconciler.model.lifecycle import Lifecycle
from reconciler.model.target import Unplaced
from reconciler.model.value import Value, field


class Item(Value):
    """A set, and the element of its input that a resource was made for. Rows store it."""

    set: Address
    name: str = ""
    """Only for a file or a live item, each of which can fail by itself."""
    query: str = ""
    """For a live item, a digest of what was asked for."""


def named_item(items: Sequence[Item]) -> Item | None:
    """Return the outermost of nested items that fails by itself, and takes the others along."""
    return next((each for each in items if each.name), None)


def is_live(items: Sequence[Item]) -> bool:
    return any(each.query for each in items) if items else False


def sets_of(items: Sequence[Item]) -> tuple[Address, ...]:
    return tuple([each.set for each in items]) if items else ()


class SetState(Value):
    """What is known of a set's input."""

    unknown: Unplaced | None = None
    """Why it cannot be read now. None of its members is then deleted."""
    unread: bool = False
    """It has not been read at all, so anything may have moved into it."""
    failed: Mapping[str, Unplaced] = field(default_factory=dict)
    """The items whose members are not known."""
    empty: bool = False
    """It is known to have no members."""
    query: str = ""
    names: frozenset[str] = frozenset()
    """Of a live input's items."""
    notes: tuple[str, ...] = ()
    lifecycle: Lifecycle = field(default_factory=Lifecycle)
    """The set's own, without that of any Backend."""

    def trouble(self, item: Item) -> Unplaced | None:
        """Return why a member that the item once had may still be wanted."""
        return self.failed.get(item.name) or self.unknown

    def has_lost(self, item: Item) -> bool:
        """Whether the item has left a live input, by no edit of the manifests."""
        return bool(item.query) and item.query == self.query and item.name not in self.names
