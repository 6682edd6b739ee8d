"""What stands between a live VM and its spec."""

from collections.abc import Sequence

from reconciler.model.pointer import overlap
from reconciler.model.value import Value, replace
from reconciler.providers import Difference, Put
from reconciler.providers.vm.hypervisor import Rejected, check_growth
from reconciler.providers.vm.machine import Machine
from reconciler.providers.vm.spec import VirtualMachine


class Work(Value):
    diff: tuple[Difference, ...]
    cold: tuple[str, ...]
    """The paths that cannot change before the VM, which is on, is stopped."""

    @property
    def changes(self) -> list[Difference]:
        return [difference for difference in self.diff if difference.path != "power"]

    def touches(self, path: str) -> bool:
        return any(difference.path == path for difference in self.diff)


def work_for(spec: VirtualMachine, vm: Machine, ignore: Sequence[str]) -> Work:
    differences = (each for each in vm.differences(spec) if not is_ignored(each.path, ignore))
    diff = (*vm.repairs(), *differences)
    cold = (each.path for each in diff if vm.power != "stopped" and vm.needs_stop(each, spec))
    return Work(diff, tuple(cold))


def while_held(put: Put[VirtualMachine, Machine]) -> Put[VirtualMachine, Machine]:
    """A VM that is off is started as it is, while an edit of it waits for a person."""
    if not (put.held and put.live):
        return put
    spec, vm = put.target.body, put.live.body
    work = work_for(spec, vm, put.ignore)
    waits = work.touches("template") or (work.touches("cloudInit") and vm.runs_again(spec))
    if not (waits and work.touches("power") and spec.power == "running"):
        return put
    return replace(put, ignore=(*put.ignore, *(f"/{each.path}" for each in work.changes)))


def check_possible(work: Work, spec: VirtualMachine, vm: Machine, ignore: Sequence[str]) -> None:
    for index, disk in enumerate(spec.disks):
        if work.touches(f"disks/{index}/size"):
            check_growth(vm.disks, index, disk.size)
            _check_resizable(vm, index)
    if work.cold and is_ignored("power", ignore):
        raise Rejected(
            "NeedsStop",
            f"{', '.join(work.cold)} can only change while the VM is off, and lifecycle.ignore "
            "leaves its power to you; shut it down",
        )


def _check_resizable(vm: Machine, index: int) -> None:
    if index < len(vm.disks) and not vm.disks[index]:
        message = f"the size of disks/{index} cannot be read; its storage may be cut off"
        raise Rejected("DiskUnreadable", message)
    if index in vm.fixed_disks:
        message = f"disks/{index} is in no storage pool, so it can grow only while the VM runs"
        raise Rejected("PoolNotFound", message)


def is_ignored(path: str, ignore: Sequence[str]) -> bool:
    return any(overlap(f"/{path}", pointer) for pointer in ignore)
