"""What a hypervisor must be able to do. `VmProvider` decides which of it to do, and when."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from reconciler.providers import (
    Delete,
    Difference,
    Key,
    Mark,
    Observation,
    Outcome,
    Present,
    Probe,
    Put,
    Unknown,
)
from reconciler.providers.vm.size import format_size

Found = TypeVar("Found")


class Rejected(Exception):
    """It is certain that this cannot be done as things stand, and that it changed nothing."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def the_one(kind: str, written: str, matches: Mapping[str, Found], where: str) -> Found:
    """The single match, by path, of a name in a manifest."""
    if len(matches) == 1:
        return next(iter(matches.values()))
    reason = kind.title().replace(" ", "")
    if not matches:
        raise Rejected(f"{reason}NotFound", f"there is no {kind} {written!r} {where}")
    choices = ", ".join(sorted(matches))
    raise Rejected(f"{reason}Ambiguous", f"the {kind} {written!r} could be any of {choices}")


def own_template(written: str) -> Rejected:
    message = f"the template {written!r} would be deleted with the VM that it replaces; copy it"
    return Rejected("OwnTemplate", message)


def check_growth(sizes: Sequence[int | None], index: int, wanted: int) -> None:
    if index < len(sizes) and (size := sizes[index]) and size > wanted:
        raise Rejected(
            "DiskShrink",
            f"disks/{index}/size is {format_size(wanted)}, but the disk has {format_size(size)} "
            "and disks never shrink; raise the size",
        )


class Hypervisor(Protocol):
    """Specs and machines are the provider's own subclasses. Any write may raise `Rejected`."""

    async def identify(self) -> str | None: ...

    async def observe(
        self, probes: Mapping[Key, Probe], *, whole: bool
    ) -> Mapping[Key, Observation]: ...

    async def inventory(self, names: Collection[str]) -> Mapping[Key, Observation]:
        """With `names`, it may leave out VMs that have neither such a name nor a mark."""

    async def reread(self, key: Key) -> Observation:
        """One VM that was just seen or made. The answer is no proof of absence."""

    async def traces(self, key: Key, probe: Probe) -> Unknown | None:
        """For a VM that was here and is not, return what says that it was not simply deleted."""

    def begin_batch(self) -> None:
        """Forget what was looked up by name."""

    async def check_create(self, put: Put) -> None:
        """Raise `Rejected` if `create` would."""

    async def check_update(self, spec: Any, vm: Any, changes: Sequence[Difference]) -> None:
        """Raise `Rejected` if `reconfigure` would."""

    async def create(self, put: Put) -> Outcome:
        """Make it under its key and with its mark. The other stages do what this leaves."""

    async def set_mark(self, vm: Any, mark: Mark | None) -> Outcome: ...

    async def reconfigure(self, spec: Any, vm: Any, changes: Sequence[Difference]) -> Outcome:
        """Put right at least one of the changes. None is of power."""

    async def start(self, vm: Any) -> Outcome: ...

    async def ask_to_stop(self, vm: Any) -> bool:
        """Ask the guest to shut down. False if there is no guest to wait for."""

    async def power_off(self, vm: Any) -> Outcome: ...

    async def own_disks(self, live: Present) -> Collection[str]:
        """Return the paths of the disks that `delete` would destroy with the VM."""

    async def delete(self, step: Delete) -> Outcome: ...

    async def follow(self, key: Key, handle: str) -> Outcome: ...

    async def watch(self, wake: Callable[[Collection[Key] | None], None]) -> None: ...

    async def aclose(self) -> None: ...
