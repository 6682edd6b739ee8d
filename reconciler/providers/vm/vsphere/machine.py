"""A VM as vSphere reports it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from pyVmomi import vim

from reconciler.providers import Difference, Key, Mark, Present
from reconciler.providers.vm.machine import Link, Machine, Power, differing, first_ipv4, fits
from reconciler.providers.vm.size import KIB, MIB
from reconciler.providers.vm.spec import VirtualMachine
from reconciler.providers.vm.vsphere import guestinfo
from reconciler.providers.vm.vsphere.collector import Record
from reconciler.providers.vm.vsphere.fields import VsphereVirtualMachine
from reconciler.providers.vm.vsphere.layout import Layout, names_pool

MARK = "reconciler.mark"
TEMPLATE = "reconciler.template"
CLOUD_INIT = "reconciler.cloudInit"
"""Holds `Machine.instance` and `Machine.given`, between spaces."""
NO_TEMPLATE = "/"  # vSphere drops a setting whose value is empty

# Read in every pass. It changes without a new `config.changeVersion`, or tells that there is one.
STATE = [
    "name",
    "parent",
    "resourcePool",
    "datastore",
    "runtime.connectionState",
    "runtime.powerState",
    "runtime.host",
    "runtime.question",
    "guest.net",
    "guest.guestKernelCrashed",
    "guestHeartbeatStatus",
    "config.instanceUuid",
    "config.template",
    "config.changeVersion",
    "config.modified",
    "config.hotPlugMemoryLimit",
    "config.hotPlugMemoryIncrementSize",
]
# Some twenty times the bytes, so read only when it has changed.
CONFIG = [
    "config.uuid",
    "config.guestId",
    "config.managedBy",
    "config.files.vmPathName",
    "config.hardware",
    "config.extraConfig",
    "config.cpuHotAddEnabled",
    "config.cpuHotRemoveEnabled",
    "config.memoryHotAddEnabled",
    "config.vAppConfig",
]

AUTOMATIC = "0"
"""The `topology` of a VM whose cores per socket vSphere chooses at each power-on."""

_POWER: Mapping[str, Power] = {"poweredOn": "running", "poweredOff": "stopped"}


@dataclass(frozen=True, kw_only=True)
class VsphereMachine(Machine):
    folder: str = ""
    pool: str = ""
    datastore: str = ""
    guest_id: str = ""
    hot_add_cpus: bool = False
    hot_remove_cpus: bool = False
    hot_add_memory: bool = False
    hot_memory_limit: int = 0
    """The most that it can have without a stop. 0 where vSphere does not say."""
    hot_memory_step: int = 0
    cores_per_socket: int = 1
    has_vapp: bool = False
    is_template: bool = False
    ref: Any = field(default=None, repr=False)
    change_version: str | None = field(default=None, repr=False)
    home: str = field(default="", repr=False)
    """Its directory, as `[datastore] name/`."""
    devices: tuple[Any, ...] = field(default=(), repr=False)

    def fingerprint_of(self, spec: VsphereVirtualMachine) -> str:
        settings = guestinfo.settings_for(self.instance or self.id, spec)
        return guestinfo.fingerprint_of(self.id, settings)

    def is_behind(self, spec: VirtualMachine) -> bool:
        return bool(self.has_vapp and spec.cloud_init) or super().is_behind(spec)

    def differences(self, spec: VsphereVirtualMachine) -> Iterator[Difference]:
        yield from super().differences(spec)
        if spec.folder and not fits(self.folder, spec.folder):
            yield Difference("folder", self.folder, spec.folder)
        if spec.resource_pool and not names_pool(self.pool, spec.resource_pool):
            yield Difference("resourcePool", self.pool, spec.resource_pool)
        yield from differing("datastore", self.datastore, spec.datastore)
        yield from differing("guestId", self.guest_id, spec.guest_id)

    def needs_stop(self, difference: Difference, spec: VsphereVirtualMachine) -> bool:
        if difference.path == "cpus" and spec.cpus:
            hot = self.hot_add_cpus if spec.cpus > self.cpus else self.hot_remove_cpus
            return not hot or spec.cpus % self.cores_per_socket != 0
        if difference.path == "memory" and spec.memory:
            return not self._can_hot_add(spec.memory)
        if difference.path == "cloudInit":
            return self.is_behind(spec)
        return difference.path == "guestId" or difference.path.endswith("/mac")

    def _can_hot_add(self, memory: int) -> bool:
        within = self.memory <= memory <= (self.hot_memory_limit or memory)
        in_steps = (memory - self.memory) % (self.hot_memory_step or 1) == 0
        return self.hot_add_memory and within and in_steps

    def address_source(self) -> str:
        return "vSphere learns it from VMware Tools in the guest"

    def boot_settings(self) -> Mapping[str, object]:
        return {**super().boot_settings(), "guest_id": self.guest_id}

    def placement(self) -> Mapping[str, str]:
        fields = {
            "folder": self.folder,
            "resourcePool": self.pool,
            "datastore": self.datastore,
            "guestId": self.guest_id,
        }
        return {name: value for name, value in fields.items() if value}


def disks_in(devices: tuple[Any, ...]) -> list[Any]:
    return _in_order(devices, vim.vm.device.VirtualDisk)


def cards_in(devices: tuple[Any, ...]) -> list[Any]:
    return _in_order(devices, vim.vm.device.VirtualEthernetCard)


def _in_order(devices: tuple[Any, ...], kind: Any) -> list[Any]:
    """By slot, as the guest finds them. Keys are the server's to choose, in any order."""
    chosen = (each for each in devices if isinstance(each, kind))
    return sorted(chosen, key=lambda each: (each.controllerKey or 0, each.unitNumber or 0))


