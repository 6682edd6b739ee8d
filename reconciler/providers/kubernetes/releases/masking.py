"""Hides what a release's chart has made of secrets or by chance, in old objects and new ones.

The old ones are traced in the chart that Helm has stored. So it needs no row, and works for a
release whose chart or secrets the manifests no longer have.
"""

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from tarfile import TarError

from anyio import to_thread

from reconciler.model import pointer
from reconciler.model.digest import digest
from reconciler.model.secrets import MASK, Secrets, mask_diff
from reconciler.model.value import Value, replace
from reconciler.providers import (
    BackendError,
    Difference,
    Equal,
    Health,
    Key,
    Present,
    Probe,
    Unknown,
    Update,
)
from reconciler.providers.kubernetes.charts.downloads import Chart
from reconciler.providers.kubernetes.charts.errors import ChartError
from reconciler.providers.kubernetes.charts.searches import may_generate
from reconciler.providers.kubernetes.charts.secret_flow import (
    learn_derived,
    render_decoys,
    secret_places,
)
from reconciler.providers.kubernetes.charts.secret_names import refuse, secret_names_in_chart
from reconciler.providers.kubernetes.client import trees
from reconciler.providers.kubernetes.client.keys import Object, Ref
from reconciler.providers.kubernetes.objects.overwrites import values_of, words_in
from reconciler.providers.kubernetes.objects.records import Revision
from reconciler.providers.kubernetes.releases.differences import texts_in, with_texts
from reconciler.providers.kubernetes.releases.installed import Installed, ReleasePut
from reconciler.providers.kubernetes.releases.members import Objects
from reconciler.providers.kubernetes.releases.renderer import (
    ReleaseRenderer,
    Rendering,
    differing_places,
)
from reconciler.providers.kubernetes.releases.spec import Wanted
from reconciler.providers.kubernetes.releases.stored_charts import StoredCharts
from reconciler.providers.kubernetes.releases.work import Deploy, Work

_WAS_SECRET = "secret:"
_PUBLIC_NAMES = "publicNames"
# What is shorter is rather a user's name or a port, and masking it would garble the rest.
_SHORTEST_VALUE, _SHORTEST_WORD = 8, 12
_WORD = re.compile(r"\w+", re.ASCII)

log = logging.getLogger("reconciler")


class _Trace(Value):
    objects: Objects
    places: Mapping[Key, Sequence[str]]
    lasts: bool
    """False if all is hidden only because of an outage."""
    public_names: bool = False
    """It is known that no object is named after a secret."""


def secret_memo(wanted: Wanted) -> dict[str, str]:
    """Notes which values are secret, so they stay hidden once the manifest drops them."""
    return {_WAS_SECRET + place: "" for place in wanted.secret}


