"""The objects of one Backend's bundles and releases, by the renderers that `plan` uses."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from tarfile import TarError
from typing import Any

import anyio
from anyio import to_thread

from reconciler.engine.desired.expansion import with_secret_fields
from reconciler.manifests.revision import Manifest
from reconciler.model.pointer import lookup
from reconciler.model.status import Reason
from reconciler.model.value import Value, replace
from reconciler.moving.offline.cluster import AssumedCluster
from reconciler.moving.offline.pieces import Failure, Piece
from reconciler.providers import Address, BackendError, SpecError, Status, Target, Unplaced
from reconciler.providers.kubernetes.bundles.completion import Completion
from reconciler.providers.kubernetes.charts.downloads import Chart, Charts, is_range
from reconciler.providers.kubernetes.charts.errors import ChartError
from reconciler.providers.kubernetes.charts.render_comparison import (
    with_secret_fields as with_traced_secrets,
)
from reconciler.providers.kubernetes.charts.render_comparison import with_volatile_fields
from reconciler.providers.kubernetes.charts.repositories import without_login
from reconciler.providers.kubernetes.charts.searches import calls_lookup, names_any
from reconciler.providers.kubernetes.charts.secret_flow import render_decoys
from reconciler.providers.kubernetes.charts.secret_names import refuse, secret_names_in_chart
from reconciler.providers.kubernetes.charts.templates import next_second
from reconciler.providers.kubernetes.client import keys
from reconciler.providers.kubernetes.client.fan_out import fan_out
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind
from reconciler.providers.kubernetes.objects.claims import Claims
from reconciler.providers.kubernetes.objects.desired import Desired, Home, target_of
from reconciler.providers.kubernetes.objects.records import bodies_in
from reconciler.providers.kubernetes.releases.completion import release_target
from reconciler.providers.kubernetes.releases.crd_sources import CrdSources
from reconciler.providers.kubernetes.releases.hooks import is_hook, is_test
from reconciler.providers.kubernetes.releases.members import POLICY, ObjectReader
from reconciler.providers.kubernetes.releases.renderer import ReleaseRenderer
from reconciler.providers.kubernetes.releases.spec import ReleaseSpec, Wanted

Results = list[Piece | Failure]


class _Release(Value):
    chart: Chart
    objects: Sequence[Desired]
    crds: Sequence[Object]


class KubernetesRenderer:
    def __init__(self, cluster: AssumedCluster) -> None:
        self._cluster, self._context = cluster, cluster.context
        self._charts = Charts(cluster)
        self._bundles = Completion(cluster, self._charts, Claims())
        self._members = ObjectReader(cluster.api, cluster.catalog)
        self._renderer = ReleaseRenderer(cluster, self._charts, self._members)
        self._crds = CrdSources(self._charts, self._renderer, self._members)
        self._releases: dict[Address, _Release] = {}

    async def render(self, declared: Sequence[tuple[Manifest, Target[Any]]]) -> Results:
        """The CRDs of a first round tell a second one which kinds exist."""
        try:
            first = await self._round(declared)
            objects = (
                dict(each.fields) for each in first if isinstance(each, Piece) and each.is_object
            )
            if not (groups := self._cluster.catalog.learn(objects)):
                return first
            for address, release in list(self._releases.items()):
                if await to_thread.run_sync(names_any, release.chart.path, groups):
                    del self._releases[address]
            return await self._round(declared)
        finally:
            await self._charts.aclose()
            await self._cluster.connections.aclose()

    async def _round(self, declared: Sequence[tuple[Manifest, Target[Any]]]) -> Results:
        manifests = {manifest.address: manifest for manifest, _ in declared}
        releases = [each for each in declared if isinstance(each[1].body, ReleaseSpec)]
        others = {m.address: [t] for m, t in declared if not isinstance(t.body, ReleaseSpec)}
        results: Results = []
        for address, placed in (await self._bundles.complete(others)).items():
            results += _of_bundle(manifests[address], placed)
        rendered = await fan_out(releases, lambda each: self._of_release(*each))
        for (manifest, _), result in zip(releases, rendered, strict=True):
            if isinstance(result, BackendError):
                result = [Failure(manifest, Unplaced(Status.UNKNOWN, result.reason, str(result)))]
            results += result
        return results

    async def _of_release(self, manifest: Manifest, declared: Target[ReleaseSpec]) -> Results:
        address, cluster = manifest.address, self._cluster
        target = await to_thread.run_sync(
            release_target, address, declared, cluster.namespace, self._context.secrets
        )
        if isinstance(target, Unplaced):
            return [Failure(manifest, target)]
        wanted, spec = target.body, target.body.spec
        try:
            release = self._releases.get(address) or await self._rendered(address, wanted)
        except (ChartError, SpecError, OSError, TarError) as error:
            return [Failure(manifest, Unplaced(Status.FAILED, "RenderFailed", str(error)))]
        self._releases[address] = release
        source = {}
        if isinstance(spec.chart, str):
            source = {"repo": without_login(spec.repo or ""), "chart": without_login(spec.chart)}
            source["version"] = spec.version or ""
        hidden = tuple(each for each in declared.secret_fields if each[1:] in source)
        inputs = {"its chart or its values": wanted.inputs}
        own = Piece(
            manifest, address, wanted.ref.key, source, hidden, holds_data=True, inputs=inputs
        )
        results: Results = [own]
        for desired in (*map(Desired, release.crds), *release.objects):
            body = desired.body
            served = await cluster.catalog.find(ObjectKind.of(body), body["apiVersion"])
            home = Home(served.plural, served.namespaced)
            piece = _piece(manifest, target_of(desired, home, wanted.ref.namespace))
            stays = body in release.crds or is_hook(body) or lookup(body, POLICY) == "keep"
            results.append(replace(piece, release=own.key, stays=stays))
        return results

    async def _rendered(self, address: Address, wanted: Wanted) -> _Release:
        """As a first install would have it."""
        spec = wanted.spec
        if spec.sourceless:
            raise ChartError(
                "ChartNotFound", f"only the cluster has the chart {spec.chart}; add `repo`"
            )
        chart = await self._charts.get(wanted.ref.key, spec, "")
        looks_up = await to_thread.run_sync(calls_lookup, chart.path)

        async def bodies(wanted: Wanted, *options: str) -> list[Object]:
            printed = await self._renderer.printed(wanted, chart, *options, strict=not looks_up)
            return [
                each for each in await to_thread.run_sync(bodies_in, printed) if not is_test(each)
            ]

        first, later = await bodies(wanted), await next_second(chart.path, wanted.values)
        crds = {} if spec.crds == "skip" else await self._crds.of_chart(wanted, chart)
        await anyio.sleep_until(later)
        objects = with_volatile_fields(*_with_same_names(first, await bodies(wanted)))
        if wanted.secret:

            async def render(values: Object) -> list[Object]:
                public = replace(wanted, values=values, secret=())
                return await bodies(public, "--skip-schema-validation")

            known, inputs = self._context.secrets, (render, wanted.values, wanted.secret)
            decoyed = await render_decoys(*inputs, ChartError)
            refuse(await secret_names_in_chart(*inputs, (first, decoyed), known, ChartError))
            objects = with_traced_secrets(objects, decoyed, known)
        if looks_up:
            self._context.warn(f"{address}: the chart calls `lookup`, which finds nothing offline")
        if is_range(spec.version):
            cause = "is the newest match here, but stays at the installed version in a cluster"
            self._context.warn(f"{address}: version {spec.version} {cause}")
        return _Release(chart, objects, list(crds.values()))


def _with_same_names(*renders: list[Object]) -> list[list[Object]]:
    """A release may name an object anew in each render, as charts do with a hook's Job."""
    for one, other in zip(*renders, strict=False):
        names = one["metadata"]["name"], other["metadata"]["name"]
        if names[0] != names[1]:
            one["metadata"]["name"] = other["metadata"]["name"] = f"{_stem(*names)}(generated)"
    return list(renders)


def _stem(one: str, other: str) -> str:
    same = takewhile(
        lambda pair: pair[0] == pair[1], zip(one.split("-"), other.split("-"), strict=False)
    )
    return "".join(f"{word}-" for word, _ in same)


def _of_bundle(
    manifest: Manifest, placed: Sequence[Target[Desired] | Unplaced]
) -> Iterator[Piece | Failure]:
    for each in placed or [Unplaced(Status.FAILED, Reason.EMPTY, "it holds nothing")]:
        if isinstance(each, Unplaced):
            yield Failure(manifest, each)
        else:
            yield _piece(manifest, each if each.own_secrets else with_secret_fields(each, manifest))


def _piece(manifest: Manifest, target: Target[Desired]) -> Piece:
    address, desired = target.address or manifest.address, target.body
    generated = ObjectKind.of(desired.body) == keys.SECRET and bool(desired.volatile)
    return Piece(
        manifest,
        address,
        target.key or address,
        target.fields,
        target.secret_fields,
        is_object=True,
        holds_data=target.holds_data or generated,
    )
