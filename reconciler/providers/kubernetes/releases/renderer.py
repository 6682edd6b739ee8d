"""Asks Helm what it would install, and whether that is the chart which a release has."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio import to_thread

from reconciler.documents.lfs import IN_LFS, holds_pointer
from reconciler.model import pointer
from reconciler.model.digest import digest
from reconciler.providers import BackendError, Key
from reconciler.providers.kubernetes.charts import local_charts
from reconciler.providers.kubernetes.charts.downloads import Chart, Charts
from reconciler.providers.kubernetes.charts.errors import ChartError
from reconciler.providers.kubernetes.charts.helm import HelmError
from reconciler.providers.kubernetes.charts.templates import (
    capabilities_of,
    next_second,
    template,
)
from reconciler.providers.kubernetes.client import trees
from reconciler.providers.kubernetes.client.cluster import Cluster
from reconciler.providers.kubernetes.client.keys import Ref
from reconciler.providers.kubernetes.client.refusals import discreet
from reconciler.providers.kubernetes.objects.records import Contents, contents_of
from reconciler.providers.kubernetes.releases.hooks import is_hook
from reconciler.providers.kubernetes.releases.installed import Installed
from reconciler.providers.kubernetes.releases.members import ObjectReader, Objects
from reconciler.providers.kubernetes.releases.post_renderer import post_rendering
from reconciler.providers.kubernetes.releases.spec import Wanted
from reconciler.providers.kubernetes.releases.state import State

_KIND_MISSING = re.compile(r"no matches for kind|ensure CRDs are installed first")
_CLUSTER_DOWN = re.compile(
    r"cluster (unreachable|reachability)|dial tcp|unable to retrieve the complete list of server"
    r"|failed to download openapi|another operation .* is in progress",
    re.IGNORECASE,
)
_FLUX_BUILD = re.compile(r"(.+)\+[0-9a-f]{12}")
_FOUND_EQUAL = "foundEqual"


@dataclass
class Rendering:
    """What one deployment of a release would consist of."""

    chart: Chart
    action: str
    """`install` or `upgrade`."""
    contents: Contents | None
    """None if the cluster lacks a kind so far, so that Helm could make no dry run."""
    objects: Objects
    hooks: Objects
    notes: list[str]
    as_bundle: Objects | None = None
    volatile: dict[Key, list[str]] | None = None


class ReleaseRenderer:
    def __init__(self, cluster: Cluster, charts: Charts, members: ObjectReader) -> None:
        self._cluster = cluster
        self._helm = charts.helm
        self._charts = charts
        self._members = members
        self._context = cluster.context
        self._rendered: dict[Key, tuple[object, Rendering]] = {}
        self._compared: dict[Key, tuple[str, bool]] = {}

    def forget(self, release: Key) -> None:
        self._rendered.pop(release, None)
        self._compared.pop(release, None)
        self._charts.forget(release)

    async def is_deployed(
        self, wanted: Wanted, release: Installed, memo: Mapping[str, str]
    ) -> bool:
        """Whether the last revision has the wanted chart and values.

        The chart is fetched and compared only if neither a label nor the memo vouches for it.
        """
        last, key = release.history.last, wanted.ref.key
        if (
            release.state is not State.DEPLOYED
            or last.partial
            or not wanted.has_values(last.contents.values)
        ):
            return False
        question = digest(wanted.source, last.metadata["uid"])
        if last.source == wanted.source or memo.get(_FOUND_EQUAL) == question:
            return True
        if key not in self._compared or self._compared[key][0] != question:
            self._compared[key] = question, await self._has_chart(wanted, release)
        return self._compared[key][1]

    def memo(self, release: Key) -> dict[str, str]:
        """Spares the next process a comparison that this one has made."""
        question, equal = self._compared.get(release, ("", False))
        return {_FOUND_EQUAL: question} if equal else {}

    async def render(self, wanted: Wanted, release: Installed | None, locked: str) -> Rendering:
        """`locked` is the chart version that a range stays at if there is no release."""
        key, history = wanted.ref.key, release.history if release else None
        # With the chart's path, since a daemon's copy of it goes with its revision.
        # And with the Secrets, in which `lookup` finds another password once one is restored.
        secrets = release.secret_values if release else {}
        question = (wanted.inputs, wanted.spec.chart, history and history.version, secrets)
        if key in self._rendered and self._rendered[key][0] == question:
            return self._rendered[key][1]
        if history and history.ever_deployed:
            action, locked = "upgrade", history.base.contents.version
        else:
            # Also after a failed install, whose hooks an upgrade would never run.
            action = "install"
        if wanted.spec.sourceless:
            message = (
                f"there is no chart {wanted.spec.chart} beside the manifest, and no release that "
                "has it with these values; add `repo`"
            )
            raise ChartError("ChartNotFound", message)
        chart = await self._charts.get(key, wanted.spec, locked)
        contents, notes = await self._dry_run(wanted, chart, action)
        if contents:
            objects = await self._members.listed(wanted.ref, contents.manifest)
            hooks = await self._members.hooks(wanted.ref, contents)
        else:
            upgrade = ["--is-upgrade"] if action == "upgrade" else []
            objects = await self.templated(wanted, chart, *upgrade)
            hooks = {key: objects.pop(key) for key in list(objects) if is_hook(objects[key])}
        if holds_pointer(json.dumps(objects).encode()):
            raise ChartError("RenderFailed", f"a file that the chart reads {IN_LFS}")
        self._rendered[key] = question, Rendering(chart, action, contents, objects, hooks, notes)
        return self._rendered[key][1]

    async def as_bundle(self, wanted: Wanted, rendering: Rendering) -> Objects:
        """What a bundle of the chart holds: with `crds/`, and with nothing found by `lookup`."""
        if rendering.as_bundle is None:
            rendering.as_bundle = await self._template(wanted, rendering.chart, "--include-crds")
        return rendering.as_bundle

    async def volatile(self, wanted: Wanted, rendering: Rendering) -> dict[Key, list[str]]:
        """JSON Pointers to what differs from one render of `as_bundle` to the next."""
        if rendering.volatile is None:
            first = await self.as_bundle(wanted, rendering)
            await anyio.sleep_until(await next_second(rendering.chart.path, wanted.values))
            rendering.volatile = differing_places(
                first, await self._template(wanted, rendering.chart)
            )
        return rendering.volatile

    async def _has_chart(self, wanted: Wanted, release: Installed) -> bool:
        spec, last = wanted.spec, release.history.last
        if not isinstance(spec.chart, Path):
            if not await self._charts.allows(spec.version or "", last.contents.version):
                return False
            if spec.sourceless:
                return spec.chart == last.contents.chart and not wanted.edited
        rendering = await self.render(wanted, release, "")
        if not rendering.contents or rendering.contents.chart_digest != last.contents.chart_digest:
            return False
        # Flux puts the digest of an OCI artifact in the place of a version's build metadata.
        flux = _FLUX_BUILD.fullmatch(last.contents.version)
        installed = flux[1] if flux and not isinstance(spec.chart, Path) else None
        new = rendering.contents.version
        if new != last.contents.version and new.partition("+")[0] != installed:
            return False
        # Helm stores no edit and no subchart, and a local one can change without a new version.
        unstored = isinstance(spec.chart, Path) and local_charts.has_subcharts(spec.chart)
        if unstored or wanted.edited or last.edited:
            return await self._renders_alike(wanted, rendering, rendering.contents, release)
        return True

    async def _renders_alike(
        self, wanted: Wanted, rendering: Rendering, first: Contents, release: Installed
    ) -> bool:
        stored = await self.with_hooks(wanted.ref, release.history.last.contents)
        rendered = await self.with_hooks(wanted.ref, first)
        if stored.keys() != rendered.keys():
            return False
        if not (changed := differing_places(stored, rendered)):
            return True
        await anyio.sleep_until(await next_second(rendering.chart.path, wanted.values))
        second = (await self._dry_run(wanted, rendering.chart, rendering.action))[0] or first
        random = differing_places(rendered, await self.with_hooks(wanted.ref, second))
        return all(set(places) <= set(random.get(key, ())) for key, places in changed.items())

    async def with_hooks(self, release: Ref, contents: Contents) -> Objects:
        hooks = (hook.manifest for hook in contents.hooks if "test" not in hook.events)
        return await self._members.listed(release, "\n---\n".join((contents.manifest, *hooks)))

    async def upgraded(self, wanted: Wanted, chart: Chart) -> Objects:
        """Return what an upgrade to this chart would write, with its hooks and with `lookup`."""
        contents, _ = await self._dry_run(wanted, chart, "upgrade")
        return await self.with_hooks(wanted.ref, contents) if contents else {}

    async def _dry_run(
        self, wanted: Wanted, chart: Chart, action: str
    ) -> tuple[Contents | None, list[str]]:
        # Whose each object is, is judged afterwards, with better advice than Helm's.
        options = ["--dry-run=server", "--take-ownership", "--output=json"]
        try:
            async with post_rendering(self._helm, wanted) as post:
                arguments = command(action, wanted, chart, *options, *post.options)
                printed = await self._helm.read(
                    arguments, wanted.values, post.env, secret=wanted.secret
                )
        except HelmError as error:
            if _KIND_MISSING.search(str(error)):
                return None, []
            raise self._failure(error) from None
        return await to_thread.run_sync(lambda: contents_of(json.loads(printed))), post.notes

    async def _template(self, wanted: Wanted, chart: Chart, *options: str) -> Objects:
        objects = await self.templated(wanted, chart, *options)
        return {key: body for key, body in objects.items() if not is_hook(body)}

    async def templated(self, wanted: Wanted, chart: Chart, *options: str) -> Objects:
        """Return what `helm template` makes of a chart, with its hooks."""
        return await self._members.listed(wanted.ref, await self.printed(wanted, chart, *options))

    async def printed(
        self, wanted: Wanted, chart: Chart, *options: str, strict: bool = False
    ) -> str:
        """Unless `strict`, a patch may match nothing, since only `lookup` may bring its object."""
        cluster = await capabilities_of(self._cluster)
        try:
            async with post_rendering(self._helm, wanted, strict=strict) as post:
                printed = await template(
                    self._helm,
                    wanted.ref,
                    chart.path,
                    wanted.values,
                    cluster,
                    *options,
                    *post.options,
                    secret=wanted.secret,
                    env=post.env,
                )
        except HelmError as error:
            raise self._failure(error) from None
        return printed.decode()

    def _failure(self, error: HelmError) -> BackendError | ChartError:
        message = discreet(str(error), self._context)
        if _CLUSTER_DOWN.search(str(error)):
            return BackendError("RenderUnavailable", message, sent=False)
        return ChartError("RenderFailed", message)


def command(action: str, wanted: Wanted, chart: Chart, *options: str) -> list[str | Path]:
    """Helm's arguments. The values follow on its standard input."""
    # Given no values, an upgrade would keep those of the revision before.
    own = {"install": ["--replace"], "upgrade": ["--reset-values"]}.get(action, [])
    place = f"--namespace={wanted.ref.namespace}"
    return [
        action,
        *own,
        "--skip-crds",
        *options,
        "--values=-",
        place,
        "--",
        wanted.ref.name,
        chart.path,
    ]


def differing_places(one: Objects, other: Objects) -> dict[Key, list[str]]:
    changes = {key: trees.changes(body, other[key]) for key, body in one.items() if key in other}
    places = {key: [pointer.join(path) for path, _, _ in some] for key, some in changes.items()}
    return {key: some for key, some in places.items() if some}
