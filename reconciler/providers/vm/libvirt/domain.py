"""A VM as libvirt reports it. These functions block."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import libvirt

from reconciler.providers import Difference, Present
from reconciler.providers.vm.libvirt.addresses import Addresses, has_channel
from reconciler.providers.vm.libvirt.connection import unless
from reconciler.providers.vm.libvirt.fields import LibvirtVirtualMachine
from reconciler.providers.vm.libvirt.notes import Notes, is_own_volume
from reconciler.providers.vm.libvirt.seed import seed_fingerprint
from reconciler.providers.vm.machine import Link, Machine, Power, differing
from reconciler.providers.vm.size import KIB

BRIDGE = "bridge:"
X86 = ("x86_64", "i686")

MAC = "mac:"
"""In a memo, before a card's position."""
MIGRATED = "migrated"
"""In a memo, once libvirt has announced that the domain left for another host."""

_POWER: Mapping[int, Power] = {
    libvirt.VIR_DOMAIN_SHUTOFF: "stopped",
    libvirt.VIR_DOMAIN_PAUSED: "suspended",
    libvirt.VIR_DOMAIN_PMSUSPENDED: "suspended",
    libvirt.VIR_DOMAIN_CRASHED: "suspended",
}
_CRASHED = "libvirt says that it has crashed"
# By state and reason.
_FAULTS = {
    (libvirt.VIR_DOMAIN_CRASHED, libvirt.VIR_DOMAIN_CRASHED_UNKNOWN): _CRASHED,
    (libvirt.VIR_DOMAIN_CRASHED, libvirt.VIR_DOMAIN_CRASHED_PANICKED): _CRASHED,
    (libvirt.VIR_DOMAIN_SHUTOFF, libvirt.VIR_DOMAIN_SHUTOFF_CRASHED): _CRASHED,
    (libvirt.VIR_DOMAIN_PAUSED, libvirt.VIR_DOMAIN_PAUSED_CRASHED): _CRASHED,
    # As after an internal error of KVM, from which it cannot be resumed.
    (libvirt.VIR_DOMAIN_PAUSED, libvirt.VIR_DOMAIN_PAUSED_UNKNOWN): (
        "its emulator has halted it; the domain's log on the host may say why. "
        "If it cannot be resumed, `virsh destroy` has it booted again"
    ),
    (libvirt.VIR_DOMAIN_PAUSED, libvirt.VIR_DOMAIN_PAUSED_WATCHDOG): "its watchdog has fired",
    (libvirt.VIR_DOMAIN_PAUSED, libvirt.VIR_DOMAIN_PAUSED_IOERROR): (
        "it was paused for an I/O error; its storage may be full or cut off"
    ),
}
_MIGRATED = (libvirt.VIR_DOMAIN_SHUTOFF, libvirt.VIR_DOMAIN_SHUTOFF_MIGRATED)


@dataclass(frozen=True, kw_only=True)
class Domain(Machine):
    """A running domain has two configurations. This is the one in force."""

    notes: Notes
    persistent: bool
    pool: str = ""
    """Where the first disk that we made lies."""
    paths: tuple[str, ...] = ()
    seed: str = ""
    lost: tuple[str, ...] = ()
    """Volumes of ours that are gone. Not while it runs, since it still has them open."""
    has_channel: bool = False
    """For the guest agent."""
    lacks_panic_device: bool = False
    next_boot: "Domain | None" = None
    xml: str = field(repr=False)
    """The configuration that it boots with next."""

    def fingerprint_of(self, spec: LibvirtVirtualMachine) -> str:
        return seed_fingerprint(self.id, spec.name, spec.cloud_init) if spec.cloud_init else ""

    def address_source(self) -> str:
        source = "without a lease from libvirt, it takes qemu-guest-agent in the guest"
        return source if self.has_channel else f"{source}, and a channel that this domain lacks"

    def repairs(self) -> tuple[Difference, ...]:
        if not self.persistent:
            return (Difference("persistent", False, True),)
        missing = [volume.path for volume in self.notes.pending] or list(self.lost)
        return (Difference("volumes", None, missing),) if missing else ()

    def differences(self, spec: LibvirtVirtualMachine) -> Iterator[Difference]:
        coming = self.next_boot.differences(spec) if self.next_boot else ()
        found = {each.path: each for each in (*coming, *super().differences(spec))}
        # A volume that is lost is made again at the size that the spec gives.
        remade = {f"disks/{n}/size" for n, path in enumerate(self.paths) if path in self.lost}
        yield from (each for path, each in found.items() if path not in remade)
        if self.pool:
            yield from differing("pool", self.pool, spec.pool)
        # Only in what we made, and only for the next boot: it is not worth a stop.
        if self.template is not None and not self.next_boot:
            yield from differing("agentChannel", self.has_channel, True)
            yield from differing("panicDevice", not self.lacks_panic_device, True)

    def needs_stop(self, difference: Difference, spec: LibvirtVirtualMachine) -> bool:
        if difference not in Machine.differences(self, spec):
            return False
        if difference.path.startswith("disks/"):
            return difference.live is None
        if difference.path == "cloudInit":
            return not self.seed or self.is_behind(spec)
        return difference.path != "power"


def disks_in(domain: Element) -> list[Element]:
    return [
        disk
        for disk in domain.iterfind("devices/disk[@device='disk']")
        if disk.find("readonly") is None
    ]


