"""A libvirt host as a `Hypervisor`. A domain is defined before its volumes, and outlives them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any
from xml.etree.ElementTree import fromstring, tostring

import libvirt

from reconciler.model.value import replace
from reconciler.providers import (
    Absent,
    BackendError,
    Context,
    Delete,
    Difference,
    Done,
    InDoubt,
    Key,
    Mark,
    Observation,
    Outcome,
    Outdated,
    Present,
    Probe,
    Put,
    Refused,
    Unknown,
)
from reconciler.providers.vm.cloudinit import BLANK, fingerprints, new_instance
from reconciler.providers.vm.hypervisor import Rejected
from reconciler.providers.vm.libvirt import operations
from reconciler.providers.vm.libvirt.connection import Connection, Opened
from reconciler.providers.vm.libvirt.definition import skeleton
from reconciler.providers.vm.libvirt.domain import MIGRATED, Domain, volume_at
from reconciler.providers.vm.libvirt.draft import Draft
from reconciler.providers.vm.libvirt.fields import LibvirtConfig, LibvirtVirtualMachine
from reconciler.providers.vm.libvirt.notes import NAMESPACE, PREFIX, Notes, Volume, is_own_volume
from reconciler.providers.vm.libvirt.seed import seed_image
from reconciler.providers.vm.libvirt.storage import Storage
from reconciler.providers.vm.libvirt.survey import Survey
from reconciler.providers.vm.libvirt.watch import watch

_MIGRATED = Unknown(
    "MaybeMigrated",
    "libvirt announced that it was migrated, and no other Backend has it; declare one for its "
    "new host and name that in `backend`, or approve to have it count as deleted",
    seems_absent=True,
    memo={MIGRATED: "yes"},
)


class Host:
    def __init__(self, config: LibvirtConfig, context: Context) -> None:
        self._connection = Connection(config.uri, context)
        self._survey = Survey(self._connection)
        self._warn = context.warn
        self._identified: Opened | None = None
        self._migrated: set[Key] = set()
        self.begin_batch()

    def begin_batch(self) -> None:
        self._pools: Storage | None = None
        self._users: Mapping[str, set[Key]] | None = None

    def _storage(self, connection: Any) -> Storage:
        self._pools = self._pools or Storage(connection)
        return self._pools

    async def aclose(self) -> None:
        # A pool keeps the connection open, and would then close it on the event loop.
        self._pools = None
        await self._connection.aclose()

    async def identify(self) -> str | None:
        self._identified = await self._connection.opened()
        return _host_id(self._identified)

    async def observe(
        self, probes: Mapping[Key, Probe], *, whole: bool
    ) -> Mapping[Key, Observation]:
        seen = await self._survey.observe(probes, whole)
        if self._identified and _host_id(self._identified) != _host_id(
            await self._connection.opened()
        ):
            raise BackendError("BackendChanged", "another host answered mid-way", sent=False)
        self._users = None
        for key, probe in probes.items():
            if isinstance(live := seen[key], Present):  # A disk that was detached is still ours.
                volumes = {n: path for n, path in probe.memo.items() if is_own_volume(key, path)}
                seen[key] = replace(live, memo={**volumes, **live.memo})
        return seen

    async def inventory(self, names: Collection[str]) -> Mapping[Key, Observation]:
        return await self._survey.read_all()

    async def reread(self, key: Key) -> Observation:
        return await self._survey.read_key(key)

    async def traces(self, key: Key, probe: Probe) -> Unknown | None:
        if key in self._migrated or probe.memo.get(MIGRATED):
            return _MIGRATED
        ours = {path for path in probe.memo.values() if is_own_volume(key, path)}
        if probe.target or not ours:  # A domain that is made again gets its volumes back.
            return None
        try:
            await self._connection.read(lambda c: Storage(c).check_reachable(ours))
        except Rejected as rejection:
            message = f"the domain is gone, but its volumes may be left: {rejection}"
            return Unknown("VolumesLeft", message, seems_absent=True)
        if not (left := await self._existing(ours - await self._shared(key, ours))):
            return None
        message = (
            f"the domain is gone, but has left {', '.join(left)}; delete those with "
            "`virsh vol-delete` if no host uses them, or approve to keep them"
        )
        return Unknown("VolumesLeft", message, seems_absent=True)

    async def watch(self, wake: Callable[[Collection[Key] | None], None]) -> None:
        await watch(self._connection, wake, self._migrated)

    async def follow(self, key: Key, handle: str) -> Outcome:
        return InDoubt("libvirt runs no tasks")

    async def check_create(self, put: Put) -> None:
        await self._creation(put)

    async def check_update(
        self, spec: LibvirtVirtualMachine, vm: Domain, changes: Sequence[Difference]
    ) -> None:
        await self._update(spec, vm, changes)

    async def create(self, put: Put) -> Outcome:
        xml = await self._creation(put)
        seen = await self.reread(put.key)  # defining would overwrite it
        if isinstance(seen, Unknown):
            return Refused(seen.reason, seen.message, transient=True)
        if not isinstance(seen, Absent):
            return Outdated("it exists already")
        return await self._define(xml)

    async def set_mark(self, vm: Domain, mark: Mark | None) -> Outcome:
        return await self._note(vm, replace(vm.notes, mark=mark))

    async def reconfigure(
        self, spec: LibvirtVirtualMachine, vm: Domain, changes: Sequence[Difference]
    ) -> Outcome:
        if not vm.persistent:
            return await self._define(vm.xml)
        if vm.notes.pending:
            return await self._make_volumes(spec, vm, changes)
        paths = [change.path for change in changes]
        # First, since a new name or MAC would hide what the guest has yet to be told.
        if "cloudInit" in paths and (seed := (vm.next_boot or vm).seed) and not vm.lost:
            return await self._note(vm, await self._upload_seed(spec, vm, seed, changes))
        if xml := await self._update(spec, vm, changes):
            await self._define(xml)
            return Done() if vm.repairs() else await self._make_or_take_back(spec, vm, xml)
        if "name" in paths:
            await self._act(vm, lambda domain: domain.rename(spec.name))
        for index, disk in enumerate(spec.disks):
            if f"disks/{index}/size" in paths:
                await self._connection.change(partial(operations.grow, vm, index, disk.size))
        return Done()

    async def start(self, vm: Domain) -> Outcome:
        return await self._act(vm, operations.wake_up)

    async def ask_to_stop(self, vm: Domain) -> bool:
        if not await self._connection.read(partial(operations.has_written, vm)):
            return False
        await self._act(vm, lambda domain: domain.shutdown())
        return True

    async def power_off(self, vm: Domain) -> Outcome:
        if not vm.persistent:  # it would vanish
            await self._define(vm.xml)
        return await self._act(vm, lambda domain: domain.destroy())

    async def own_disks(self, live: Present[Domain]) -> Collection[str]:
        volumes = await self._volumes_of(live)
        return await self._disks_among(volumes - await self._shared(live.body.id, volumes))

    async def _volumes_of(self, live: Present[Domain]) -> set[str]:
        vm = live.body
        known = (*live.memo.values(), *(volume.path for volume in vm.notes.pending))
        volumes = {path for path in known if is_own_volume(vm.id, path)}
        if not volumes.issuperset(vm.paths):
            await self._connection.read(Storage)  # A pool lists a new overlay once it is refreshed.
            volumes |= await self._connection.read(partial(operations.snapshot_chains, vm))
        return volumes

    async def _shared(self, key: Key, paths: set[str]) -> set[str]:
        """Return those of the volumes that another domain uses."""
        if not paths:
            return set()
        users = self._users = self._users or await self._connection.read(operations.users_by_path)
        return {path for path in paths if users.get(path, set()) - {key}}

    async def _disks_among(self, paths: set[str]) -> list[str]:
        return await self._existing({path for path in paths if not Volume(path).is_seed})

    async def _existing(self, paths: set[str]) -> list[str]:
        return await self._connection.read(lambda c: sorted(p for p in paths if volume_at(c, p)))

    async def delete(self, step: Delete[Domain]) -> Outcome:
        vm, ours = step.live.body, await self._volumes_of(step.live)
        if ours:
            await self._connection.read(lambda c: self._storage(c).check_reachable(ours))
        self._users = None
        for path in await self._shared(vm.id, ours):
            self._warn(f"the volume {path} is kept, because another VM uses it")
            ours.remove(path)
        if unlisted := await self._disks_among(ours - {loss.id for loss in step.losses}):
            return Outdated(f"it would also delete {unlisted[0]}")
        if vm.power != "stopped":
            await self.power_off(vm)
        # Ours first: an overlay that is left still names them, and so is found by the next try.
        for path in sorted(ours, key=lambda path: (not is_own_volume(vm.id, path), path)):
            await self._connection.change(partial(operations.remove_volume, path))
        return await self._act(vm, operations.undefine)

    async def _creation(self, put: Put[LibvirtVirtualMachine]) -> str:
        spec = put.target.body
        domain = skeleton((await self._connection.opened()).capabilities, put.key, spec.name)
        return await self._connection.read(
            lambda c: Draft(c, partial(self._storage, c), spec, domain).creation(put)
        )

    async def _update(
        self, spec: LibvirtVirtualMachine, vm: Domain, changes: Sequence[Difference]
    ) -> str | None:
        domain = fromstring(vm.xml)
        return await self._connection.read(
            lambda c: Draft(c, partial(self._storage, c), spec, domain).update(vm, changes)
        )

    async def _make_volumes(
        self, spec: LibvirtVirtualMachine, vm: Domain, changes: Sequence[Difference] = ()
    ) -> Outcome:
        notes = vm.notes
        for volume in vm.notes.pending:
            if volume.is_seed:
                notes = await self._upload_seed(spec, vm, volume.path, changes)
            else:
                await self._make(volume)
        return await self._note(vm, replace(notes, pending=()))

    async def _make_or_take_back(
        self, spec: LibvirtVirtualMachine, former: Domain, xml: str
    ) -> Outcome:
        """Make the volumes that `xml` added, or undo it: the VM cannot start without them."""
        added = [volume.path for volume in Notes.of(fromstring(xml)).pending]
        if not added:
            return Done()
        new = await self._connection.read(lambda c: [p for p in added if not volume_at(c, p)])
        seen = await self.reread(former.id)
        if not isinstance(seen, Present):
            return Done()
        try:
            return await self._make_volumes(spec, seen.body)
        except Rejected:
            for path in new:
                await self._connection.change(partial(operations.remove_volume, path))
            await self._define(former.xml)
            raise

    async def _make(self, volume: Volume) -> None:
        await self._connection.change(lambda c: self._storage(c).make(volume))

    async def _upload_seed(
        self, spec: LibvirtVirtualMachine, vm: Domain, path: str, changes: Sequence[Difference]
    ) -> Notes:
        """Gives the notes that say so."""
        still_blank = not spec.cloud_init and vm.cloud_init == BLANK
        notes = replace(
            vm.notes,
            cloud_init=BLANK if still_blank else vm.fingerprint_of(spec),
            given=fingerprints(vm.id, spec.cloud_init) if spec.cloud_init else (),
        )
        if vm.runs_again(spec) and any(change.path == "cloudInit" for change in changes):
            notes = replace(notes, instance=new_instance(vm.id), renews_network=True)
        image = partial(seed_image, vm.id, spec.name, spec.cloud_init, notes)
        await self._connection.change(lambda c: self._storage(c).upload(path, image()))
        return notes

    async def _define(self, xml: str) -> Outcome:
        await self._connection.change(lambda connection: connection.defineXML(xml))
        return Done()

    async def _note(self, vm: Domain, notes: Notes) -> Outcome:
        xml = None if notes == Notes() else tostring(notes.element(vm.id), "unicode")
        flags = libvirt.VIR_DOMAIN_AFFECT_CONFIG if vm.persistent else 0
        flags |= libvirt.VIR_DOMAIN_AFFECT_LIVE if vm.power != "stopped" else 0
        kind = libvirt.VIR_DOMAIN_METADATA_ELEMENT
        return await self._act(
            vm, lambda domain: domain.setMetadata(kind, xml, PREFIX, NAMESPACE, flags)
        )

    async def _act(self, vm: Domain, action: Callable[[Any], object]) -> Outcome:
        await self._connection.change(lambda c: action(c.lookupByUUIDString(vm.id)))
        return Done()


def _host_id(opened: Opened) -> str | None:
    return opened.capabilities.findtext("host/uuid")
