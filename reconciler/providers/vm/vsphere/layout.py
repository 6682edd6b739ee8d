"""The datacenter's folders, hosts, pools, datastores and networks, by reference and by path."""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote

from pyVmomi import vim

from reconciler.providers.vm.hypervisor import Rejected, the_one
from reconciler.providers.vm.machine import fits
from reconciler.providers.vm.vsphere.collector import Paths, Record

PATHS: Paths = {
    vim.Folder: ["name", "parent", "childType"],
    vim.ComputeResource: ["name", "parent", "resourcePool", "datastore"],
    vim.HostSystem: ["name", "parent"],
    vim.ResourcePool: ["name", "parent"],
    vim.Datastore: ["name", "summary.accessible", "summary.freeSpace"],
    vim.Network: ["name"],
    vim.dvs.DistributedVirtualPortgroup: ["name", "key"],
}


def names_pool(path: str, written: str) -> bool:
    """A cluster's root pool is always called Resources, and vSphere's own client hides it."""
    return fits(path, written) or fits(f"{path}/".replace("/Resources/", "/", 1)[:-1], written)


class Layout:
    def __init__(self, datacenter: str, identity: str, records: Iterable[Record]) -> None:
        self.datacenter = datacenter
        self.identity = identity
        self._records = {record.id: record for record in records if record["name"] is not None}
        self._port_groups = {each["key"]: each.id for each in self._records.values() if each["key"]}

    def __contains__(self, ref_id: str) -> bool:
        return ref_id in self._records

    def name(self, ref_id: str) -> str:
        return unquote(self._records[ref_id]["name"]) if ref_id in self else ""

    def port_group_name(self, key: str) -> str:
        """Its key is not its reference on a switch that was imported or restored."""
        return self.name(self._port_groups.get(key, ""))

    def path(self, ref: Any) -> str:
        """Such as `DC0/vm/web`. Empty if the object is not in sight."""
        if ref is None or ref._moId not in self:
            return ""
        return self.path_of(self._records[ref._moId])

    def path_of(self, record: Record) -> str:
        return f"{self.path(record['parent']) or self.datacenter}/{unquote(record['name'])}"

    def folder(self, written: str) -> Any:
        folders = self._vm_folders()
        matches = {path: ref for path, ref in folders.items() if fits(path, written)}
        return self.the_one("folder", written, matches)

    def pool(self, written: str) -> Any:
        pools = {self.path_of(record): record.ref for record in self._all(vim.ResourcePool)}
        matches = {path: ref for path, ref in pools.items() if names_pool(path, written)}
        return self.the_one("resource pool", written, matches)

    def datastore(self, written: str) -> Any:
        return self.the_one("datastore", written, self._named(vim.Datastore, written))

    def network(self, written: str) -> Any:
        return self.the_one("network", written, self._named(vim.Network, written))

    def has_network(self, name: str) -> bool:
        return len(self._named(vim.Network, name)) == 1

    def root_folder(self) -> Any:
        folders = self._vm_folders()
        if not folders:
            raise Rejected("FolderNotFound", f"the user sees no VM folder in {self.datacenter}")
        return folders[min(folders, key=len)]

    def pool_of_host(self, host: Any) -> Any:
        cluster = self._above(self._records.get(host._moId) if host else None)
        return cluster and cluster["resourcePool"]

    def first_pool(self, datastore: Any) -> Any:
        """The root pool of the first cluster or host, by name, that has the datastore."""
        for cluster in sorted(self._all(vim.ComputeResource), key=self.path_of):
            if datastore in (cluster["datastore"] or ()):
                return cluster["resourcePool"]
        name = self.name(datastore._moId)
        raise Rejected("ResourcePoolNotFound", f"no host in sight has the datastore {name!r}")

    def roomiest_datastore(self, pool: Any) -> Any:
        cluster = self._above(self._records.get(pool._moId) if pool else None)
        usable = [
            record
            for record in self._all(vim.Datastore)
            if record["summary.accessible"]
            and (not cluster or record.ref in (cluster["datastore"] or ()))
        ]
        if not usable:
            raise Rejected("DatastoreNotFound", f"no datastore is accessible in {self.datacenter}")
        return max(usable, key=lambda record: record["summary.freeSpace"] or 0).ref

    def the_one(self, kind: str, written: str, matches: Mapping[str, Any]) -> Any:
        return the_one(kind, written, matches, f"in the datacenter {self.datacenter}")

    def _above(self, record: Record | None) -> Record | None:
        """The cluster, or lone host, that a host or pool belongs to."""
        while record and not isinstance(record.ref, vim.ComputeResource):
            record = record["parent"] and self._records.get(record["parent"]._moId)
        return record

    def _all(self, kind: Any) -> list[Record]:
        return [record for record in self._records.values() if isinstance(record.ref, kind)]

    def _named(self, kind: Any, name: str) -> dict[str, Any]:
        return {each.id: each.ref for each in self._all(kind) if self.name(each.id) == name}

    def _vm_folders(self) -> dict[str, Any]:
        return {
            self.path_of(record): record.ref
            for record in self._all(vim.Folder)
            if "VirtualMachine" in (record["childType"] or ())
        }
