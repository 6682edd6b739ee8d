"""The provider contract, met once for every hypervisor."""

import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar
from uuid import UUID

from pydantic import ValidationError

from reconciler.providers import (
    Absent,
    Assessment,
    BackendError,
    Change,
    Content,
    Context,
    Discovered,
    Equal,
    HealthReport,
    Invalid,
    Key,
    Loss,
    Observation,
    Outcome,
    Present,
    Probe,
    Provider,
    Put,
    Replace,
    Target,
    Unknown,
    Update,
)
from reconciler.providers.contract.kinds import kinds_of
from reconciler.providers.support.failures import as_unknown
from reconciler.providers.vm import fallback
from reconciler.providers.vm.health import health_of
from reconciler.providers.vm.hypervisor import Hypervisor, Rejected
from reconciler.providers.vm.machine import ONCE_NAMED, Machine
from reconciler.providers.vm.migration import Search
from reconciler.providers.vm.pacing import Pace
from reconciler.providers.vm.size import MIB, format_size
from reconciler.providers.vm.spec import KIND, HypervisorConfig, VirtualMachine
from reconciler.providers.vm.work import check_possible, while_held, work_for
from reconciler.providers.vm.writer import Writer

_RUNS_AGAIN = "cloud-init will run all of userData again, and make new SSH host keys"


