"""Plans an install or an upgrade: what it changes, takes in and deletes, and its hooks."""

from contextlib import suppress
from pathlib import Path

from reconciler.model import pointer
from reconciler.model.value import replace
from reconciler.providers import Absent, Present, Update
from reconciler.providers.kubernetes.charts.errors import ChartError
from reconciler.providers.kubernetes.client import keys, trees
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind
from reconciler.providers.kubernetes.objects import diffs
from reconciler.providers.kubernetes.objects.desired import Desired
from reconciler.providers.kubernetes.objects.losses import some_of
from reconciler.providers.kubernetes.objects.overwrites import values_of
from reconciler.providers.kubernetes.releases.crds import Crds
from reconciler.providers.kubernetes.releases.departures import Departures
from reconciler.providers.kubernetes.releases.differences import Differences, without_live_text
from reconciler.providers.kubernetes.releases.drift import Member, Restorer
from reconciler.providers.kubernetes.releases.installed import Installed, ReleasePut
from reconciler.providers.kubernetes.releases.members import (
    ObjectReader,
    Objects,
    release_in,
)
from reconciler.providers.kubernetes.releases.observer import CHART_VERSION
from reconciler.providers.kubernetes.releases.ownership import HANDED_OVER, Ownership
from reconciler.providers.kubernetes.releases.post_renderer import Pins, pinned
from reconciler.providers.kubernetes.releases.renderer import ReleaseRenderer, Rendering
from reconciler.providers.kubernetes.releases.spec import Wanted
from reconciler.providers.kubernetes.releases.work import Deploy


def kept_note(pins: Pins) -> str:
    places = some_of([key + place for key, values in pins.items() for place in values])
    return f"generated fields keep their earlier values until the next upgrade: {places}"


class DeploymentPlanner:
    def __init__(
        self,
        members: ObjectReader,
        renderer: ReleaseRenderer,
        restorer: Restorer,
        ownership: Ownership,
        departures: Departures,
        crds: Crds,
    ) -> None:
        self._members = members
        self._renderer = renderer
        self._restorer = restorer
        self._ownership = ownership
        self._departures = departures
        self._crds = crds

    async def plan(self, put: ReleasePut) -> Deploy:
        wanted, release = put.target.body, put.live.body if put.live else None
        rendering = await self._renderer.render(wanted, release, put.memo.get(CHART_VERSION, ""))
        upgraded = release if rendering.action == "upgrade" else None
        old, new = upgraded.base_objects if upgraded else {}, rendering.objects
        existing = await self._members.existing({k: new[k] for k in new if k not in old})
        known = release is not None or CHART_VERSION in put.memo
        adopted = await self._ownership.check_new(wanted, existing, known=known)
        staying = _staying(upgraded, new) if upgraded else {}
        for key, live in staying.items():
            await self._ownership.check_listed(wanted.ref, key, live)
        departure = await self._departures.of_deploy(
            wanted, release, rendering.action, new, rendering.hooks
        )
        pins = await self._pins(wanted, release, rendering, existing)
        rewrites = {key: (old[key], new[key]) for key in staying}
        crds = await self._crds.of_upgrade(put, rendering.chart, rewrites)
        scaled = await self._restorer.autoscaled(staying, new, departure.deleted)
        old, new = _pinned(old, scaled), _pinned(new, scaled)

        changes = Differences()
        _add_inputs(changes, wanted, release, rendering)
        changes.found += crds.diff
        for key, body in new.items():
            gone = upgraded and isinstance(upgraded.seen.get(key), Absent)
            if key not in existing:
                changes.add_object(key, None if gone else old.get(key), body)
        taken = [
            Member(key, Desired(new[key], tuple(pins.get(key, ()))), live)
            for key, live in existing.items()
        ]
        for key, compared in (await self._restorer.compare(put.key, taken)).items():
            hidden = self._was_deployed(existing[key])
            changes.add_fields(
                key, map(without_live_text, compared.diff) if hidden else compared.diff
            )
        changes.add_deleted(departure.deleted, release.objects | old if release else {})
        warnings = await self._overwritten(upgraded, old, new, changes) if upgraded else ()
        if departure.handed:
            warnings += (f"hands over in place: {some_of(departure.handed)}",)
        if scaled:
            warnings += (f"keeps the replicas that an autoscaler has set: {some_of(scaled)}",)
        pruning = await self._crds.in_templates(staying | existing, new, rewrites)
        lost = await self._departures.of_overwrites(
            wanted, release, staying | existing, old, _pinned(new, pins)
        )
        update = Update(
            tuple(changes.found),
            hazard="; ".join(filter(None, (crds.hazard, *pruning.values()))),
            notes=(*_notes(rendering, existing, pins), *warnings, *crds.notes),
            losses=(*departure.losses, *lost),
            members=(len({*old, *departure.deleted}), len(new)),
        )
        if release is None and known:
            anew = await self._generated_anew(wanted, rendering, existing)
            update = replace(update, unrestorable=anew)
        adopted = adopted and not upgraded
        return Deploy(update, rendering, departure, crds, existing, pins, scaled, adopted)

    def _was_deployed(self, live: Object) -> bool:
        """Whether a manifest may have put secrets in it that this release knows nothing of."""
        handed = HANDED_OVER in live["metadata"].get("annotations", ())
        return handed or self._ownership.has_our_mark(live) or release_in(live) is not None

    async def _generated_anew(self, wanted: Wanted, rendering: Rendering, existing: Objects) -> str:
        """Say which Secrets of a vanished release would differ from what it may have left."""
        new = rendering.objects
        secrets = [k for k, body in new.items() if values_of(body) and k not in existing]
        if not (secrets and (existing or any(map(_has_claims, new.values())))):
            return ""
        # A chart that renders only with `lookup` is one that generates.
        with suppress(ChartError):
            volatile = await self._renderer.volatile(wanted, rendering)
            secrets = [
                k for k in secrets if any(pointer.within(at, "/data") for at in volatile.get(k, ()))
            ]
        advice = "a claim or an object that is left may need the old values"
        return f"the chart would generate {some_of(secrets)} anew; {advice}" if secrets else ""

    async def _overwritten(
        self, release: Installed, old: Objects, new: Objects, changes: Differences
    ) -> tuple[str, ...]:
        """Adds what the upgrade undoes in live objects, which two manifests cannot tell.

        Nothing here stops the upgrade, which may be the cure. It returns notes instead.
        """
        members = []
        for key, body in new.items():
            seen = release.seen.get(key) if key in release.base_objects else None
            if isinstance(seen, Present):
                members.append(Member(key, Desired(body), seen.body))
        compared, obstacles = await self._restorer.compare_each(release.ref.key, members)
        for key, each in compared.items():
            shown = [d.path for d in diffs.between(old[key], new[key])]
            undone = (d for d in each.diff if not any(pointer.overlap(d.path, p) for p in shown))
            changes.add_fields(key, undone)
        return tuple(f"the upgrade may fail: {each}" for each in obstacles.values())

    async def _pins(
        self, wanted: Wanted, release: Installed | None, rendering: Rendering, existing: Objects
    ) -> Pins:
        """Objects that only change hands keep their generated values, so that no Pod restarts.

        Such a value may also depend on the inputs, as a checksum does. So none is kept if any
        other field would change.
        """
        last = release.history.last if release else None
        # What a failed install has made from other inputs is not worth keeping.
        same = not last or wanted.has_made(last)
        moved = {
            key: live
            for key, live in existing.items()
            if same
            or self._ownership.has_our_mark(live)
            or release_in(live) != wanted.ref
            or HANDED_OVER in live["metadata"]["annotations"]
        }
        if not moved:
            return {}
        try:
            bundled = await self._renderer.as_bundle(wanted, rendering)
            volatile = await self._renderer.volatile(wanted, rendering)
        except ChartError:  # it renders only with `lookup`, so it was no bundle
            return {}
        members = [
            Member(key, Desired(bundled[key], tuple(volatile.get(key, ()))), live)
            for key, live in moved.items()
            if key in bundled
        ]
        members = await self._restorer.deferring(members)
        for compared in (await self._restorer.compare(wanted.ref.key, members)).values():
            if any(not each.path.startswith("metadata/") for each in compared.diff):
                return {}
        kept = {
            key: _live_values(moved[key], rendering.objects[key], volatile.get(key, []))
            for key in moved
        }
        return {key: values for key, values in kept.items() if values}


