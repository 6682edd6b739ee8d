"""Seeing a datacenter's VMs, and what it takes to call one deleted.

Permissions, and the removal of a host, both take a VM out of a listing while it runs on.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any
from urllib.parse import unquote

import anyio
from pyVmomi import vim

from reconciler.model.value import Value
from reconciler.providers import (
    Absent,
    BackendError,
    Key,
    Observation,
    Present,
    Probe,
    Unknown,
)
from reconciler.providers.support.failures import as_unknown
from reconciler.providers.vm.machine import ONCE_NAMED
from reconciler.providers.vm.vsphere import layout
from reconciler.providers.vm.vsphere.collector import Record, read, read_below, read_one
from reconciler.providers.vm.vsphere.fields import VsphereConfig
from reconciler.providers.vm.vsphere.layout import Layout
from reconciler.providers.vm.vsphere.machine import CONFIG, STATE, marked_key, observed
from reconciler.providers.vm.vsphere.session import Session


class Site(Value):
    ref: Any
    name: str
    vcenter: str | None
    identity: str


class Listing(Value):
    layout: Layout
    vms: list[Record]


class Survey:
    def __init__(self, session: Session, config: VsphereConfig) -> None:
        self._session = session
        self._datacenter = (config.datacenter or "").strip("/")
        self._site: Site | None = None
        self._layout: Layout | None = None
        self._configs: dict[str, Record] = {}
        self.refs: dict[Key, str] = {}
        """Where each VM that was asked about, or made, was last seen."""

    async def identify(self) -> str:
        site = await self._find_site()
        if self._site and self._site.identity != site.identity:
            self.refs.clear()
            self._configs.clear()
        self._site = site
        return site.identity

    async def site(self) -> Site:
        self._site = self._site or await self._find_site()
        return self._site

    async def _find_site(self) -> Site:
        session, name = self._session, self._datacenter
        content = await session.content()
        if name:
            ref = await session.call(content.searchIndex, "FindByInventoryPath", inventoryPath=name)
            if not isinstance(ref, vim.Datacenter):
                raise BackendError(
                    "NoDatacenter", f"the user sees no datacenter {name!r}", sent=False
                )
        else:
            found = await read_below(session, content.rootFolder, {vim.Datacenter: ["name"]})
            if len(found) != 1:
                message = f"the user sees {len(found)} datacenters; name one in `datacenter`"
                raise BackendError("NoDatacenter", message, sent=False)
            ref, name = found[0].ref, unquote(found[0]["name"])
        vcenter = (await session.content()).about.instanceUuid
        return Site(ref, name, vcenter, f"{vcenter or await self._host_uuid()}/{ref._moId}")

    async def _host_uuid(self) -> str:
        path = "hardware.systemInfo.uuid"
        host = await read_one(self._session, vim.HostSystem("ha-host"), [path])
        return str(host[path]) if host else ""

    async def listing(self, *, with_vms: bool = True) -> Listing:
        site = await self.site()
        paths = {**layout.PATHS, vim.VirtualMachine: STATE} if with_vms else layout.PATHS
        records = await read_below(self._session, site.ref, paths)
        if (await self._session.content()).about.instanceUuid != site.vcenter:
            raise BackendError("BackendChanged", "another vCenter answered mid-way", sent=False)
        vms = [record for record in records if isinstance(record.ref, vim.VirtualMachine)]
        others = (record for record in records if not isinstance(record.ref, vim.VirtualMachine))
        self._layout = Layout(site.name, site.identity, others)
        if with_vms:
            listed = {record.id for record in vms}
            self._configs = {ref: each for ref, each in self._configs.items() if ref in listed}
        return Listing(self._layout, vms)

    async def layout(self) -> Layout:
        """Return the one that was last read."""
        return self._layout or (await self.listing()).layout

    async def configured(self, vms: Iterable[Record]) -> list[Record]:
        """The records with their configuration, which is read only where it has changed."""
        vms = list(vms)
        known = {vm.id: self._configs.get(vm.id) for vm in vms}
        changed = [vm.ref for vm in vms if not _obstacle(vm) and not _current(known[vm.id], vm)]
        fresh = await read(self._session, changed, {vim.VirtualMachine: STATE + CONFIG})
        self._configs |= {record.id: record for record in fresh if not _obstacle(record)}
        records = {
            vm.id: Record(
                vm.ref, {**config.values, **{path: vm[path] for path in STATE}}, vm.withheld
            )
            if (config := known[vm.id]) and _current(config, vm)
            else vm
            for vm in vms
        }
        return list((records | {record.id: record for record in fresh}).values())

    async def observe(self, probes: Mapping[Key, Probe], *, whole: bool) -> dict[Key, Observation]:
        here = (await self.site()).identity
        # A reference means nothing, or something else, in another vCenter.
        strangers = {key for key, probe in probes.items() if probe.memo.get("site", here) != here}
        probes = {**probes, **{key: Probe(probes[key].target) for key in strangers}}
        seen = None if whole else await self._observe_in_place(probes)
        if seen is None:
            seen = await self._observe_by_listing(probes, whole)
        present = {key: each for key, each in seen.items() if isinstance(each, Present)}
        self.refs |= {key: each.memo["ref"] for key, each in present.items()}
        # If none of all our VMs is here, this is another place, and that is the engine's to judge.
        # If some are, as while a rebuilt vCenter gets its hosts back, the rest may yet follow.
        if not whole or not present.keys().isdisjoint(probes):
            seen |= {key: _out_of_sight("vCenter") for key in strangers if seen[key] == Absent()}
        return seen

    async def _observe_by_listing(
        self, probes: Mapping[Key, Probe], whole: bool
    ) -> dict[Key, Observation]:
        listing = await self.listing()
        refs = {probe.memo.get("ref") for probe in probes.values()}
        vms = (vm for vm in listing.vms if whole or _uuid(vm) in probes or vm.id in refs)
        found = await self._by_key(await self.configured(vms), listing.layout, probes)
        seen = {
            key: each for key, each in found.items() if key in probes or (whole and _marked(each))
        }
        unreadable = [vm for vm in listing.vms if not _uuid(vm)]
        for key in probes.keys() - seen.keys():
            seen[key] = await self._account_for(key, probes[key], listing.layout, unreadable)
        return seen

    async def _observe_in_place(self, probes: Mapping[Key, Probe]) -> dict[Key, Observation] | None:
        """None unless each of them is where it was last seen."""
        refs = [probe.memo.get("ref") or self.refs.get(key) for key, probe in probes.items()]
        if not all(refs):
            return None
        vms = await read(self._session, map(vim.VirtualMachine, refs), {vim.VirtualMachine: STATE})
        if {_uuid(vm) for vm in vms} != set(probes):
            return None
        places = (await self.listing(with_vms=False)).layout
        return await self._by_key(await self.configured(vms), places, probes)

    async def inventory(self, names: Collection[str]) -> dict[Key, Observation]:
        listing = await self.listing()
        # Somebody else's broken VM must not stand in the way of every new one.
        vms = (
            vm
            for vm in await self.configured(listing.vms)
            if not (names and _obstacle(vm) and vm["name"] and unquote(vm["name"]) not in names)
        )
        return await self._by_key(vms, listing.layout, {})

    async def reread(self, key: Key) -> Observation:
        ref = vim.VirtualMachine(self.refs[key]) if key in self.refs else await self.find(key)
        record = await read_one(self._session, ref, STATE) if ref else None
        if record:
            [record] = await self.configured([record])
        if record is None or not _is(record, key):
            self.refs.pop(key, None)
            return Absent()
        return _observation(key, record, await self.layout())

    async def find(self, key: Key) -> Any:
        index = (await self._session.content()).searchIndex
        return await self._session.call(
            index, "FindByUuid", uuid=key, vmSearch=True, instanceUuid=True
        )

    async def _by_key(
        self, vms: Iterable[Record], places: Layout, probes: Mapping[Key, Probe]
    ) -> dict[Key, Observation]:
        stored = {probe.memo.get("ref"): key for key, probe in probes.items()}
        bearers = defaultdict(list)
        seen: dict[Key, Observation] = {}
        for vm in vms:
            if (key := stored.get(vm.id)) and _is(vm, key):
                seen[key] = _observation(key, vm, places)
            else:
                bearers[_uuid(vm) or vm.id].append(vm)
            await anyio.lowlevel.checkpoint()
        for key, (vm, *twins) in bearers.items():
            if key not in seen:
                seen[key] = _TWINS if twins else _observation(key, vm, places)
            await anyio.lowlevel.checkpoint()
        return seen

    async def _account_for(
        self, key: Key, probe: Probe, places: Layout, unreadable: Iterable[Record]
    ) -> Observation:
        """What became of a VM that a complete listing does not show."""
        memo = {*probe.memo, *(probe.target.memo if probe.target else ())}
        for vm in unreadable:
            # It could be our own clone, while that is being made.
            if vm["name"] is None or f"{ONCE_NAMED}{vm['name']}" in memo:
                return _observation(key, vm, places)
        if not (ref := probe.memo.get("ref") or self.refs.get(key)):
            return Absent()
        try:
            record = await read_one(self._session, vim.VirtualMachine(ref), STATE + CONFIG)
        except BackendError as error:
            return as_unknown(error)
        if record and _is(record, key):
            return _observation(key, record, places)
        for place in ("folder", "host"):
            if probe.memo.get(place) and probe.memo[place] not in places:
                return _out_of_sight(place)
        return Absent()


_TWINS = Unknown("DuplicateUuid", "several VMs have this instance UUID; change or remove the copy")


def _out_of_sight(place: str) -> Unknown:
    return Unknown(
        "OutOfSight",
        f"the VM is not listed, but the {place} that it was last seen in is gone too, so it may "
        "still exist; if it does not, `reconciler forget` lets it be made anew",
    )


def _uuid(vm: Record) -> Key:
    return str(vm["config.instanceUuid"] or "").lower()


def _marked(seen: Observation) -> bool:
    return isinstance(seen, Present) and seen.mark is not None


def _is(vm: Record, key: Key) -> bool:
    """For the VM at a stored reference. UUIDs can be edited, and ESXi reuses references."""
    return _uuid(vm) in (key, "") or vm["config.hardware"] is None or marked_key(vm) == key


def _current(config: Record | None, vm: Record) -> bool:
    stamps = ("config.instanceUuid", "config.changeVersion", "config.modified")
    return config is not None and all(config[stamp] == vm[stamp] for stamp in stamps)


def _obstacle(vm: Record) -> Unknown | None:
    if vm.withheld:
        return as_unknown(vm.withheld)
    if (state := str(vm["runtime.connectionState"] or "connected")) != "connected":
        return Unknown(state.title(), f"vSphere reports the VM as {state}", degraded=True)
    return None if _uuid(vm) else _UNREADABLE


_UNREADABLE = Unknown("Unreadable", "the VM shows no configuration; it may be in the making")


def _observation(key: Key, vm: Record, places: Layout) -> Observation:
    if vm["config.hardware"] is None:
        return _obstacle(vm) or _UNREADABLE
    return _obstacle(vm) or observed(key, vm, places)