class ReleaseMasking:
    def __init__(self, stored: StoredCharts, renderer: ReleaseRenderer, known: Secrets) -> None:
        self._stored, self._renderer, self._known = stored, renderer, known
        self._installed: dict[Key, dict[object, _Trace]] = {}
        self._rendered: dict[Key, tuple[object, _Trace]] = {}
        self._random: dict[Key, dict[object, _Trace]] = {}

    def forget(self, release: Key) -> None:
        self._random.pop(release, None)
        self._installed.pop(release, None)
        self._rendered.pop(release, None)

    async def masked(self, put: ReleasePut, work: Work) -> Equal | Update:
        """Return the work's assessment, fit to be shown."""
        if isinstance(update := work.assessment, Equal):
            return update
        wanted, release = put.target.body, put.live.body if put.live else None
        places = _ever_secret(wanted, put.memo)
        traces = await self._of_installed(wanted, places, release)
        if isinstance(work, Deploy):
            traces += await self._of_rendered(wanted, places, work.rendering)
        hidden = [*(f"/values{place}" for place in places), *_fields(traces, release)]
        rendering = work.rendering if isinstance(work, Deploy) else None
        diff = _with_texts(
            mask_diff(update.diff, hidden), _held_in_secrets(release, rendering).scrub
        )
        shown = _words([[each.live, each.desired] for each in diff]) - _words(wanted.ref.key)
        if (generated := await self._generated(wanted, release, rendering, shown)) is None:
            shown -= _words([wanted.values, MASK])
            diff = _with_texts(diff, lambda text: MASK if _words(text) & shown else text)
        diff = mask_diff(diff, generated or ())
        named = (replace(each, path=self._known.scrub(each.path)) for each in diff)
        return replace(update, diff=diff if all(t.public_names for t in traces) else tuple(named))

    async def scrubbed(self, put: ReleasePut, message: str) -> str:
        """A server that refuses an installed object may quote it."""
        wanted, release = put.target.body, put.live.body if put.live else None
        await self._of_installed(wanted, _ever_secret(wanted, put.memo), release)
        return _held_in_secrets(release, None).scrub(self._known.scrub(message))

    async def with_secret_outputs(
        self, probe: Probe[Wanted], live: Present[Installed]
    ) -> Present[Installed] | Unknown:
        """Note which outputs to withhold. One that the server assigns, as an address, is public."""
        release = live.body
        written = [name for name in probe.outputs if _is_written(name, release)]
        if not (probe.target and (places := _ever_secret(probe.target.body, probe.memo))):
            return live
        wanted = probe.target.body
        # Its health names its objects, and the cause of a failure may quote a field.
        last = release.history.last
        question = digest(last.metadata["uid"], *places)
        unchecked = not last.unfinished and probe.memo.get(_PUBLIC_NAMES) != question
        degraded = release.health(wanted.spec.health).health is Health.DEGRADED
        if not (written or unchecked or degraded):
            return live
        traces = await self._of_installed(wanted, places, release)
        if all(each.public_names for each in traces):
            live = replace(live, memo={**live.memo, _PUBLIC_NAMES: question})
        if written and not all(each.lasts for each in traces):
            return Unknown("RenderUnavailable", "cannot tell which of its outputs are secret")
        hidden = _fields(traces, release)
        secret = (name for name in written if any(pointer.overlap(name, at) for at in hidden))
        traced = tuple(body for each in traces for body in each.objects.values())
        return replace(live, body=replace(release, secret_outputs=tuple(secret), traced=traced))

    async def _of_installed(
        self, wanted: Wanted, places: Sequence[str], release: Installed | None
    ) -> list[_Trace]:
        earlier, traces = self._installed.get(wanted.ref.key, {}), dict[object, _Trace]()
        for revision in (release.history.last, release.history.base) if release else ():
            question = (revision.metadata["uid"], wanted.source, places)
            values = revision.contents.values
            if question not in traces and _present(places, values):
                for _, text in texts_in([pointer.lookup(values, place) for place in places]):
                    self._known.add(text)
                traces[question] = earlier.get(question) or await self._old(
                    wanted, places, revision
                )
        self._installed[wanted.ref.key] = {q: each for q, each in traces.items() if each.lasts}
        return list(traces.values())

    async def _of_rendered(
        self, wanted: Wanted, places: Sequence[str], rendering: Rendering
    ) -> list[_Trace]:
        if not (secret := _present(places, wanted.values)):
            return []
        question = (wanted.inputs, rendering.action, rendering.chart.path, secret)
        known = self._rendered.get(wanted.ref.key)
        if not (known and known[0] == question and known[1].lasts):
            known = question, await self._new(wanted, secret, rendering)
            self._rendered[wanted.ref.key] = known
        return [known[1]]

    async def _new(self, wanted: Wanted, secret: Sequence[str], rendering: Rendering) -> _Trace:
        objects, contents = rendering.objects, rendering.contents
        if contents:
            objects = await self._renderer.with_hooks(wanted.ref, contents)
        upgrade = rendering.action == "upgrade"
        decoyed = await self._decoyed(wanted, secret, rendering.chart, upgrade=upgrade)
        refuse(await self._named(wanted, secret, rendering.chart, upgrade, objects, decoyed))
        trace = await to_thread.run_sync(self._compared, objects, decoyed, True)
        return replace(trace, public_names=True)

    async def _named(
        self,
        wanted: Wanted,
        secret: Sequence[str],
        chart: Chart,
        upgrade: bool,
        objects: Objects,
        decoyed: Objects | None,
    ) -> set[Ref]:
        """Return the objects that are named after a secret. Their names are masked from now on."""

        async def render(values: Object) -> list[Object]:
            return list((await self._templated(wanted, chart, upgrade, values)).values())

        renders = objects.values(), decoyed.values() if decoyed else None
        return await secret_names_in_chart(
            render, wanted.values, secret, renders, self._known, ChartError
        )

    async def _old(self, wanted: Wanted, places: Sequence[str], revision: Revision) -> _Trace:
        contents, upgrade, named = revision.contents, revision.number > 1, set[Ref]()
        decoyed: Objects | None = None
        objects = await self._renderer.with_hooks(wanted.ref, contents)
        try:
            async with self._stored.chart(wanted.ref, revision, wanted.spec) as chart:
                installed = replace(wanted, values=contents.values)
                secret = _present(places, contents.values)
                decoyed = await self._decoyed(installed, secret, chart, upgrade=upgrade)
                named = await self._named(installed, secret, chart, upgrade, objects, decoyed)
        except (BackendError, ChartError) as error:
            decoyed = None if isinstance(error, BackendError) else {}
            cause = self._known.scrub(str(error))
            log.debug(
                "all that a revision holds stays hidden",
                extra={"release": wanted.ref.key, "cause": cause},
            )
        # With other subcharts, what differs need not come from a secret.
        exact = revision.source == wanted.source
        trace = await to_thread.run_sync(self._compared, objects, decoyed, exact)
        return replace(trace, public_names=bool(decoyed) and not named)

    async def _decoyed(
        self, wanted: Wanted, secret: Sequence[str], chart: Chart, *, upgrade: bool
    ) -> Objects | None:
        """Return None during an outage."""
        render = partial(self._templated, wanted, chart, upgrade)
        try:
            # With none, the chart checks a secret's value, or cannot be run. All stays hidden.
            return await render_decoys(render, wanted.values, secret, ChartError) or {}
        except BackendError:
            return None

    async def _templated(
        self, wanted: Wanted, chart: Chart, upgrade: bool, values: Object
    ) -> Objects:
        options = ["--skip-schema-validation", *(["--is-upgrade"] if upgrade else [])]
        public = replace(wanted, values=values, secret=())
        return await self._renderer.templated(public, chart, *options)

    async def _generated(
        self,
        wanted: Wanted,
        release: Installed | None,
        rendering: Rendering | None,
        shown: frozenset[str],
    ) -> list[str] | None:
        """Return the fields that the old chart or the new fills by chance. None if not known.

        That takes two renders of a chart, so it is done only if one may have made a `shown` word.
        """
        earlier, found = self._random.get(wanted.ref.key, {}), dict[object, _Trace]()
        self._random[wanted.ref.key] = found
        try:
            for revision, objects in _revisions(release):
                installed = replace(wanted, values=revision.contents.values)
                words = (shown & _words(objects)) - _words(installed.values)
                if (old := (revision.metadata["uid"], words)) in earlier:
                    found[old] = earlier[old]
                elif words and old not in found:
                    async with self._stored.chart(wanted.ref, revision, wanted.spec) as chart:
                        upgrade = revision.number > 1
                        found[old] = await self._by_chance(installed, chart, upgrade, words)
            if rendering and (words := (shown & _words(rendering.objects)) - _words(wanted.values)):
                new = (wanted.inputs, upgrade := rendering.action == "upgrade", words)
                found[new] = earlier.get(new) or await self._by_chance(
                    wanted, rendering.chart, upgrade, words
                )
        except (BackendError, ChartError, OSError, TarError) as error:
            cause = self._known.scrub(str(error))
            log.debug("texts stay hidden", extra={"release": wanted.ref.key, "cause": cause})
            return None
        return _fields(list(found.values()), release)

    async def _by_chance(
        self, wanted: Wanted, chart: Chart, upgrade: bool, words: frozenset[str]
    ) -> _Trace:
        if not await to_thread.run_sync(may_generate, chart.path, words):
            return _Trace({}, {}, lasts=True)
        one, other = [
            await self._templated(wanted, chart, upgrade, wanted.values) for _ in range(2)
        ]
        # What a Secret holds is masked by its value, which leaves the text around it readable.
        scrubbed = (with_texts(each, _held_in(each.values()).scrub) for each in (one, other))
        return _Trace(one, differing_places(*scrubbed), lasts=True)

    def _compared(self, objects: Objects, decoyed: Objects | None, exact: bool) -> _Trace:
        lasts, decoyed = decoyed is not None, decoyed or {}
        for key, body in objects.items():
            learn_derived(body, decoyed.get(key), self._known, exact=exact)
        places = {
            k: secret_places(body, decoyed.get(k), self._known) for k, body in objects.items()
        }
        return _Trace(objects, places, lasts)


