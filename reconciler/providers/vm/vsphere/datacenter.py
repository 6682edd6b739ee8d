"""A vSphere datacenter as a `Hypervisor`. Nearly every write is a task."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import anyio
from pyVmomi import vim

from reconciler.providers import (
    BackendError,
    Context,
    Delete,
    Difference,
    Done,
    InDoubt,
    InProgress,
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
from reconciler.providers.vm.vsphere.collector import read_one
from reconciler.providers.vm.vsphere.fields import VsphereConfig, VsphereVirtualMachine
from reconciler.providers.vm.vsphere.files import left_behind
from reconciler.providers.vm.vsphere.hardware import detach_foreign_disks, foreign_disks, options
from reconciler.providers.vm.vsphere.lookup import Lookup
from reconciler.providers.vm.vsphere.machine import MARK, VsphereMachine, disks_in, mark_text
from reconciler.providers.vm.vsphere.session import Fault, Session
from reconciler.providers.vm.vsphere.survey import Survey
from reconciler.providers.vm.vsphere.watch import watch

# The world moved on between our read and our write.
_OVERTAKEN = (
    vim.fault.ConcurrentAccess,
    vim.fault.DuplicateName,
    vim.fault.InvalidPowerState,
)


class Datacenter:
    def __init__(self, config: VsphereConfig, context: Context) -> None:
        self._timeout = context.timeout
        self._session = Session(config, context)
        self._survey = Survey(self._session, config)
        self.begin_batch()

    def begin_batch(self) -> None:
        self._lookup = Lookup(self._session, self._survey)

    async def aclose(self) -> None:
        await self._session.aclose()

    async def identify(self) -> str:
        return await self._survey.identify()

    async def observe(
        self, probes: Mapping[Key, Probe], *, whole: bool
    ) -> Mapping[Key, Observation]:
        return await self._survey.observe(probes, whole=whole)

    async def inventory(self, names: Collection[str]) -> Mapping[Key, Observation]:
        return await self._survey.inventory(names)

    async def reread(self, key: Key) -> Observation:
        return await self._survey.reread(key)

    async def traces(self, key: Key, probe: Probe) -> Unknown | None:
        # The files of another vCenter's VM are not for this one to know.
        if not probe.memo.get("vmx") or probe.memo["site"] != (await self._survey.site()).identity:
            return None
        layout = await self._survey.layout()
        return await left_behind(self._session, layout, probe.memo["vmx"], self._timeout)

    async def watch(self, wake: Callable[[Collection[Key] | None], None]) -> None:
        await watch(self._session, self._survey, wake)

    async def check_create(self, put: Put) -> None:
        await self._lookup.creation(put)

    async def check_update(
        self, spec: VsphereVirtualMachine, vm: VsphereMachine, changes: Sequence[Difference]
    ) -> None:
        await self._lookup.updates(spec, vm, changes)

    async def create(self, put: Put[VsphereVirtualMachine]) -> Outcome:
        request = await self._lookup.creation(put)
        # An earlier attempt that has landed shows here. One still running holds the name.
        if await self._survey.find(put.key):
            return Outdated("it exists already")
        # Fields that are ignored get their value in this write or never.
        patient = bool(put.ignore) and not put.target.body.template
        return await self._run(put.key, request.ref, request.method, patient, **request.arguments)

    async def set_mark(self, vm: VsphereMachine, mark: Mark | None) -> Outcome:
        settings = options({MARK: mark_text(mark, vm.id) if mark else ""})
        config = vim.vm.ConfigSpec(changeVersion=vm.change_version, extraConfig=settings)
        return await self._run(vm.id, vm.ref, "ReconfigVM_Task", spec=config)

    async def reconfigure(
        self, spec: VsphereVirtualMachine, vm: VsphereMachine, changes: Sequence[Difference]
    ) -> Outcome:
        request, *_ = await self._lookup.updates(spec, vm, changes)
        return await self._run(vm.id, request.ref, request.method, **request.arguments)

    async def start(self, vm: VsphereMachine) -> Outcome:
        return await self._run(vm.id, vm.ref, "PowerOnVM_Task")

    async def ask_to_stop(self, vm: VsphereMachine) -> bool:
        tools = "guest.toolsRunningStatus"
        record = await read_one(self._session, vm.ref, [tools])
        if not record or record[tools] in (None, "guestToolsNotRunning"):
            return False
        await self._session.change(vm.ref, "ShutdownGuest")
        return True

    async def power_off(self, vm: VsphereMachine) -> Outcome:
        return await self._run(vm.id, vm.ref, "PowerOffVM_Task")

    async def own_disks(self, live: Present[VsphereMachine]) -> Collection[str]:
        vm, foreign = live.body, foreign_disks(live.body)
        return [disk.backing.fileName for disk in disks_in(vm.devices) if disk not in foreign]

    async def delete(self, step: Delete[VsphereMachine]) -> Outcome:
        vm = step.live.body
        outcome: Outcome = Done()
        if vm.power != "stopped":
            outcome = await self._run(vm.id, vm.ref, "PowerOffVM_Task", True)
        if isinstance(outcome, Done) and (foreign := detach_foreign_disks(vm)):
            config = vim.vm.ConfigSpec(deviceChange=foreign)
            outcome = await self._run(vm.id, vm.ref, "ReconfigVM_Task", True, spec=config)
        if isinstance(outcome, Done):
            outcome = await self._run(vm.id, vm.ref, "Destroy_Task")
        return outcome

    async def follow(self, key: Key, handle: str) -> Outcome:
        record = await read_one(self._session, vim.Task(handle), ["info"])
        if record is None:
            return InDoubt(f"vSphere no longer knows {handle}")
        info = record["info"]
        if info.state == "error":
            return _failure(Fault(info.error))
        if info.state != "success":
            return InProgress(handle, f"vSphere is running {info.descriptionId} as {handle}")
        if isinstance(info.result, vim.VirtualMachine):
            self._survey.refs[key] = info.result._moId
        return Done()

    async def _run(
        self, key: Key, ref: Any, method: str, patient: bool = False, /, **arguments: Any
    ) -> Outcome:
        """Start a task and see how it stands. Only a short one is worth being `patient` with."""
        try:
            task = await self._session.change(ref, method, **arguments)
        except Fault as fault:
            return Outdated() if fault.is_missing(ref) else _failure(fault)
        if task is None:
            return InDoubt(f"vSphere named no task for {method}")
        deadline = anyio.current_time() + (self._timeout if patient else 0)
        try:
            while True:
                outcome = await self.follow(key, task._moId)
                if not isinstance(outcome, InProgress) or anyio.current_time() >= deadline:
                    return outcome
                await anyio.sleep(0.2)
        except BackendError:
            return InProgress(task._moId, f"vSphere began {task._moId}")


def _failure(error: Fault) -> Outcome:
    if isinstance(error.fault, _OVERTAKEN):
        return Outdated(str(error))
    if error.sent:
        return InDoubt(str(error))
    busy = isinstance(error.fault, vim.fault.TaskInProgress)
    return Refused(error.reason, str(error), transient=busy)
