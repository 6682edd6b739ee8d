"""Differences, as the ConfigSpec that removes them. A clone is a difference from its template."""

from collections.abc import Mapping, Sequence
from copy import copy
from itertools import count
from typing import Any

from pyVmomi import vim

from reconciler.providers import Difference
from reconciler.providers.vm.cloudinit import fingerprints, new_instance
from reconciler.providers.vm.hypervisor import Rejected, check_growth
from reconciler.providers.vm.size import KIB, MIB
from reconciler.providers.vm.spec import Nic
from reconciler.providers.vm.vsphere import guestinfo
from reconciler.providers.vm.vsphere.fields import VsphereVirtualMachine
from reconciler.providers.vm.vsphere.machine import (
    AUTOMATIC,
    CLOUD_INIT,
    VsphereMachine,
    cards_in,
    disks_in,
)

_Device = vim.vm.device
_CARD_UNITS = range(7, 17)
_DISK_UNITS = {
    _Device.VirtualSCSIController: [unit for unit in range(16) if unit != 7],  # 7 is its own
    _Device.VirtualSATAController: list(range(30)),
    _Device.VirtualNVMEController: list(range(15)),
}


def options(settings: Mapping[str, str]) -> list[Any]:
    return [vim.option.OptionValue(key=key, value=value) for key, value in settings.items()]


def config_spec(
    spec: VsphereVirtualMachine,
    vm: VsphereMachine,
    changes: Sequence[Difference],
    backings: Mapping[str, Any],
) -> Any:
    """`backings` holds what connects a card to each network that the changes name."""
    config = vim.vm.ConfigSpec()
    devices = _DeviceChanges(vm, backings)
    for change in changes:
        match change.path.split("/"):
            case ["name"]:
                config.name = spec.name
            case ["cpus"]:
                config.numCPUs = change.desired
                config.numCoresPerSocket = _cores_per_socket(vm, change.desired)
            case ["topology"]:
                config.numCoresPerSocket = int(change.desired)
            case ["memory"] if spec.memory:
                config.memoryMB = spec.memory // MIB
            case ["guestId"]:
                config.guestId = spec.guest_id
            case ["cloudInit"] if spec.cloud_init:
                instance = new_instance(vm.id) if vm.runs_again(spec) else vm.instance or vm.id
                noted = " ".join((instance, *fingerprints(vm.id, spec.cloud_init)))
                settings = guestinfo.settings_for(instance, spec)
                config.extraConfig = options({**settings, CLOUD_INIT: noted})
            case ["disks", index, _]:
                devices.size_disk(int(index), spec.disks[int(index)].size)
            case ["networks", index, field]:
                devices.edit_card(int(index), field, change.desired)
            case ["networks", index] if change.desired is None:
                devices.remove_card(int(index))
            case ["networks", index] if spec.networks:
                devices.add_card(spec.networks[int(index)])
    config.deviceChange = devices.specs
    return config