def mark_text(mark: Mark, key: Key) -> str:
    """A clone made by hand inherits the setting, so it names the VM that it is meant for."""
    return f"{mark} {key}"


def marked_key(record: Record) -> Key:
    return _settings(record).get(MARK, "").rpartition(" ")[2]


def _settings(record: Record) -> dict[str, str]:
    return {option.key: str(option.value or "") for option in record["config.extraConfig"] or ()}


def observed(key: Key, record: Record, layout: Layout) -> Present[VsphereMachine]:
    settings = _settings(record)
    ours = marked_key(record) == key
    vm = _machine(key, record, layout, settings, settings.get(TEMPLATE) if ours else None)
    places = {"ref": record.ref, "folder": record["parent"], "host": record["runtime.host"]}
    refs = {name: str(ref._moId) if ref else "" for name, ref in places.items()}
    managed_by = record["config.managedBy"]
    return vm.present(
        mark=Mark.find(settings[MARK]) if ours else None,
        handle=record.id,
        memo={"site": layout.identity, "vmx": record["config.files.vmPathName"] or "", **refs},
        manager="vSphere, as a template"
        if vm.is_template
        else getattr(managed_by, "extensionKey", ""),
    )


def _machine(
    key: Key, record: Record, layout: Layout, settings: Mapping[str, str], template: str | None
) -> VsphereMachine:
    hardware = record["config.hardware"]
    devices = tuple(hardware.device)
    links = tuple(_link(card, layout) for card in cards_in(devices))
    power = _POWER.get(record["runtime.powerState"], "suspended")
    cores = hardware.numCoresPerSocket or 1
    vmx = record["config.files.vmPathName"] or ""
    noted = settings.get(CLOUD_INIT, "")
    # A clone inherits the setting.
    instance, *given = noted.split() if noted.startswith(key) else [""]
    return VsphereMachine(
        id=key,
        name=unquote(record["name"]),
        cpus=hardware.numCPU,
        memory=hardware.memoryMB * MIB,
        power=power,
        disks=tuple(disk.capacityInKB * KIB for disk in disks_in(devices)),
        links=links,
        ip=_address(record, links[0]) if links and power == "running" else None,
        template=template.removeprefix(NO_TEMPLATE) if template else None,
        cloud_init=guestinfo.fingerprint_of(key, settings),
        instance=instance,
        given=tuple(given),
        serial=str(record["config.uuid"]),
        topology=AUTOMATIC if hardware.autoCoresPerSocket else str(cores),
        fault=_fault(record, links) if power == "running" else "",
        folder=layout.path(record["parent"]),
        pool=layout.path(record["resourcePool"]),
        datastore=_home_datastore(
            vmx, [layout.name(ref._moId) for ref in record["datastore"] or ()]
        ),
        guest_id=record["config.guestId"] or "",
        hot_add_cpus=bool(record["config.cpuHotAddEnabled"]),
        hot_remove_cpus=bool(record["config.cpuHotRemoveEnabled"]),
        hot_add_memory=bool(record["config.memoryHotAddEnabled"]),
        hot_memory_limit=(record["config.hotPlugMemoryLimit"] or 0) * MIB,
        hot_memory_step=(record["config.hotPlugMemoryIncrementSize"] or 0) * MIB,
        cores_per_socket=cores,
        has_vapp=record["config.vAppConfig"] is not None,
        is_template=bool(record["config.template"]),
        ref=record.ref,
        change_version=record["config.changeVersion"] or None,
        home=vmx[: vmx.rfind("/") + 1],
        devices=devices,
    )


def _home_datastore(vmx: str, in_use: list[str]) -> str:
    return next(
        (name for name in in_use if vmx.startswith(f"[{name}]")), in_use[0] if in_use else ""
    )


def _link(card: Any, layout: Layout) -> Link:
    if port := getattr(card.backing, "port", None):
        network = layout.port_group_name(port.portgroupKey)
    else:
        network = unquote(getattr(card.backing, "deviceName", ""))
    return Link(network, (card.macAddress or "").lower())


def _address(record: Record, link: Link) -> str | None:
    return first_ipv4(address for card in _as_guest_has(record, link) for address in card.ipAddress)


def _fault(record: Record, links: tuple[Link, ...]) -> str:
    if record["guest.guestKernelCrashed"]:
        return "vSphere says that the guest's kernel has crashed"
    if question := record["runtime.question"]:
        return f"it is halted until a question is answered in vSphere: {question.text}"
    if record["guestHeartbeatStatus"] == "red":
        return "vSphere gets no heartbeat from the guest"
    cards = _as_guest_has(record, links[0]) if links else []
    if cards and not any(card.connected for card in cards):
        return "its first card is disconnected"
    return ""


def _as_guest_has(record: Record, link: Link) -> list[Any]:
    cards = record["guest.net"] or ()
    return [card for card in cards if (card.macAddress or "").lower() == link.mac]
