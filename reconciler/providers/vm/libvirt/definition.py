"""A domain's XML: the least that boots, and edits that leave all else in it as it is."""

import json
from collections.abc import Mapping
from hashlib import sha256
from secrets import token_hex
from string import ascii_lowercase
from xml.etree.ElementTree import Element, SubElement

from reconciler.providers import Key
from reconciler.providers.vm.hypervisor import Rejected
from reconciler.providers.vm.libvirt.addresses import AGENT
from reconciler.providers.vm.libvirt.domain import BRIDGE, X86
from reconciler.providers.vm.size import KIB
from reconciler.providers.vm.spec import Nic

_SEED_TARGET = "vdz"


def skeleton(capabilities: Element, key: Key, name: str) -> Element:
    kind, arch = _best_guest(capabilities)
    domain = Element("domain", type=kind)
    SubElement(domain, "name").text = name
    SubElement(domain, "uuid").text = key
    system = SubElement(SubElement(domain, "sysinfo", type="smbios"), "system")
    SubElement(system, "entry", name="serial").text = token_hex(8)
    SubElement(SubElement(domain, "os"), "type", arch=arch).text = "hvm"
    devices = SubElement(domain, "devices")
    SubElement(devices, "console", type="pty")
    add_channel(domain)
    if arch in X86:
        add_panic_device(domain)
        features = SubElement(domain, "features")
        SubElement(features, "acpi")
        SubElement(features, "apic")
        # Without one, a GRUB that is set to a graphical terminal never starts the kernel.
        SubElement(SubElement(devices, "video"), "model", type="vga")
    if kind == "kvm":
        SubElement(domain, "cpu", mode="host-passthrough")
    return domain


def _best_guest(capabilities: Element) -> tuple[str, str]:
    native = capabilities.findtext("host/cpu/arch")
    offers = [
        (domain.attrib["type"], arch.attrib["name"])
        for arch in capabilities.iterfind("guest[os_type='hvm']/arch")
        for domain in arch.iterfind("domain")
    ]
    if not offers:
        raise Rejected("NoEmulator", "the host cannot run virtual machines; install QEMU on it")
    return max(offers, key=lambda offer: (offer[1] == native, offer[0] == "kvm"))


def set_cpus(domain: Element, cpus: int) -> None:
    vcpu = _child(domain, "vcpu")
    if "current" in vcpu.attrib and cpus <= int(vcpu.text or 0):
        vcpu.set("current", str(cpus))
        return
    vcpu.text = str(cpus)
    vcpu.attrib.pop("current", None)
    for cpu in domain.iterfind("cpu[topology]"):  # it would no longer add up
        _drop(cpu, "topology")


def set_topology(domain: Element, topology: str) -> None:
    if topology:
        _child(_child(domain, "cpu"), "topology").attrib = json.loads(topology)


def set_memory(domain: Element, size: int) -> None:
    memory = _child(domain, "memory")
    memory.text = str(size // KIB)
    memory.set("unit", "KiB")
    _drop(domain, "currentMemory")


def add_disk(domain: Element, path: str) -> None:
    """After the last one, since libvirt sorts disks by these names."""
    taken = [target.get("dev", "") for target in domain.iterfind("devices/disk/target")]
    last = max((name for name in taken if "vda" <= name < _SEED_TARGET), default="")
    free = [name for letter in ascii_lowercase if last < (name := f"vd{letter}") < _SEED_TARGET]
    if not free:
        raise Rejected("NoFreeSlot", "the domain has no name left for another disk")
    _disk(domain, path, "qcow2", free[0])


def add_seed(domain: Element, path: str) -> None:
    """As a disk: cloud kernels often lack the drivers for a CD-ROM."""
    SubElement(_disk(domain, path, "raw", _SEED_TARGET), "readonly")


def _disk(domain: Element, path: str, image: str, target: str) -> Element:
    disk = SubElement(_child(domain, "devices"), "disk", type="file", device="disk")
    SubElement(disk, "driver", name="qemu", type=image)
    SubElement(disk, "source", file=path)
    SubElement(disk, "target", dev=target, bus="virtio")
    return disk


def add_channel(domain: Element) -> None:
    """For the guest agent, which alone knows the address where libvirt gives out no leases."""
    channel = SubElement(_child(domain, "devices"), "channel", type="unix")
    SubElement(channel, "target", type="virtio", name=AGENT)


def add_panic_device(domain: Element) -> None:
    """Through it a guest reports a kernel panic, which libvirt cannot otherwise see."""
    SubElement(_child(domain, "devices"), "panic", model="isa")


def derived_mac(key: Key, index: int) -> str:
    """In QEMU's range. It is the same whenever the domain is made, also with no database."""
    return "52:54:00:" + sha256(f"{key}/{index}".encode()).digest()[:3].hex(":")


def set_cards(domain: Element, wanted: dict[int, Nic | None], macs: Mapping[int, str]) -> None:
    """By position. None takes the card away. `macs` is for new cards whose spec gives none."""
    devices = _child(domain, "devices")
    cards = devices.findall("interface")
    taken = {mac.get("address") for mac in devices.iterfind("interface/mac")}
    taken |= {nic.mac for nic in wanted.values() if nic}
    for index, nic in sorted(wanted.items()):
        if nic is None:
            for card in cards[index : index + 1]:
                devices.remove(card)
            continue
        if index < len(cards):
            card = cards[index]
        else:
            card = SubElement(devices, "interface")
            SubElement(card, "model", type="virtio")
            if macs[index] not in taken:
                SubElement(card, "mac", address=macs[index])
                taken.add(macs[index])
        _connect(card, nic)


def _connect(card: Element, nic: Nic) -> None:
    if nic.mac:
        _child(card, "mac").set("address", nic.mac)
    kind = "bridge" if nic.name.startswith(BRIDGE) else "network"
    name = nic.name.removeprefix(BRIDGE)
    if card.get("type") != kind or _child(card, "source").get(kind) != name:
        card.set("type", kind)
        _child(card, "source").attrib = {kind: name}


def _child(parent: Element, tag: str) -> Element:
    child = parent.find(tag)
    return SubElement(parent, tag) if child is None else child


def _drop(parent: Element, tag: str) -> None:
    for child in parent.findall(tag):
        parent.remove(child)