def _has_claims(body: Object) -> bool:
    templates = pointer.lookup(body, "/spec/volumeClaimTemplates")
    return bool(templates) or keys.holds_data(ObjectKind.of(body), body)


def _pinned(objects: Objects, pins: Pins) -> Objects:
    return {key: pinned(body, pins.get(key, {})) for key, body in objects.items()}


def _staying(release: Installed, new: Objects) -> Objects:
    known = (key for key in release.base_objects if key in new and release.can_see(key))
    return {key: live for key in known if (live := release.live(key))}


def _live_values(live: Object, rendered: Object, places: list[str]) -> dict[str, object]:
    values = {place: trees.counterpart(live, rendered, pointer.split(place)) for place in places}
    return {
        place: value
        for place, value in values.items()
        if value is not None and pointer.lookup(rendered, place) not in (None, value)
    }


def _add_inputs(
    changes: Differences, wanted: Wanted, release: Installed | None, rendering: Rendering
) -> None:
    last, new = release.history.last if release else None, rendering.contents
    old = release.history.base.contents if release else None
    if last and last.status != "deployed":
        changes.add("status", last.status, "deployed")
    if new:
        for path, was, now in (
            ("chart", old and old.chart, new.chart),
            ("version", old and old.version, new.version),
        ):
            if was != now:
                changes.add(path, was, now)
    if release and old:
        objects = [*release.base_objects.values(), *rendering.objects.values()]
        changes.add_values(old.values, wanted.values, objects)
        if not changes.found:
            local = isinstance(wanted.spec.chart, Path)
            changes.add("chart", "(as installed)", "(other files)" if local else "(another source)")


def _notes(rendering: Rendering, existing: Objects, pins: Pins) -> tuple[str, ...]:
    notes = list(rendering.notes)
    if rendering.contents is None:
        notes.append("Helm cannot check it, since the cluster does not serve all of its kinds yet")
    for event, hook in rendering.contents.hooks_for(rendering.action) if rendering.contents else ():
        notes.append(f"runs the {event} hook {hook.kind}/{hook.name}")
    if existing:
        notes.append(f"takes in objects that exist: {some_of(existing)}")
    if pins:
        notes.append(kept_note(pins))
    return tuple(notes)
