"""A live VM in terms that every hypervisor shares, and how it differs from a spec."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from ipaddress import ip_address
from itertools import zip_longest
from typing import Any, Literal, Self

from reconciler.model.secrets import MASK
from reconciler.model.value import Value
from reconciler.providers import Difference, Key, Mark, Present
from reconciler.providers.vm.cloudinit import BLANK, fingerprints
from reconciler.providers.vm.size import MIB, format_size
from reconciler.providers.vm.spec import Nic, VirtualMachine

DEFAULT_CPUS = 1
DEFAULT_MEMORY = 512 * MIB

# In a memo, before each name that the VM was ever asked to have.
ONCE_NAMED = "name:"

Power = Literal["running", "stopped", "suspended"]


class Link(Value):
    network: str
    mac: str


@dataclass(frozen=True, kw_only=True)
class Machine(ABC):
    """Its `repr` is its version, so a subclass keeps anything unstable out of that."""

    id: Key
    name: str
    cpus: int
    memory: int
    power: Power
    disks: tuple[int | None, ...] = ()
    """None where the size cannot be read."""
    fixed_disks: tuple[int, ...] = ()
    """The positions of the disks that can grow only while the VM runs."""
    links: tuple[Link, ...] = ()
    ip: str | None = None
    template: str | None = None
    """The path of what we made it from: empty for nothing, None if we did not make it."""
    cloud_init: str = ""
    """The `fingerprint` of what the guest is given."""
    renews_network: bool = False
    """Its cloud-init was told to apply the network settings at every boot."""
    instance: str = ""
    """cloud-init's `instance-id`, once that is no longer the VM's id."""
    given: tuple[str, ...] = ()
    """The `fingerprints` of the `cloudInit` that we last wrote, if they were noted."""
    serial: str = ""
    """It survives a migration, but a VM that is made again has another."""
    topology: str = ""
    """How its CPUs are arranged, in the provider's own notation."""
    fault: str = ""
    """What the hypervisor says is wrong with it."""
    migrated: bool = False
    """It is off here because it moved to another host."""

    @abstractmethod
    def fingerprint_of(self, spec: Any) -> str:
        """What `cloud_init` is once the spec's is in place."""

    @abstractmethod
    def needs_stop(self, difference: Difference, spec: Any) -> bool:
        """Whether this can only be put right while the VM is off."""

    @abstractmethod
    def address_source(self) -> str:
        """Where `ip` comes from, for someone who waits for it."""

    def boot_settings(self) -> Mapping[str, object]:
        """The plain fields of a spec that a power cycle may be for, by attribute name."""
        return {"cpus": self.cpus, "memory": self.memory}

    def is_behind(self, spec: VirtualMachine) -> bool:
        """Whether cloud-init has to read the spec's data, which it does only when it boots."""
        if not spec.cloud_init:
            return False
        if self.cloud_init in ("", BLANK) and not self.given:
            return True
        return self._loses_its_mac(spec) or not self._was_given(spec)

    def runs_again(self, spec: VirtualMachine) -> bool:
        """Whether that takes a second "first boot" of a guest that has been set up."""
        if not (spec.cloud_init and self.is_behind(spec)):
            return False
        if not self.given:
            return self.cloud_init not in ("", BLANK)
        user_data, _ = fingerprints(self.id, spec.cloud_init)
        return not self.renews_network or self.given[0] != user_data

    def _was_given(self, spec: VirtualMachine) -> bool:
        if self.given and spec.cloud_init:
            return self.given == fingerprints(self.id, spec.cloud_init)
        # The name is part of the data, but the guest takes a new one without running again.
        unrenamed = spec.model_copy(update={"name": self.name})
        return self.cloud_init in (self.fingerprint_of(spec), self.fingerprint_of(unrenamed))

    def _loses_its_mac(self, spec: VirtualMachine) -> bool:
        """cloud-init ties the network settings to the MACs of the boot that wrote them."""
        cards = zip(self.links, spec.networks or (), strict=False)
        return not self.renews_network and any(nic.mac not in (None, at.mac) for at, nic in cards)

    def repairs(self) -> tuple[Difference, ...]:
        """What is wrong with it whatever the spec says."""
        return ()

    def placement(self) -> Mapping[str, str]:
        """The provider's own fields of a spec that describes it."""
        return {}

    def differences(self, spec: Any) -> Iterator[Difference]:
        yield from differing("name", self.name, spec.name)
        yield from differing("cpus", self.cpus, spec.cpus)
        if spec.memory:
            yield from differing("memory", format_size(self.memory), format_size(spec.memory))
        if spec.template and self.template is not None and not fits(self.template, spec.template):
            yield Difference("template", self.template or None, spec.template)
        yield from self._disk_differences(spec)
        if spec.networks is not None:
            for index, (link, nic) in enumerate(zip_longest(self.links, spec.networks)):
                yield from _link_differences(f"networks/{index}", link, nic)
        if spec.cloud_init and (
            self.cloud_init != self.fingerprint_of(spec) or self.is_behind(spec)
        ):
            yield Difference("cloudInit", None if self.cloud_init in ("", BLANK) else MASK, MASK)
        yield from differing("power", self.power, spec.power)

    def _disk_differences(self, spec: VirtualMachine) -> Iterator[Difference]:
        """Disks beyond those listed are left alone: taking one away would lose data."""
        for index, disk in enumerate(spec.disks):
            path, wanted = f"disks/{index}/size", format_size(disk.size)
            if index >= len(self.disks):
                yield Difference(path, None, wanted)
            elif index in self.fixed_disks and spec.power == "running":
                continue  # It is compared once the VM has been started.
            else:
                size = self.disks[index]
                yield from differing(path, format_size(size) if size else "unknown", wanted)

    def present(
        self, mark: Mark | None, handle: str, memo: Mapping[str, str], manager: str = ""
    ) -> Present[Self]:
        """`handle` is what the hypervisor knows it by."""
        ids = (f"{handle}/{self.serial}",)
        version = sha256(repr((self, mark, ids, memo, manager)).encode()).hexdigest()[:32]
        return Present(
            self, version, mark, ids, manager, family=self.name, holds_data=True, memo=memo
        )


def serial_in(physical_id: str) -> str:
    return physical_id.partition("/")[2]


def differing(path: str, live: object, desired: object) -> Iterator[Difference]:
    if desired is not None and live != desired:
        yield Difference(path, live, desired)


def _link_differences(path: str, link: Link | None, nic: Nic | None) -> Iterator[Difference]:
    if link and nic:
        yield from differing(f"{path}/name", link.network, nic.name)
        yield from differing(f"{path}/mac", link.mac, nic.mac)
    else:
        yield Difference(path, link and link.network, nic and nic.name)


def fits(path: str, written: str) -> bool:
    """Whether `written` is the path, or its last steps."""
    return f"/{path}".endswith("/" + written.strip("/"))


def first_ipv4(addresses: Iterable[str]) -> str | None:
    """A guest gives itself a link-local address while it waits for a real one."""
    for text in addresses:
        try:
            address = ip_address(text)
        except ValueError:
            continue
        if address.version == 4 and not (address.is_link_local or address.is_loopback):
            return text
    return None
