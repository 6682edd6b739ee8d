"""What the engine asks of a release.

The rest of this package is imported on first use, since a command that meets no release then
starts sooner.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from reconciler.model.value import replace
from reconciler.providers import (
    Absent,
    Address,
    Assessment,
    BackendError,
    Change,
    Discovered,
    HealthReport,
    Invalid,
    Key,
    Kind,
    LongWrite,
    Loss,
    Observation,
    Outcome,
    Present,
    Probe,
    Put,
    Target,
    Unknown,
    Unplaced,
)
from reconciler.providers.contract.bundled import SpecRules
from reconciler.providers.kubernetes.charts.downloads import Charts
from reconciler.providers.kubernetes.charts.errors import ChartError
from reconciler.providers.kubernetes.client.cluster import Cluster
from reconciler.providers.kubernetes.client.config import Placement
from reconciler.providers.kubernetes.client.fan_out import fan_out
from reconciler.providers.kubernetes.client.keys import Ref
from reconciler.providers.kubernetes.objects.claims import Claims
from reconciler.providers.kubernetes.objects.health import discreet_health
from reconciler.providers.kubernetes.objects.inventory import inventory_of_records
from reconciler.providers.kubernetes.objects.kind import OBJECT
from reconciler.providers.kubernetes.objects.records import RELEASE, release_of
from reconciler.providers.kubernetes.objects.watcher import Wake
from reconciler.providers.kubernetes.releases.spec import OUTPUTS, ReleaseSpec, Wanted
from reconciler.providers.support.failures import as_outcome, as_unknown

if TYPE_CHECKING:
    from reconciler.providers.kubernetes.releases.installed import Installed
    from reconciler.providers.kubernetes.releases.parts import Parts


class Releases(Kind[Any, Any], SpecRules):
    Spec = ReleaseSpec
    any_field = True
    covered_kind = OBJECT

    @classmethod
    def declare(cls, placement: Placement, spec: ReleaseSpec) -> Sequence[Target[Any]]:
        from reconciler.providers.kubernetes.releases.completion import declared_target

        return [declared_target(spec, placement.namespace)]

    @classmethod
    def name_fields(cls, spec: Mapping[str, Any]) -> Collection[str]:
        return ("/namespace", "/release", "/patches", "/omit")

    @classmethod
    def locate(cls, placement: Placement, spec: Mapping[str, Any]) -> tuple[str, Key] | None:
        namespace, name = spec.get("namespace") or placement.namespace, spec.get("release")
        return ("", Ref(RELEASE, str(namespace), str(name)).key) if namespace and name else None

    @classmethod
    def has_output(cls, kind: str, field: str) -> bool:
        return field in OUTPUTS or field.startswith("/")

    def __init__(self, cluster: Cluster, charts: Charts, claims: Claims) -> None:
        self._cluster = cluster
        self._charts = charts
        self._claims = claims
        self._in_use = False

    @cached_property
    def _parts(self) -> "Parts":
        from reconciler.providers.kubernetes.releases.parts import Parts

        self._in_use = True
        return Parts(self._cluster, self._charts, self._claims)

    async def complete(
        self, declared: Mapping[Address, Target[ReleaseSpec]]
    ) -> Mapping[Address, Target[Wanted] | Unplaced]:
        if not (declared or self._in_use):
            return {}
        parts = self._parts
        before = parts.completion.wanted.keys()
        completed = await parts.completion.complete(declared)
        for key in before - parts.completion.wanted.keys():
            parts.renderer.forget(key)
            parts.restorer.forget(key)
            parts.masking.forget(key)
            parts.crds.forget(key)
        return completed

    async def observe(
        self, scope: str, probes: Mapping[Key, Probe[Wanted]], *, whole: bool
    ) -> Mapping[Key, Observation[Any]]:
        """A `whole` read adds the releases that have our mark and were not asked for."""
        if not (probes or self._in_use):
            return {}
        parts = self._parts
        if whole:
            strays = await parts.storage.marked_beside(list(map(Ref.parse, probes)))
            probes = {**dict.fromkeys(strays, Probe()), **probes}
            parts.secrets.retain(probes)
            parts.observer.retain({*probes, *parts.completion.wanted})
        seen = await parts.observer.observe(probes, whole=whole)
        for key, live in seen.items():
            if isinstance(live, Present):
                live = replace(live, memo={**live.memo, **parts.renderer.memo(key)})
                seen[key] = await parts.masking.with_secret_outputs(probes[key], live)
        return seen

    async def inventory(
        self, scope: str, like: Sequence[Target[Any]] = ()
    ) -> Mapping[Key, Observation[Any]]:
        """What is declared is asked for by name, in case Secrets may not be listed everywhere."""
        declared = {*self._claims.releases, *self._claims.unrendered}
        namespaces = {
            self._cluster.namespace,
            *(r.namespace for r in self._claims.objects.values()),
        }
        stored = await inventory_of_records(self._cluster.api, namespaces - {""})
        unseen = {key: each for key, each in stored.items() if isinstance(each, Unknown)}
        refs = filter(None, (release_of(Ref.parse(key)) for key in stored))
        probes = dict.fromkeys({*(ref.key for ref in refs), *declared}, Probe[Wanted]())
        seen = {**unseen, **await self.observe(scope, probes, whole=False)}
        return {key: live for key, live in seen.items() if not isinstance(live, Absent)}

    async def assess(
        self, scope: str, puts: Sequence[Put[Wanted, "Installed"]], *, thorough: bool
    ) -> Sequence[Assessment]:
        async def assess(put: Put[Wanted, "Installed"]) -> Assessment:
            masking = self._parts.masking
            try:
                return await masking.masked(put, await self._parts.planner.plan(put))
            except ChartError as error:
                message = await masking.scrubbed(put, str(error))
                return Invalid(error.reason, message, error.pointer, conflict=error.conflict)

        results = await fan_out(puts, assess, lambda put: put.key)
        return [as_unknown(each) if isinstance(each, BackendError) else each for each in results]

    async def losses(self, scope: str, key: Key, live: Present[Any]) -> Sequence[Loss]:
        return await self._parts.losses(key, live)

    async def write(
        self, scope: str, changes: Sequence[Change[Wanted, Any]]
    ) -> Sequence[Outcome | LongWrite]:
        steps = [step for (step,) in changes]
        results = await fan_out(steps, self._parts.writer.write, lambda step: step.key)
        return [as_outcome(each) if isinstance(each, BackendError) else each for each in results]

    async def follow(self, scope: str, key: Key, handle: str) -> Outcome:
        return await self._parts.writer.follow(key)

    async def watch(self, scope: str, wake: Wake) -> None:
        await self._parts.observer.watch(wake)

    def outputs(self, live: Present["Installed"], wanted: Collection[str]) -> Mapping[str, object]:
        return live.body.outputs(wanted)

    def health(self, live: Present["Installed"], target: Target[Wanted]) -> HealthReport:
        report = live.body.health(target.body.spec.health)
        return discreet_health(report, self._cluster.context, *live.body.quotable)

    def describe(self, scope: str, key: Key, live: Present["Installed"]) -> Discovered | None:
        from reconciler.providers.kubernetes.releases.export import described

        inside = self._cluster.chosen_namespace in ("", Ref.parse(key).namespace)
        return described(live.body, self._cluster.context.warn) if inside else None
