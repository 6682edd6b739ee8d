"""Works out the steps for each Backend, and takes them phase by phase."""

from collections import Counter
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio

from reconciler.engine.commands.job import Job, converge
from reconciler.engine.controller.controller import Controller
from reconciler.engine.controller.controller_set import ControllerSet
from reconciler.engine.runtime import Mode, Runtime
from reconciler.engine.state.cache import StateCache
from reconciler.manifests.validation import suggestion
from reconciler.model.address import selects
from reconciler.model.desired import Declared, Resource
from reconciler.model.errors import UsageError
from reconciler.model.item import sets_of
from reconciler.model.observation import Unknown
from reconciler.model.state import State
from reconciler.model.status import Reason
from reconciler.moving.handover import argocd, flux
from reconciler.moving.handover.live import LiveCluster, setting
from reconciler.moving.handover.scene import Scene
from reconciler.moving.handover.steps import HandoverError, Phase, Step, Survey, some
from reconciler.providers import BackendError, Key
from reconciler.providers.kubernetes import Kubernetes
from reconciler.providers.kubernetes.client import keys
from reconciler.providers.kubernetes.client.fan_out import IN_FLIGHT
from reconciler.providers.kubernetes.client.keys import Ref
from reconciler.providers.kubernetes.objects.records import RELEASE
from reconciler.reporting.report import entries_of, require_matches

_MOST_TRIES = 3
# For a controller that works from a cache to undo a step, if it is going to.
_SETTLE_SECONDS = 1
_no_prune = setting(annotations={f"{flux.KUSTOMIZATION.group}/prune": "disabled"})


@dataclass(frozen=True)
class Options:
    selectors: Sequence[str]
    hub: str | None
    assume_stopped: bool
    timeout: float


@dataclass
class Handover:
    """That of one Backend."""

    backend: str
    cluster: LiveCluster
    hub: LiveCluster
    options: Options
    declared: set[Key] = field(default_factory=set)
    chosen: set[Key] = field(default_factory=set)
    releases: dict[Ref, frozenset[Key]] = field(default_factory=dict)
    observed: dict[Key, str] = field(default_factory=dict)
    unknown: dict[str, str] = field(default_factory=dict)

    def add(self, resource: Resource, failure: str) -> None:
        """`failure` is what a plan says of the resource."""
        groups = (resource.parent, *sets_of(resource.items))
        selected = selects(self.options.selectors, resource.address, *groups)
        if not isinstance(resource, Declared):
            # No object of a kind that is not served can exist.
            if selected and resource.reason not in (Reason.UNKNOWN_KIND, Reason.EMPTY):
                self.unknown[resource.address] = f"its objects are not known: {resource.message}"
            return
        target = resource.target
        if not target.key:
            return
        ref = Ref.parse(target.key)
        objects = frozenset(target.covers if ref.kind == RELEASE else (target.key,))
        self.declared |= objects
        if not selected:
            return
        if resource.lifecycle.mode == "observe":
            self.observed |= dict.fromkeys(objects, resource.parent or resource.address)
        elif not objects:
            self.unknown[resource.address] = f"its objects are not known: {failure}"
        else:
            self.chosen |= objects
            if ref.kind == RELEASE:
                self.releases[ref] = objects

    async def survey(self) -> Survey:
        options, survey = self.options, Survey(refused=dict(self.unknown))
        live = await self.cluster.existing(self.declared)
        declared, chosen = frozenset(self.declared), frozenset(self.chosen)
        scene = Scene(
            self.cluster,
            self.hub,
            declared,
            chosen,
            self.releases,
            live,
            options.assume_stopped,
            options.timeout,
        )
        argo = argocd.ArgoCd(scene, survey)
        await flux.Flux(scene, survey).add_steps()
        await argo.add_steps()
        for key in self.observed.keys() & live.keys():
            holders = (
                flux.holder_of(live[key], k) for k in (flux.KUSTOMIZATION, flux.HELM_RELEASE)
            )
            if any(holders) or any(map(argo.is_active, argo.owners_of(live[key]))):
                cause = "it has `mode: observe`, so nothing would look after its objects"
                survey.refused[self.observed[key]] = cause
        if missing := self.chosen - live.keys():
            survey.notes.append(
                f"these are not in {self.cluster.url}, so `apply` would create them; if they "
                f"should be, check the context, namespaces and release names: {some(missing)}"
            )
        await self._keep_containers(scene, survey, argo)
        # Like steps stand together, but for the stops, whose order matters.
        survey.steps = sorted(
            dict.fromkeys(survey.steps),
            key=lambda step: (step.phase, "" if step.phase is Phase.STOP else step.what),
        )
        return survey

    async def _keep_containers(self, scene: Scene, survey: Survey, argo: argocd.ArgoCd) -> None:
        """A Namespace or a CRD that stays with the other tool would take our objects with it."""
        needed: set[Key] = set()
        for body in scene.chosen_live.values():
            resource = await self.cluster.catalog.find(keys.ObjectKind.of(body))
            needed.update(keys.needs_of(body, resource.plural) if resource else ())
        kinds = (keys.NAMESPACE, keys.DEFINITION)
        staying = [key for key in needed - self.chosen if Ref.parse(key).kind in kinds]
        what = "keep {} from deleting what holds our objects"
        for live in (await self.cluster.existing(staying)).values():
            if flux.holder_of(live, flux.KUSTOMIZATION):
                survey.edit(Phase.PROTECT, what.format("Flux"), self.cluster, live, _no_prune)
            elif argo.owners_of(live):
                survey.edit(Phase.PROTECT, what.format("Argo CD"), self.cluster, live, argocd.keep)

    async def take(self, agreed: Collection[Step]) -> Survey:
        """Look again after each phase, so that the next starts only if that has had its effect."""
        taken: Counter[Step] = Counter()
        while True:
            survey = await self.survey()
            due = [each for each in survey.steps if not (each.phase is Phase.WAIT and taken[each])]
            if not due:
                return survey
            steps = [each for each in due if each.phase is due[0].phase]
            for step in steps:
                if step not in agreed:
                    raise HandoverError(f"there is a new step for {step.subject}; run it again")
                if taken[step] >= _MOST_TRIES:
                    raise HandoverError(f"something keeps undoing this: {step.what} {step.subject}")

            taken.update(steps)
            await _take_phase(steps)