def source_of(connection: Any, disk: Element) -> str:
    source = disk.find("source")
    if source is None:
        return ""
    if name := source.get("volume"):
        with suppress(libvirt.libvirtError):
            pool = connection.storagePoolLookupByName(source.get("pool"))
            return str(pool.storageVolLookupByName(name).path())
    return source.get("file") or source.get("dev") or ""


def target_of(disk: Element) -> str:
    return next((target.get("dev", "") for target in disk.iterfind("target")), "")


def volume_at(connection: Any, path: str) -> Any:
    return unless(libvirt.VIR_ERR_NO_STORAGE_VOL, connection.storageVolLookupByPath, path)


def read_domain(
    connection: Any, handle: Any, state: tuple[int, int], addresses: Addresses, measure: bool
) -> Present[Domain]:
    """`state` is libvirt's, with its reason. `measure` asks for the disks that no pool knows."""
    power = _POWER.get(state[0], "running")
    persistent = power == "stopped" or bool(handle.isPersistent())
    # Without SECURE, the console's password would be lost when this is defined again.
    xml = handle.XMLDesc(
        libvirt.VIR_DOMAIN_XML_SECURE | (libvirt.VIR_DOMAIN_XML_INACTIVE if persistent else 0)
    )
    saved = fromstring(xml)
    notes = Notes.of(saved)
    vm = Domain(
        id=handle.UUIDString(),
        name=handle.name(),
        cpus=0,
        memory=0,
        power=power,
        template=notes.template,
        cloud_init=notes.cloud_init,
        renews_network=notes.renews_network,
        instance=notes.instance,
        given=notes.given,
        serial=saved.findtext("sysinfo/system/entry[@name='serial']", ""),
        fault=_FAULTS.get(state, ""),
        migrated=state == _MIGRATED,
        notes=notes,
        persistent=persistent,
        xml=xml,
    )
    measured = handle if measure else None
    vm = _with_hardware(connection, vm, saved, measured)
    if power != "stopped":
        running = fromstring(handle.XMLDesc(0))
        now = _with_hardware(connection, vm, running, measured)
        unplugged = running.find("devices/interface[1]/link[@state='down']") is not None
        vm = replace(
            now,
            next_boot=None if now == vm else vm,
            ip=addresses.of(connection, handle, running),
            fault=vm.fault or ("the link of its first card is down" if unplugged else ""),
        )
    own = [path for path in (*vm.paths, vm.seed) if is_own_volume(vm.id, path)]
    if power == "stopped" and not notes.pending:
        vm = replace(vm, lost=tuple(path for path in own if _capacity(connection, path) is None))
    memo = {f"volume:{path.rpartition('/')[2]}": path for path in own}
    memo |= {f"{MAC}{index}": link.mac for index, link in enumerate(vm.links)}
    return vm.present(notes.mark, vm.id, memo | notes.memo() | {MIGRATED: ""})


def _with_hardware(connection: Any, vm: Domain, domain: Element, measured: Any) -> Domain:
    disks = disks_in(domain)
    paths = tuple(source_of(connection, disk) for disk in disks)
    known = {path: size for path, size in zip(vm.paths, vm.disks, strict=True) if path}
    planned = {volume.path: volume.size for volume in vm.notes.pending}
    sizes = [known.get(path) or _capacity(connection, path) or planned.get(path) for path in paths]
    unpooled = [n for n, size in enumerate(sizes) if not (size or is_own_volume(vm.id, paths[n]))]
    for index, disk in enumerate(disks):
        if measured and not sizes[index]:
            sizes[index] = _measure(connection, measured, paths[index] or target_of(disk))
    own = next((path for path in paths if is_own_volume(vm.id, path)), "")
    files = (source.get("file", "") for source in domain.iterfind("devices/disk/source"))
    cpus, topology = domain.find("vcpu"), domain.find("cpu/topology")
    return replace(
        vm,
        cpus=1 if cpus is None else int(cpus.get("current") or cpus.text or 1),
        topology="" if topology is None else json.dumps(topology.attrib),
        memory=int(domain.findtext("memory", "0")) * KIB,
        disks=tuple(sizes),
        fixed_disks=tuple(unpooled) if vm.power == "stopped" else (),
        paths=paths,
        pool=vm.pool or _pool_of(connection, own),
        seed=next(
            (path for path in files if path.endswith(".iso") and is_own_volume(vm.id, path)), ""
        ),
        has_channel=has_channel(domain),
        lacks_panic_device=domain.find("devices/panic") is None
        and any(each.get("arch") in X86 for each in domain.iterfind("os/type")),
        links=tuple(map(_link, domain.iterfind("devices/interface"))),
    )


def _capacity(connection: Any, path: str) -> int | None:
    volume = path and volume_at(connection, path)
    info = volume and unless(libvirt.VIR_ERR_NO_STORAGE_VOL, volume.info)
    return info[1] if info else None


def _measure(connection: Any, handle: Any, disk: str) -> int | None:
    """Return the size as the domain has it. libvirt has many errors for one that it cannot open."""
    try:
        return int(handle.blockInfo(disk)[0])
    except libvirt.libvirtError:
        if not connection.isAlive():
            raise
    return None


def _pool_of(connection: Any, path: str) -> str:
    volume = path and volume_at(connection, path)
    return volume.storagePoolLookupByVolume().name() if volume else ""


def _link(interface: Element) -> Link:
    source, mac = (
        next((each.attrib for each in interface.iterfind(tag)), {}) for tag in ("source", "mac")
    )
    bridge = BRIDGE + source["bridge"] if "bridge" in source else ""
    return Link(source.get("network", bridge), mac.get("address", ""))
