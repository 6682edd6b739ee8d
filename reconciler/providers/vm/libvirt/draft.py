"""From a spec to the XML to define. Whatever is missing is found out before any write.

These functions block, and change nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element, tostring

import libvirt

from reconciler.model.value import replace
from reconciler.providers import Difference, Key, Put
from reconciler.providers.vm.cloudinit import BLANK
from reconciler.providers.vm.hypervisor import Rejected, check_growth, own_template
from reconciler.providers.vm.libvirt import definition
from reconciler.providers.vm.libvirt.connection import unless
from reconciler.providers.vm.libvirt.domain import (
    BRIDGE,
    MAC,
    Domain,
    disks_in,
    source_of,
)
from reconciler.providers.vm.libvirt.fields import LibvirtVirtualMachine
from reconciler.providers.vm.libvirt.notes import Notes, Volume, disk_name, is_own_volume, seed_name
from reconciler.providers.vm.libvirt.operations import users_by_path
from reconciler.providers.vm.libvirt.seed import noting_seed
from reconciler.providers.vm.libvirt.storage import Storage
from reconciler.providers.vm.machine import DEFAULT_CPUS, DEFAULT_MEMORY
from reconciler.providers.vm.spec import Nic

_DEFAULT_NETWORK = "default"


class Draft:
    def __init__(
        self,
        connection: Any,
        storage: Callable[[], Storage],
        spec: LibvirtVirtualMachine,
        domain: Element,
    ) -> None:
        self._connection = connection
        self._storage = storage
        self._spec = spec
        self._domain = domain
        self._key: Key = domain.findtext("uuid", "")
        self._notes = Notes.of(domain)
        self._pool = ""

    def creation(self, put: Put) -> str:
        spec = self._spec
        self._check_name()
        self._notes = Notes(put.mark, template="")
        definition.set_cpus(self._domain, spec.cpus or DEFAULT_CPUS)
        definition.set_memory(self._domain, spec.memory or DEFAULT_MEMORY)
        if former := [path for path in put.memo.values() if is_own_volume(self._key, path)]:
            # In a pool that is stopped, its disks would go unseen and it would start afresh.
            self._storage().check_reachable(former)
        if spec.pool:
            self._storage().directory(spec.pool, "")
        if spec.template:
            self._add_boot_disk(spec.template)
        for index in range(bool(spec.template), len(spec.disks)):
            self._add_disk(index, spec.disks[index].size)
        # A disk that `disks` no longer lists was still attached.
        index = max(bool(spec.template), len(spec.disks))
        while former and (survivor := self._storage().survivor(disk_name(self._key, index))):
            self._add_disk(index, survivor.size)
            index += 1
        self._add_first_seed(put.memo)
        nics = spec.networks
        if nics is None:
            network = self._network(_DEFAULT_NETWORK)
            nics = (Nic(name=_DEFAULT_NETWORK),) if network and network.isActive() else ()
        self._set_cards(dict(enumerate(nics)), put.memo)
        return self._finished()

    def update(self, vm: Domain, changes: Sequence[Difference]) -> str | None:
        """None if none of the changes is one of the XML."""
        spec, before = self._spec, tostring(self._domain)
        saved, self._pool = vm.next_boot or vm, vm.pool
        notes = self._notes
        cards: dict[int, Nic | None] = {}
        for change in changes:
            match change.path.split("/"):
                case ["name"]:
                    self._check_name()
                case ["volumes"]:
                    self._replace_lost(vm)
                case ["agentChannel"]:
                    definition.add_channel(self._domain)
                case ["panicDevice"]:
                    definition.add_panic_device(self._domain)
                case ["pool"]:
                    message = f"its disks are in the pool {vm.pool!r}, and cannot be moved"
                    raise Rejected("Immutable", message)
                case ["cpus"] if saved.cpus != change.desired:
                    definition.set_cpus(self._domain, change.desired)
                case ["topology"]:
                    definition.set_topology(self._domain, change.desired)
                case ["memory"] if spec.memory and saved.memory != spec.memory:
                    self._check_no_cells()
                    definition.set_memory(self._domain, spec.memory)
                case ["disks", index, _] if int(index) >= len(saved.disks):
                    self._add_disk(int(index), spec.disks[int(index)].size)
                case ["networks", index, *_]:
                    cards[int(index)] = dict(enumerate(spec.networks or ())).get(int(index))
                case ["cloudInit"] if not saved.seed:
                    self._add_seed()
                    self._notes = replace(self._notes, renews_network=True)
        self._set_cards(cards, {})
        if tostring(self._domain) == before and self._notes == notes:
            return None
        return self._finished()

    def _finished(self) -> str:
        self._notes.write_into(self._domain)
        return tostring(self._domain, "unicode")

    def _add_boot_disk(self, written: str) -> None:
        base, disks = self._storage().template(written), self._spec.disks
        if is_own_volume(self._key, base.path):
            raise own_template(written)
        size = disks[0].size if disks else base.size
        check_growth([base.size], 0, size)
        self._pool = base.pool
        self._notes = replace(self._notes, template=base.path)
        self._add_disk(0, size, base.path, base.format)

    def _add_disk(self, index: int, size: int, backing: str = "", backing_format: str = "") -> None:
        attached = {
            source_of(self._connection, disk).rpartition("/")[2] for disk in disks_in(self._domain)
        }
        number = index
        while (name := disk_name(self._key, number)) in attached:
            number += 1
        # A domain that was undefined by hand leaves its disks, and gets them back.
        survivor = self._storage().survivor(name)
        if survivor:
            self._check_free(survivor.path)
        if survivor and index == 0 and survivor.backing:
            self._notes = replace(self._notes, template=survivor.backing)
        path = survivor.path if survivor else self._path(name)
        self._expect(Volume(path, size, backing, backing_format))
        definition.add_disk(self._domain, path)

    def _check_free(self, path: str) -> None:
        """A guest that wrote to it would corrupt whatever else relies on it."""
        if users_by_path(self._connection).get(path, set()) - {self._key}:
            raise Rejected("VolumeInUse", f"another VM uses its volume {path}; give that VM a copy")
        if overlay := self._storage().overlay_on(path):
            message = f"{overlay} is an overlay on its volume {path}; merge or delete the overlay"
            raise Rejected("VolumeInUse", message)

    def _replace_lost(self, vm: Domain) -> None:
        self._storage().check_reachable(vm.lost)
        sizes = {path: disk.size for path, disk in zip(vm.paths, self._spec.disks, strict=False)}
        for path in vm.lost:
            if vm.template and path.endswith(disk_name(vm.id, 0)):
                base = self._storage().template(vm.template)
                self._expect(Volume(path, sizes.get(path, base.size), base.path, base.format))
            elif path in sizes or path == vm.seed:
                self._expect(Volume(path, sizes.get(path, 0)))
            else:
                message = f"the volume {path} is gone; give it a size in `disks`, or detach it"
                raise Rejected("VolumeLost", message)

    def _add_first_seed(self, memo: Mapping[str, str]) -> None:
        """A cloud image needs one to set itself up. A guest that returns gets what it had."""
        spec, boot_disk = self._spec, disk_name(self._key, 0)
        if (spec.template or spec.disks) and self._storage().survivor(boot_disk):
            self._notes = self._notes.recalling(memo)
            seed = self._storage().survivor(seed_name(self._key))
            noted = seed and noting_seed(
                self._notes, self._key, self._storage().download(seed.path)
            )
            if seed and noted:
                self._notes = noted
                definition.add_seed(self._domain, seed.path)
            elif spec.cloud_init:
                self._add_seed()
        # libvirt's simulated host cannot take the upload.
        elif spec.cloud_init or (spec.template and self._connection.getType() != "TEST"):
            cloud_init = "" if spec.cloud_init else BLANK
            self._notes = replace(self._notes, cloud_init=cloud_init, renews_network=True)
            self._add_seed()

    def _add_seed(self) -> None:
        path = self._path(seed_name(self._key))
        self._expect(Volume(path))
        definition.add_seed(self._domain, path)

    def _path(self, name: str) -> str:
        return f"{self._storage().directory(self._spec.pool, self._pool)}/{name}"

    def _expect(self, volume: Volume) -> None:
        self._notes = replace(self._notes, pending=(*self._notes.pending, volume))

    def _set_cards(self, cards: dict[int, Nic | None], memo: Mapping[str, str]) -> None:
        for nic in cards.values():
            if nic and not nic.name.startswith(BRIDGE) and not self._network(nic.name):
                raise Rejected(
                    "NetworkNotFound",
                    f"there is no network {nic.name!r} on the host; "
                    f"a bridge is written {BRIDGE}{nic.name}",
                )
        # A guest that comes back on its disks expects the MACs that it had.
        macs = {n: memo.get(f"{MAC}{n}") or definition.derived_mac(self._key, n) for n in cards}
        definition.set_cards(self._domain, cards, macs)

    def _network(self, name: str) -> Any:
        lookup = self._connection.networkLookupByName
        # A daemon without its network driver has no networks.
        return unless(libvirt.VIR_ERR_NO_SUPPORT, unless, libvirt.VIR_ERR_NO_NETWORK, lookup, name)

    def _check_no_cells(self) -> None:
        """libvirt would accept another total, and go on using the sum of the cells."""
        if self._domain.find("cpu/numa/cell") is not None:
            message = "its memory is the sum of its NUMA cells; change those with `virsh edit`"
            raise Rejected("Immutable", message)

    def _check_name(self) -> None:
        name = self._spec.name
        other = unless(libvirt.VIR_ERR_NO_DOMAIN, self._connection.lookupByName, name)
        if other and other.UUIDString() != self._key:
            raise Rejected("NameTaken", f"another VM is called {name!r}; rename one of the two")