async def _take_phase(steps: Sequence[Step]) -> None:
    phase, queue = steps[0].phase, iter(steps)

    async def work() -> None:
        for step in queue:
            try:
                await step.take()
            except BackendError as error:
                raise BackendError(error.reason, f"{step.subject}: {error}") from None

    # Owners are stopped in order, since a parent that still runs would undo its child's stop.
    workers = {Phase.STOP: 1, Phase.WAIT: len(steps)}.get(phase, IN_FLIGHT)
    async with anyio.create_task_group() as group:
        for _ in range(workers):
            group.start_soon(work)
    await anyio.sleep(_SETTLE_SECONDS if phase is Phase.STOP else 0)


@asynccontextmanager
async def handovers(job: Job, state: State, options: Options) -> AsyncIterator[list[Handover]]:
    """A plan is made first, since that is what renders the manifests for their cluster."""
    cache = StateCache(state.copy())
    controllers = ControllerSet(Runtime(job.revision, cache, job.policy, Mode.PLAN))
    names = [
        n for n, each in job.revision.backends.items() if issubclass(each.provider, Kubernetes)
    ]
    if not names:
        raise UsageError("no Backend has `provider: kubernetes`, so there is nothing to hand over")
    if options.hub is not None and options.hub not in names:
        raise UsageError(
            f"no Kubernetes Backend is named {options.hub}{suggestion(options.hub, names)}"
        )
    try:
        await controllers.use(job.revision)
        await converge(controllers)
        entries = [each for each in entries_of(cache.state) if each.backend in names]
        require_matches(entries, options.selectors)
        failures = {each.address: each.message for each in entries}
        wanted = {e.backend for e in entries if selects(options.selectors, e.address, *e.groups)}
        found = []
        for name in sorted(wanted):
            controller = controllers.by_name[name]
            cluster = hub = _cluster_of(controller)
            if options.hub not in (None, name):
                hub = _cluster_of(controllers.by_name[str(options.hub)])
            found.append(handover := Handover(name, cluster, hub, options))
            for address, resource in controller.desired.resources.by_address.items():
                handover.add(resource, failures.get(address, ""))
        yield found
    finally:
        await controllers.close()


def _cluster_of(controller: Controller) -> LiveCluster:
    provider = controller.connection.provider
    if isinstance(provider, Unknown):
        raise BackendError(provider.reason, f"backend {controller.name}: {provider.message}")
    assert isinstance(provider, Kubernetes)
    return LiveCluster(provider.cluster)