class VmProvider(Provider[VirtualMachine, Machine]):
    batch_size = 20
    extra: ClassVar[str]

    def __init__(self, config: HypervisorConfig, context: Context) -> None:
        super().__init__(config, context)
        try:
            self._hypervisor = self._load_hypervisor()
        except ImportError as error:
            raise BackendError(
                "MissingExtra",
                f"the {self.extra} provider needs the module {error.name}; in a checkout of "
                f"reconciler, run: pip install '.[{self.extra}]'",
                sent=False,
            ) from None
        self._pace = Pace(config.recreations_per_minute)
        self._writer = Writer(self._hypervisor, self._pace, config.shutdown_timeout)

    @abstractmethod
    def _load_hypervisor(self) -> Hypervisor:
        """The only place that imports the vendor's library."""

    @classmethod
    def declare(cls, placement: Any, spec: VirtualMachine) -> Sequence[Target[VirtualMachine]]:
        fields = spec.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        target = Target(
            scope="",
            key=None,
            body=spec,
            fields={**fields, "power": spec.power},
            family=spec.name,
            holds_data=True,
            secret_fields=("/cloudInit",),
            memo={f"{ONCE_NAMED}{spec.name}": ""},
        )
        return [target]

    @classmethod
    def has_output(cls, kind: str, field: str) -> bool:
        return field in ("id", "mac", "ip")

    def generate(self, target: Target[VirtualMachine], seed: bytes) -> Key:
        return str(UUID(bytes=seed[:16], version=4))

    async def aclose(self) -> None:
        await self._hypervisor.aclose()

    async def identify(self, scope: str) -> str | None:
        return await self._hypervisor.identify()

    async def observe(
        self, scope: str, probes: Mapping[Key, Probe[VirtualMachine]], *, whole: bool
    ) -> Mapping[Key, Observation[Machine]]:
        seen = dict(await self._hypervisor.observe(probes, whole=whole))
        search = self._search()
        for key in probes.keys() & seen.keys():
            seen[key] = await self._weigh(key, probes[key], seen[key], search)
        return seen

    def _search(self) -> Search:
        peers = self.context.peers().items()
        return Search({n: peer._hypervisor for n, peer in peers if isinstance(peer, VmProvider)})

    async def _weigh(
        self, key: Key, probe: Probe[VirtualMachine], seen: Observation[Machine], search: Search
    ) -> Observation[Machine]:
        """What the hypervisor's answer means, given the VM's past and the other Backends."""
        if isinstance(seen, Absent) and probe.ids and not self._writer.has_deleted(probe.ids):
            return await self._vanished(key, probe, search)
        if not isinstance(seen, Present):
            return seen
        self._pace.present(key)
        if seen.body.power == "stopped":
            return await search.stopped(key, seen, probe)
        return fallback.remember(seen, probe)

    async def _vanished(
        self, key: Key, probe: Probe[VirtualMachine], search: Search
    ) -> Absent | Unknown:
        if probe.target:
            self._pace.vanished(key)
            if isinstance(elsewhere := await search.vanished(key, probe), Unknown):
                return elsewhere
        if probe.handle:  # It is being made again.
            return Absent()
        try:
            traces = await self._hypervisor.traces(key, probe)
        except BackendError as error:
            return as_unknown(error)
        if traces and not probe.target and await search.finds(key, probe):
            return Absent()  # Its manifest has followed it, and it may still use those files.
        return traces or Absent()

    async def inventory(
        self, scope: str, like: Sequence[Target[VirtualMachine]] = ()
    ) -> Mapping[Key, Observation[Machine]]:
        return await self._hypervisor.inventory({target.family for target in like})

    async def assess(
        self, scope: str, puts: Sequence[Put[VirtualMachine, Machine]], *, thorough: bool
    ) -> Sequence[Assessment]:
        self._hypervisor.begin_batch()
        assessments: list[Assessment] = []
        search = self._search()
        for put in puts:
            try:
                assessments.append(await self._assess(while_held(put), thorough, search))
            except Rejected as rejection:
                assessments.append(Invalid(rejection.reason, str(rejection)))
            except BackendError as error:
                assessments.append(as_unknown(error))
        return assessments

    async def _assess(
        self, put: Put[VirtualMachine, Machine], thorough: bool, search: Search
    ) -> Assessment:
        if put.live is None:
            if thorough:
                await self._hypervisor.check_create(put)
            doubt = await search.marked(put.mark)
            return Update(blind=bool(doubt), cause=doubt)
        spec, vm = put.target.body, put.live.body
        work = work_for(spec, vm, put.ignore)
        if not work.diff:
            return Equal()
        if work.touches("template"):
            await self._hypervisor.check_create(put)
            return Replace(work.diff, "its template changed")
        check_possible(work, spec, vm, put.ignore)
        await self._hypervisor.check_update(spec, vm, work.changes)
        disruptions = []
        if work.cold and spec.power == "running":
            fallback.check_not_refused(put)
            disruptions.append(f"needs a power cycle to change {', '.join(work.cold)}")
        if work.touches("cloudInit") and vm.runs_again(spec):
            disruptions.append(_RUNS_AGAIN)
        return Update(work.diff, "; ".join(disruptions))

    async def losses(self, scope: str, key: Key, live: Present[Machine]) -> Sequence[Loss]:
        disks = await self._hypervisor.own_disks(live)
        return [Loss(key, Content.DATA), *(Loss(id, Content.DATA, follows=True) for id in disks)]

    async def write(
        self, scope: str, changes: Sequence[Change[VirtualMachine, Machine]]
    ) -> Sequence[Outcome]:
        self._hypervisor.begin_batch()
        return [await self._writer.write(step) for (step,) in changes]

    async def follow(self, scope: str, key: Key, handle: str) -> Outcome:
        return await self._writer.follow(key, handle)

    async def watch(self, scope: str, wake: Callable[[Collection[Key] | None], None]) -> None:
        await self._hypervisor.watch(wake)

    def outputs(self, live: Present[Machine], wanted: Collection[str]) -> Mapping[str, object]:
        vm = live.body
        outputs = {"id": vm.id, "mac": vm.links[0].mac if vm.links else None, "ip": vm.ip}
        return {name: value for name, value in outputs.items() if value}

    def health(self, live: Present[Machine], target: Target[VirtualMachine]) -> HealthReport:
        return health_of(live.body, target.body)

    def describe(self, scope: str, key: Key, live: Present[Machine]) -> Discovered | None:
        if live.manager:
            return None
        spec = _spec_of(live.body)
        try:
            kinds_of(type(self))[KIND].spec.model_validate(spec)
        except ValidationError:
            self.context.warn(f"no manifest can describe the VM {live.body.name!r}")
            return None
        return Discovered(KIND, re.sub(r"[\s#\[\]]+", "-", live.body.name), spec)


def _spec_of(vm: Machine) -> dict[str, object]:
    """What a manifest cannot say exactly is left out, and so left alone."""
    spec: dict[str, object] = {"name": vm.name, "cpus": vm.cpus}
    if vm.memory % MIB == 0:
        spec["memory"] = format_size(vm.memory)
    spec["power"] = "stopped" if vm.power == "stopped" else "running"
    if vm.disks and all(size and size % MIB == 0 for size in vm.disks):
        spec["disks"] = [{"size": format_size(size)} for size in vm.disks if size]
    if all(link.network for link in vm.links):
        spec["networks"] = [link.network for link in vm.links]
    return {**spec, **vm.placement()}
