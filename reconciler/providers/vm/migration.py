"""Looks for a VM on the provider's other Backends before it is made or started here.

A VM that was migrated looks deleted or stopped where it was, and a second one would fight the
first for its address and, on shared storage, for its disks.
"""

from collections.abc import Mapping

from reconciler.providers import (
    Absent,
    BackendError,
    Key,
    Mark,
    Observation,
    Present,
    Probe,
    Unknown,
)
from reconciler.providers.support.failures import as_unknown
from reconciler.providers.vm.hypervisor import Hypervisor
from reconciler.providers.vm.machine import Machine, serial_in
from reconciler.providers.vm.spec import VirtualMachine


class Search:
    """Serves one pass, in which a Backend that does not answer is asked only once."""

    def __init__(self, peers: Mapping[str, Hypervisor]) -> None:
        self._peers = peers
        self._silent: dict[str, Unknown] = {}
        self._marks: dict[str, set[tuple[str, str]]] = {}

    async def vanished(self, key: Key, probe: Probe[VirtualMachine]) -> Absent | Unknown:
        """What became of a VM that was seen here, and is not here now."""
        answers = await self._ask(key)
        for name, there in answers.items():
            if isinstance(there, Present):
                if _is_the_same(there, probe):
                    message = f"it was migrated to the Backend {name}; {_follow_it(name)}"
                    return Unknown("Migrated", message)
                message = f"the Backend {name} has a VM with its id; if it is this one, "
                return Unknown("MaybeMigrated", message + _follow_it(name), seems_absent=True)
        for name, there in answers.items():
            if isinstance(there, Unknown):
                message = f"it is gone, and may be on the Backend {name}: {there.message}"
                return Unknown("MaybeMigrated", message, seems_absent=True)
        return Absent()

    async def finds(self, key: Key, probe: Probe[VirtualMachine]) -> bool:
        """Whether another Backend has the very VM that was seen here."""
        return any(_is_the_same(there, probe) for there in (await self._ask(key)).values())

    async def marked(self, mark: Mark) -> str:
        """Say where a VM that is about to be made may exist, if its row was lost."""
        for name, peer in self._peers.items():
            if name not in self._marks and name not in self._silent:
                try:
                    found = (await peer.inventory(())).values()
                except BackendError as error:
                    self._silent[name] = as_unknown(error)
                    continue
                marks = (each.mark for each in found if isinstance(each, Present))
                self._marks[name] = {(each.owner, each.tag) for each in marks if each}
            if (mark.owner, mark.tag) in self._marks.get(name, ()):
                return f"the VM with its mark on {name} may be this one; if so, {_follow_it(name)}"
        for name in self._silent:
            return f"it may be on {name}, which does not answer; if so, {_follow_it(name)}"
        return ""

    async def stopped(
        self, key: Key, live: Present[Machine], probe: Probe[VirtualMachine]
    ) -> Observation[Machine]:
        """A migration can leave the definition behind, which must not be started or deleted."""
        vm = live.body
        if probe.target and probe.target.body.power == "stopped" and not vm.migrated:
            return live
        for name, there in (await self._ask(key)).items():
            same = isinstance(there, Present) and there.body.serial == vm.serial
            if isinstance(there, Present) and same and there.body.power != "stopped":
                step = "remove its definition here, but not its disks"
                advice = f"{_follow_it(name)}, and {step}" if probe.target else step
                return Unknown("Migrated", f"it was migrated to the Backend {name}; {advice}")
        return _LEFT if vm.migrated else live

    async def _ask(self, key: Key) -> dict[str, Observation[Machine]]:
        answers: dict[str, Observation[Machine]] = {}
        for name, peer in self._peers.items():
            try:
                answers[name] = self._silent.get(name) or await peer.reread(key)
            except BackendError as error:
                answers[name] = self._silent[name] = as_unknown(error)
        return answers


_LEFT = Unknown(
    "Migrated",
    "the hypervisor says that it was migrated away; name its new host in `backend` and remove "
    "its definition here, or start it here by hand if it runs nowhere else",
)


def _is_the_same(there: Observation[Machine], probe: Probe[VirtualMachine]) -> bool:
    return isinstance(there, Present) and there.body.serial in map(serial_in, probe.ids)


def _follow_it(backend: str) -> str:
    return f"set `backend: {backend}` in its manifest"
