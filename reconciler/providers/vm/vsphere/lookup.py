"""From the names in a spec to a request. Whatever is missing is found out before any write."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

from pyVmomi import vim

from reconciler.model.value import Value
from reconciler.providers import Difference, Key, Put
from reconciler.providers.vm.hypervisor import Rejected, own_template
from reconciler.providers.vm.machine import DEFAULT_CPUS, DEFAULT_MEMORY, fits
from reconciler.providers.vm.spec import Nic
from reconciler.providers.vm.vsphere import machine
from reconciler.providers.vm.vsphere.collector import Record, read_one
from reconciler.providers.vm.vsphere.fields import VsphereVirtualMachine
from reconciler.providers.vm.vsphere.hardware import (
    config_spec,
    foreign_disks,
    options,
    without_macs,
)
from reconciler.providers.vm.vsphere.machine import VsphereMachine
from reconciler.providers.vm.vsphere.session import Session
from reconciler.providers.vm.vsphere.survey import Listing, Survey
from reconciler.providers.vm.work import is_ignored

_DEFAULT_NETWORK = "VM Network"
_DEFAULT_GUEST = "otherGuest64"
_PLACES = ("folder", "resourcePool", "datastore")


class Request(Value):
    ref: Any
    method: str
    arguments: dict[str, Any]


class Lookup:
    """Serves one batch, from one listing that is read only if a name needs it."""

    def __init__(self, session: Session, survey: Survey) -> None:
        self._session = session
        self._survey = survey
        self._listed: Listing | None = None

    async def _listing(self) -> Listing:
        self._listed = self._listed or await self._survey.listing()
        return self._listed

    async def creation(self, put: Put[VsphereVirtualMachine]) -> Request:
        spec = put.target.body
        request = await (self._clone(put, spec.template) if spec.template else self._blank(put))
        await self._check_name(put.key, spec.name, request.arguments.get("folder", request.ref))
        return request

    async def updates(
        self, spec: VsphereVirtualMachine, vm: VsphereMachine, changes: Sequence[Difference]
    ) -> list[Request]:
        if vm.is_template:
            raise Rejected("IsTemplate", "it was turned into a template; convert it back to a VM")
        paths = {change.path for change in changes}
        if vm.has_vapp and "cloudInit" in paths:
            raise Rejected(
                "HasVapp",
                "it has vApp settings, as a VM from an OVA does, and cloud-init would use those "
                "and not cloudInit; turn them off in vSphere, or remove cloudInit",
            )
        requests = []
        if settings := [change for change in changes if change.path not in _PLACES]:
            config = await self._config(spec, vm, settings)
            config.changeVersion = vm.change_version
            requests.append(Request(vm.ref, "ReconfigVM_Task", {"spec": config}))
        if not paths.isdisjoint(_PLACES):
            requests += await self._moves(spec, vm, paths)
        if "name" in paths:
            vms = (await self._listing()).vms
            for folder in [record["parent"] for record in vms if record.ref == vm.ref]:
                await self._check_name(vm.id, spec.name, folder)
        return requests

    async def _moves(
        self, spec: VsphereVirtualMachine, vm: VsphereMachine, paths: set[str]
    ) -> list[Request]:
        layout = (await self._listing()).layout
        requests = []
        if spec.folder and "folder" in paths:
            folder = layout.folder(spec.folder)
            await self._check_name(vm.id, spec.name, folder)
            requests.append(Request(folder, "MoveIntoFolder_Task", {"list": [vm.ref]}))
        move = vim.vm.RelocateSpec()
        if spec.resource_pool and "resourcePool" in paths:
            move.pool = layout.pool(spec.resource_pool)
        if spec.datastore and "datastore" in paths:
            move.datastore = layout.datastore(spec.datastore)
            if foreign := foreign_disks(vm):
                raise Rejected(
                    "ForeignDisk",
                    f"a move would take along {foreign[0].backing.fileName}, which lies outside "
                    "the VM's directory; detach that disk, or move the VM by hand",
                )
        if move.pool or move.datastore:
            requests.append(Request(vm.ref, "RelocateVM_Task", {"spec": move}))
        return requests

    async def _clone(self, put: Put[VsphereVirtualMachine], name: str) -> Request:
        spec, layout = put.target.body, (await self._listing()).layout
        record, source = await self._template(name)
        if put.live and record.ref == put.live.body.ref:
            raise own_template(name)
        datastore = layout.datastore(spec.datastore or source.datastore)
        if spec.resource_pool:
            pool = layout.pool(spec.resource_pool)
        else:
            pool = record["resourcePool"] or layout.pool_of_host(record["runtime.host"])
        clone = vim.vm.CloneSpec(
            location=vim.vm.RelocateSpec(
                pool=pool or layout.first_pool(datastore), datastore=datastore
            ),
            config=await self._first_config(put, spec, source, layout.path_of(record)),
            # Otherwise a later write starts it, and can report a failure apart from the clone's.
            powerOn=spec.power == "running" and is_ignored("power", put.ignore),
            template=False,
        )
        folder = layout.folder(spec.folder) if spec.folder else record["parent"]
        arguments = {"folder": folder or layout.root_folder(), "name": spec.name, "spec": clone}
        return Request(record.ref, "CloneVM_Task", arguments)

    async def _blank(self, put: Put[VsphereVirtualMachine]) -> Request:
        spec, layout = put.target.body, (await self._listing()).layout
        pool = layout.pool(spec.resource_pool) if spec.resource_pool else None
        datastore = (
            layout.datastore(spec.datastore) if spec.datastore else layout.roomiest_datastore(pool)
        )
        defaults: dict[str, object] = {
            "cpus": spec.cpus or DEFAULT_CPUS,
            "memory": spec.memory or DEFAULT_MEMORY,
            "guest_id": spec.guest_id or _DEFAULT_GUEST,
        }
        if spec.networks is None and layout.has_network(_DEFAULT_NETWORK):
            defaults["networks"] = (Nic(name=_DEFAULT_NETWORK),)
        nothing = VsphereMachine(id=put.key, name="", cpus=0, memory=0, power="stopped")
        config = await self._first_config(
            put, spec.model_copy(update=defaults), nothing, machine.NO_TEMPLATE
        )
        vmx = f"[{layout.name(datastore._moId)}] {_directory(put)}/{spec.name}.vmx"
        config.files = vim.vm.FileInfo(vmPathName=vmx)
        folder = layout.folder(spec.folder) if spec.folder else layout.root_folder()
        arguments = {"config": config, "pool": pool or layout.first_pool(datastore)}
        return Request(folder, "CreateVM_Task", arguments)

    async def _first_config(
        self, put: Put, spec: VsphereVirtualMachine, source: VsphereMachine, template: str
    ) -> Any:
        devices = without_macs(source.devices)
        source = replace(source, id=put.key, cloud_init="", instance="", given=(), devices=devices)
        config = await self._config(spec, source, list(source.differences(spec)))
        config.instanceUuid = put.key
        ours = {machine.MARK: machine.mark_text(put.mark, put.key), machine.TEMPLATE: template}
        # cloud-init prefers the OVF environment that vApp settings give a guest.
        if source.has_vapp and spec.cloud_init:
            config.vAppConfigRemoved = True
        config.extraConfig = [*config.extraConfig, *options(ours)]
        return config

    async def _config(
        self, spec: VsphereVirtualMachine, vm: VsphereMachine, changes: Sequence[Difference]
    ) -> Any:
        networks = {
            change.desired
            for change in changes
            if change.path.startswith("networks/") and not change.path.endswith("/mac")
        }
        backings = {name: await self._backing(name) for name in networks if name}
        return config_spec(spec, vm, changes, backings)

    async def _template(self, written: str) -> tuple[Record, VsphereMachine]:
        listing = await self._listing()
        paths = {listing.layout.path_of(vm): vm for vm in listing.vms if vm["name"]}
        matches = {path: vm for path, vm in paths.items() if fits(path, written)}
        [record] = await self._survey.configured(
            [listing.layout.the_one("template", written, matches)]
        )
        if record["config.hardware"] is None:
            raise Rejected("TemplateUnreadable", f"vSphere cannot read the template {written!r}")
        return record, machine.observed(record.id, record, listing.layout).body

    async def _backing(self, name: str) -> Any:
        network = (await self._listing()).layout.network(name)
        card = vim.vm.device.VirtualEthernetCard
        if isinstance(network, vim.OpaqueNetwork):
            raise Rejected("NetworkUnsupported", f"{name!r} is an opaque network, not a port group")
        if not isinstance(network, vim.dvs.DistributedVirtualPortgroup):
            escaped = name.replace("%", "%25").replace("/", "%2f").replace("\\", "%5c")
            return card.NetworkBackingInfo(deviceName=escaped, network=network)
        switch = await self._property(network, "config.distributedVirtualSwitch", name)
        uuid = await self._property(switch, "uuid", name)
        key = await self._property(network, "key", name)
        port = vim.dvs.PortConnection(portgroupKey=key, switchUuid=uuid)
        return card.DistributedVirtualPortBackingInfo(port=port)

    async def _property(self, ref: Any, path: str, network: str) -> Any:
        record = await read_one(self._session, ref, [path])
        if not record or not record[path]:
            raise Rejected(
                "NetworkNotFound", f"the switch of the network {network!r} is not in sight"
            )
        return record[path]

    async def _check_name(self, key: Key, name: str, folder: Any) -> None:
        listing = await self._listing()
        for vm in listing.vms:
            ours = vm["config.instanceUuid"] == key or vm.id == self._survey.refs.get(key)
            if vm["name"] == name and vm["parent"] == folder and not ours:
                path = listing.layout.path_of(vm)
                raise Rejected("NameTaken", f"another VM is called {path}; rename one of the two")


def _directory(put: Put[VsphereVirtualMachine]) -> str:
    """The same for a retry, so that only one of the two can land. It is another for a successor,
    since a VM that was merely unregistered has left its files behind.
    """
    attempt = sha256(f"{put.key}/{put.memo.get('ref', '')}".encode()).hexdigest()
    return f"{put.target.body.name}-{attempt[:6]}"