def _with_texts(diff: Sequence[Difference], change: Callable[[str], str]) -> tuple[Difference, ...]:
    return tuple(
        replace(each, live=with_texts(each.live, change), desired=with_texts(each.desired, change))
        for each in diff
    )


def _words(tree: object) -> frozenset[str]:
    return frozenset(word for _, text in texts_in(tree) for word in _WORD.findall(text))


def _revisions(release: Installed | None) -> list[tuple[Revision, Objects]]:
    if release is None:
        return []
    return [(release.history.last, release.objects), (release.history.base, release.base_objects)]


def _held_in_secrets(release: Installed | None, rendering: Rendering | None) -> Secrets:
    """What the release's Secrets hold. A chart may put a generated password elsewhere too."""
    bodies = [*rendering.objects.values(), *rendering.hooks.values()] if rendering else []
    if release:
        bodies += (*release.base_objects.values(), *release.objects.values())
        bodies += (each.body for each in release.seen.values() if isinstance(each, Present))
    return _held_in(bodies)


def _held_in(bodies: Iterable[Object]) -> Secrets:
    values = {value for body in bodies for value in values_of(body).values()}
    held = Secrets()
    for texts, shortest in ((values, _SHORTEST_VALUE), (words_in(values), _SHORTEST_WORD)):
        for text in texts:
            if len(text) >= shortest:
                held.add(text.decode(errors="replace"))
    return held


