"""Single acts on a domain that take libvirt more than one call. These functions block."""

from typing import Any
from xml.etree.ElementTree import fromstring

import libvirt

from reconciler.providers import Key
from reconciler.providers.vm.libvirt.connection import unless
from reconciler.providers.vm.libvirt.domain import Domain, disks_in, source_of, target_of, volume_at
from reconciler.providers.vm.libvirt.notes import is_own_volume


def wake_up(domain: Any) -> None:
    match domain.state()[0]:
        case libvirt.VIR_DOMAIN_PAUSED:
            domain.resume()
        case libvirt.VIR_DOMAIN_PMSUSPENDED:
            domain.pMWakeup()
        case libvirt.VIR_DOMAIN_CRASHED:
            domain.destroy()
            domain.create()
        case _:
            domain.create()


def undefine(domain: Any) -> None:
    """With the files that libvirt keeps for it, which it otherwise refuses to leave behind."""
    flags = (
        libvirt.VIR_DOMAIN_UNDEFINE_MANAGED_SAVE | libvirt.VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA
    )
    if fromstring(domain.XMLDesc()).find("os/nvram") is not None:
        flags |= libvirt.VIR_DOMAIN_UNDEFINE_NVRAM
    if domain.listAllCheckpoints():
        flags |= libvirt.VIR_DOMAIN_UNDEFINE_CHECKPOINTS_METADATA
    domain.undefineFlags(flags)


def has_written(vm: Domain, connection: Any) -> bool:
    """A guest that has written nothing since it started has nothing to flush, or no OS at all."""
    if not vm.paths:
        return False
    stats = unless(libvirt.VIR_ERR_NO_SUPPORT, connection.lookupByUUIDString(vm.id).blockStats, "")
    return stats is None or stats[2] != 0


def grow(vm: Domain, index: int, size: int, connection: Any) -> None:
    path = vm.paths[index]
    if vm.power == "stopped":
        volume_at(connection, path).resize(size)
    else:
        domain = connection.lookupByUUIDString(vm.id)
        disk = target_of(disks_in(fromstring(domain.XMLDesc()))[index])
        domain.blockResize(disk, size, libvirt.VIR_DOMAIN_BLOCK_RESIZE_BYTES)


def remove_volume(path: str, connection: Any) -> None:
    if volume := volume_at(connection, path):
        volume.delete()


def users_by_path(connection: Any) -> dict[str, set[Key]]:
    """Return the domains that have each volume attached, or one that is backed by it."""
    users: dict[str, set[Key]] = {}
    for domain in connection.listAllDomains():
        key = domain.UUIDString()
        for view in (0, libvirt.VIR_DOMAIN_XML_INACTIVE):
            xml = unless(libvirt.VIR_ERR_NO_DOMAIN, domain.XMLDesc, view) or "<domain/>"
            for disk in fromstring(xml).iterfind("devices/disk"):
                path = source_of(connection, disk)
                while path and key not in users.setdefault(path, set()):
                    users[path].add(key)
                    path = _backing_of(connection, path)
    return users


def snapshot_chains(vm: Domain, connection: Any) -> set[str]:
    """Return our volumes that the domain's disks are overlays on, with those overlays.

    An external snapshot leaves such a chain, and no part of it is of use without our volume.
    """
    found: set[str] = set()
    for path in vm.paths:
        chain = [path]
        while chain[-1] and not is_own_volume(vm.id, chain[-1]):
            backing = _backing_of(connection, chain[-1])
            chain.append("" if backing in chain else backing)
        found.update(chain if chain[-1] else ())
    return found


def _backing_of(connection: Any, path: str) -> str:
    volume = volume_at(connection, path)
    return fromstring(volume.XMLDesc()).findtext("backingStore/path", "") if volume else ""
