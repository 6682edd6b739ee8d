"""Which stored scope a Backend's place is, and whether it may be a different place by now."""

from collections.abc import Iterable
from dataclasses import replace

from reconciler.model.digest import digest
from reconciler.model.state import Scope


def same_place(stored: Iterable[Scope], seen: Scope) -> Scope | None:
    """An identity decides where both sides have one; otherwise the locator does."""

    def same(scope: Scope) -> bool:
        if (scope.provider, scope.name) != (seen.provider, seen.name):
            return False
        if scope.identity and seen.identity:
            return scope.identity == seen.identity
        return scope.locator == seen.locator

    return min(filter(same, stored), key=lambda scope: _rank(scope, seen), default=None)


def former_place(stored: Iterable[Scope], seen: Scope) -> Scope | None:
    """The place that this Backend, or this address, led to before."""

    def former(scope: Scope) -> bool:
        same_address = (scope.provider, scope.locator) == (seen.provider, seen.locator)
        related = same_address or scope.backend == seen.backend
        return related and scope.name == seen.name and not scope.abandoned

    return min(filter(former, stored), key=lambda scope: _rank(scope, seen), default=None)


def moved_to(scope: Scope, seen: Scope) -> Scope:
    identity = seen.identity or (scope.identity if scope.locator == seen.locator else None)
    return replace(seen, id=scope.id, identity=identity)


def signature(seen: Scope) -> str:
    return digest(seen.provider, seen.locator, seen.identity or "")


def describe_change(scope: Scope, seen: Scope) -> str:
    if scope.locator != seen.locator:
        return f"it was {scope.locator} and is now {seen.locator}"
    return f"the identity of {seen.locator} was {scope.identity} and is now {seen.identity}"


def _rank(scope: Scope, seen: Scope) -> tuple[bool, ...]:
    return (
        scope.abandoned,
        scope.identity != seen.identity,
        scope.locator != seen.locator,
        scope.backend != seen.backend,
    )