def _ever_secret(wanted: Wanted, memo: Mapping[str, str]) -> tuple[str, ...]:
    noted = (name.removeprefix(_WAS_SECRET) for name in memo if name.startswith(_WAS_SECRET))
    return tuple(sorted({*noted, *wanted.secret}))


def _fields(traces: Sequence[_Trace], release: Installed | None) -> list[str]:
    """Return each secret field, as a slash, its object's id and a pointer."""
    found: list[str] = []
    for trace in traces:
        for key, places in trace.places.items():
            found += (f"/{key}{place}" for place in places)
            if release and isinstance(live := release.seen.get(key), Present):
                found += (f"/{key}{at}" for at in _moved(places, trace.objects[key], live.body))
    return found


def _is_written(output: str, release: Installed) -> bool:
    """Whether the chart writes this field, or the list that it is in."""
    for key, body in (*release.objects.items(), *release.base_objects.items()):
        if pointer.within(output, f"/{key}"):
            steps = pointer.split(output.removeprefix(f"/{key}"))
            above = takewhile(lambda step: not step.isdecimal(), steps)
            if pointer.lookup(body, pointer.join(above)) is not None:
                return True
    return False


def _present(places: Sequence[str], values: Object) -> tuple[str, ...]:
    return tuple(place for place in places if pointer.lookup(values, place) is not None)


def _moved(places: Sequence[str], declared: Object, live: Object) -> list[str]:
    """Where those fields are in the live object, whose lists others may have added to."""
    paths = (trees.counterpart_path(live, declared, pointer.split(place)) for place in places)
    return [pointer.join(path) for path in paths if path]
