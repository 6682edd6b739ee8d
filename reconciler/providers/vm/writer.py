"""A write is a row of stages: create, mark, stop, reconfigure, start.

Each is chosen from a fresh read, so a write that is cut short anywhere is finished by the next.
"""

import time
from collections.abc import Awaitable, Collection, Sequence

from reconciler.model.value import replace
from reconciler.providers import (
    BackendError,
    Delete,
    Difference,
    Done,
    InProgress,
    Key,
    Outcome,
    Outdated,
    Present,
    Put,
    Refused,
    Release,
    Step,
    Unknown,
)
from reconciler.providers.support.failures import as_outcome
from reconciler.providers.vm import fallback
from reconciler.providers.vm.hypervisor import Hypervisor, Rejected
from reconciler.providers.vm.machine import Machine
from reconciler.providers.vm.pacing import PACED, Pace
from reconciler.providers.vm.spec import VirtualMachine
from reconciler.providers.vm.work import check_possible, while_held, work_for

_SHUTDOWN = "shutdown:"
_MOST_STAGES = 6


class Writer:
    def __init__(self, hypervisor: Hypervisor, pace: Pace, shutdown_timeout: float) -> None:
        self._hypervisor = hypervisor
        self._pace = pace
        self._shutdown_timeout = shutdown_timeout
        # Guests that let a shutdown run out. `follow` must not write, so the next write acts.
        self._overdue: set[Key] = set()
        self._deleted: set[str] = set()

    def has_deleted(self, ids: Collection[str]) -> bool:
        """Such a VM is being replaced: it has neither vanished nor moved."""
        return not self._deleted.isdisjoint(ids)

    async def write(self, step: Step) -> Outcome:
        try:
            if step.live and (objection := await self._objection(step.key, step.live)):
                return objection
            match step:
                case Put():
                    return await self._put(while_held(step))
                case Delete():
                    self._deleted.update(step.live.ids)
                    return await self._hypervisor.delete(step)
                case Release():
                    return await self._hypervisor.set_mark(step.live.body, None)
        except Rejected as rejection:
            return Refused(rejection.reason, str(rejection))
        except BackendError as error:
            return as_outcome(error)

    async def follow(self, key: Key, handle: str) -> Outcome:
        if handle == PACED:
            return self._pace.wait(key) or Outdated("its turn has come")
        if handle.startswith(fallback.TRIAL):
            tried, _, task = handle.removeprefix(fallback.TRIAL).partition(":")
            return fallback.settle(tried, await self._hypervisor.follow(key, task))
        if not handle.startswith(_SHUTDOWN):
            return await self._hypervisor.follow(key, handle)
        seen = await self._hypervisor.reread(key)
        if not isinstance(seen, Present) or seen.body.power == "stopped":
            return Done()
        deadline = float(handle.removeprefix(_SHUTDOWN))
        if time.time() < deadline:
            return _shutting_down(deadline)
        self._overdue.add(key)
        return Outdated("the guest did not shut down in time")

    async def _objection(self, key: Key, planned_on: Present[Machine]) -> Outcome | None:
        """Neither hypervisor has a precondition for every write, so look just before it."""
        try:
            seen = await self._hypervisor.reread(key)
        except BackendError as error:
            seen = Unknown(error.reason, str(error))
        if isinstance(seen, Unknown):
            return Refused(seen.reason, seen.message, transient=True)
        unchanged = isinstance(seen, Present) and seen.version == planned_on.version
        return None if unchanged else Outdated()

    async def _put(self, put: Put) -> Outcome:
        if put.live:
            may_cycle = bool(work_for(put.target.body, put.live.body, put.ignore).cold)
            outcome = await self._stage(put, put.live, may_cycle) or Done()
        elif waiting := self._pace.wait(put.key):
            return waiting
        else:
            may_cycle = False
            outcome = await self._hypervisor.create(put)
            # A guest that is back on its disks has the data it had. An edit is a write of its own.
            put = replace(put, ignore=("/cloudInit",))
        return await self._go_on(put, may_cycle) if isinstance(outcome, Done) else outcome

    async def _go_on(self, put: Put, may_cycle: bool) -> Outcome:
        """Something has landed, so a refusal is left for the next write to meet and report."""
        for _ in range(_MOST_STAGES):
            try:
                seen = await self._hypervisor.reread(put.key)
                if not isinstance(seen, Present) or seen.mark != put.mark:
                    break
                outcome = await self._stage(put, seen, may_cycle)
            except Rejected:
                break
            except BackendError as error:
                outcome = as_outcome(error)
            if isinstance(outcome, Refused) and outcome.receipt:
                return outcome
            if outcome is None or isinstance(outcome, Refused | Outdated):
                break
            if not isinstance(outcome, Done):
                return outcome
        return Done()

    async def _stage(self, put: Put, live: Present[Machine], may_cycle: bool) -> Outcome | None:
        """Do the next thing, if there is one."""
        spec, vm = put.target.body, live.body
        if live.mark != put.mark:
            return await self._hypervisor.set_mark(vm, put.mark)
        if fallback.is_due(put, vm):
            former, changes = fallback.way_back(put, vm)
            return await _settled(fallback.GOING_BACK, self._advance(former, vm, changes))
        work = work_for(spec, vm, put.ignore)
        if work.touches("template"):
            raise Rejected("Immutable", "the template of a VM cannot change in place")
        check_possible(work, spec, vm, put.ignore)
        if work.cold and not may_cycle:
            return Outdated("it was started after it was read")
        if work.cold or (work.touches("power") and spec.power == "stopped"):
            return await self._stop(vm)
        self._overdue.discard(vm.id)
        if not work.diff:
            return None
        write = self._advance(spec, vm, work.changes)
        tried = fallback.trial(put, vm, changing=bool(work.changes))
        return await (_settled(tried, write) if tried else write)

    async def _advance(
        self, spec: VirtualMachine, vm: Machine, changes: Sequence[Difference]
    ) -> Outcome:
        if changes:
            return await self._hypervisor.reconfigure(spec, vm, changes)
        return await self._hypervisor.start(vm)

    async def _stop(self, vm: Machine) -> Outcome:
        patient = vm.power == "running" and vm.id not in self._overdue
        if patient and await self._hypervisor.ask_to_stop(vm):
            return _shutting_down(time.time() + self._shutdown_timeout)
        self._overdue.discard(vm.id)
        return await self._hypervisor.power_off(vm)


async def _settled(tried: str, write: Awaitable[Outcome]) -> Outcome:
    try:
        return fallback.settle(tried, await write)
    except Rejected as rejection:
        return fallback.settle(tried, Refused(rejection.reason, str(rejection)))


def _shutting_down(deadline: float) -> InProgress:
    return InProgress(f"{_SHUTDOWN}{deadline:.3f}", "waiting for the guest to shut down")