def _cores_per_socket(vm: VsphereMachine, cpus: int) -> int | None:
    """None leaves it as it is. Any number would turn the automatic topology off."""
    if vm.topology == AUTOMATIC or cpus % vm.cores_per_socket == 0:
        return None
    sockets = max(1, vm.cpus // vm.cores_per_socket)
    return cpus // sockets if cpus % sockets == 0 else 1


def without_macs(devices: tuple[Any, ...]) -> tuple[Any, ...]:
    """A card that is edited in a clone would otherwise ask for its template's address."""
    copies = tuple(map(copy, devices))
    for card in cards_in(copies):
        card.addressType, card.macAddress = "generated", None
    return copies


def detach_foreign_disks(vm: VsphereMachine) -> list[Any]:
    """Destroying a VM deletes every disk that is attached to it, whoever's it is."""
    return [
        _Device.VirtualDeviceSpec(operation="remove", device=disk) for disk in foreign_disks(vm)
    ]


def foreign_disks(vm: VsphereMachine) -> list[Any]:
    return [
        disk
        for disk in disks_in(vm.devices)
        if not (vm.home and getattr(disk.backing, "fileName", "").startswith(vm.home))
    ]


class _DeviceChanges:
    def __init__(self, vm: VsphereMachine, backings: Mapping[str, Any]) -> None:
        self._vm = vm
        self._backings = backings
        self._devices = list(vm.devices)
        self._edited: dict[int, Any] = {}
        self._new_keys = count(-100)
        self.specs: list[Any] = []

    def size_disk(self, index: int, size: int) -> None:
        check_growth(self._vm.disks, index, size)
        if index < len(self._vm.disks):
            disk = self._edit(disks_in(self._vm.devices)[index])
        else:
            controller, unit = self._free_slot()
            backing = _Device.VirtualDisk.FlatVer2BackingInfo(
                fileName="", diskMode="persistent", thinProvisioned=True
            )
            disk = _Device.VirtualDisk(controllerKey=controller, unitNumber=unit, backing=backing)
            self._add(disk, fileOperation="create")
        disk.capacityInKB, disk.capacityInBytes = size // KIB, size

    def add_card(self, nic: Nic) -> None:
        card = _Device.VirtualVmxnet3(
            backing=self._backings[nic.name],
            addressType="manual" if nic.mac else "generated",
            macAddress=nic.mac,
            connectable=_Device.VirtualDevice.ConnectInfo(startConnected=True, connected=True),
        )
        # Left to itself the server fills a gap, which would put the card before others.
        cards = [each for each in cards_in(tuple(self._devices)) if each.unitNumber in _CARD_UNITS]
        if cards and cards[-1].unitNumber + 1 in _CARD_UNITS:
            card.controllerKey, card.unitNumber = cards[-1].controllerKey, cards[-1].unitNumber + 1
        self._add(card)

    def edit_card(self, index: int, field: str, value: str) -> None:
        card = self._edit(cards_in(self._vm.devices)[index])
        if field == "mac":
            card.addressType, card.macAddress = "manual", value
        else:
            card.backing, card.externalId = self._backings[value], None

    def remove_card(self, index: int) -> None:
        card = cards_in(self._vm.devices)[index]
        self.specs.append(_Device.VirtualDeviceSpec(operation="remove", device=card))

    def _add(self, device: Any, **how: str) -> None:
        device.key = next(self._new_keys)
        self._devices.append(device)
        self.specs.append(_Device.VirtualDeviceSpec(operation="add", device=device, **how))

    def _edit(self, device: Any) -> Any:
        if device.key not in self._edited:
            self._edited[device.key] = edited = copy(device)
            self.specs.append(_Device.VirtualDeviceSpec(operation="edit", device=edited))
        return self._edited[device.key]

    def _free_slot(self) -> tuple[int, int]:
        """After the last disk, so that those before it keep their place in the list."""
        kind = self._last_bus()
        controllers = [each for each in self._devices if isinstance(each, kind)]
        if not controllers:
            controllers = [_Device.VirtualLsiLogicSASController(busNumber=0, sharedBus="noSharing")]
            self._add(controllers[0])
        taken = {(device.controllerKey, device.unitNumber) for device in self._devices}
        slots = [
            (controller.key, unit)
            for controller in sorted(controllers, key=lambda each: each.busNumber)
            for unit in _DISK_UNITS[kind]
        ]
        first = max((place + 1 for place, slot in enumerate(slots) if slot in taken), default=0)
        if first == len(slots):
            raise Rejected("NoFreeSlot", "the VM's last controller has no room for a disk")
        return slots[first]

    def _last_bus(self) -> Any:
        """The kind of controller that holds the last disk, or else SCSI."""
        keys = [disk.controllerKey for disk in disks_in(self._vm.devices)[-1:]]
        last = next((each for each in self._devices if each.key in keys), None)
        kinds = (kind for kind in _DISK_UNITS if isinstance(last, kind))
        return next(kinds, _Device.VirtualSCSIController)
