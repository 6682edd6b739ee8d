"""What leaves a release in one of Helm's operations: deleted, replaced by a hook or handed over.

It follows `pkg/action/{hooks,upgrade,rollback,uninstall}.go` of Helm 3.19 and 4.
"""

from collections.abc import Collection

from reconciler.model.pointer import lookup
from reconciler.model.value import Value, field, replace
from reconciler.providers import Content, Key, Loss
from reconciler.providers.kubernetes.client import keys
from reconciler.providers.kubernetes.client.api import Api
from reconciler.providers.kubernetes.client.catalog import Catalog
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind, Ref
from reconciler.providers.kubernetes.objects.claims import Claims
from reconciler.providers.kubernetes.objects.field_ownership import applied_fields
from reconciler.providers.kubernetes.objects.losses import Cascade, some_of
from reconciler.providers.kubernetes.objects.overwrites import (
    Words,
    entry_loss,
    is_blank,
    overwrite_losses,
    values_of,
    words_in,
    written_over,
)
from reconciler.providers.kubernetes.releases.declared_secrets import DeclaredSecrets
from reconciler.providers.kubernetes.releases.hooks import deleted_in, is_hook, is_passing
from reconciler.providers.kubernetes.releases.installed import Installed
from reconciler.providers.kubernetes.releases.members import (
    POLICY,
    ObjectReader,
    Objects,
    release_in,
)
from reconciler.providers.kubernetes.releases.ownership import (
    HANDED_OVER,
    TAKEN_IN,
    Ownership,
    conflict,
)
from reconciler.providers.kubernetes.releases.spec import Wanted


class Departure(Value):
    losses: tuple[Loss, ...] = ()
    deleted: Objects = field(default_factory=dict)
    """The live objects that go for good."""
    handed: tuple[Key, ...] = ()
    """These are taken out of the release first, since Helm deletes whatever it lists."""


class Departures:
    def __init__(
        self,
        api: Api,
        catalog: Catalog,
        members: ObjectReader,
        ownership: Ownership,
        secrets: DeclaredSecrets,
        claims: Claims,
    ) -> None:
        self._api = api
        self._catalog = catalog
        self._members = members
        self._ownership = ownership
        self._secrets = secrets
        self._claims = claims

    async def of_deploy(
        self, wanted: Wanted, release: Installed | None, action: str, new: Objects, hooks: Objects
    ) -> Departure:
        """Of an install, an upgrade or a rollback. Raises if a hook is in somebody's way."""
        cascade = Cascade(self._api, self._catalog)
        remade, foreign = await self._hooked(wanted.ref, wanted, release, hooks, action, cascade)
        if release is None:
            # There is no release yet for which a loss could be approved.
            foreign += [each for each in remade if each.hazard or each.holds_data]
        if foreign:
            names = some_of({each.id for each in foreign if not each.follows} or {foreign[0].id})
            message = f"the chart's hooks would delete or overwrite {names}, which is not theirs"
            raise conflict("Unmanaged", f"{message}; rename the hook, or delete that first")
        if release is None:
            return Departure(tuple(remade))
        old = {"upgrade": release.base_objects, "rollback": release.base_objects | release.objects}
        leaving = [key for key in (*old.get(action, ()), *release.strays) if key not in new]
        # Here Helm goes by the live object, and by the exact word.
        kept = [
            k for k in leaving if release.can_see(k) and lookup(release.live(k), POLICY) == "keep"
        ]
        return await self._departure(wanted, release, leaving, kept, remade, cascade)

    async def of_overwrites(
        self, wanted: Wanted, release: Installed | None, lives: Objects, old: Objects, new: Objects
    ) -> list[Loss]:
        """What the objects that stay lose, when Helm goes from the `old` manifest to the `new`."""
        results = new | {
            key: written_over(live, new[key], applied_fields(live), old.get(key))
            for key, live in lives.items()
        }
        losses: list[Loss] = []
        for key, live in lives.items():
            generated: Words = frozenset()
            if is_blank(new[key]) and not is_blank(old.get(key)):
                generated = words_in(values_of(live).values())
            elif not self._is_from_failed_install(live, release):
                generated = await self._secrets.generated(live, results.values(), release, wanted)
            losses += overwrite_losses(live, results[key], generated)
        return losses

    async def of_repair(
        self, wanted: Wanted, release: Installed, live: Object, restored: Object
    ) -> tuple[Loss, ...]:
        """What an edited object loses that no manifest has, when the stored one is restored."""
        rotated = await self._secrets.is_rotated(live, restored, release, wanted)
        return (entry_loss(live),) if rotated else ()

    async def of_uninstall(self, release: Installed) -> Departure:
        cascade, listed = Cascade(self._api, self._catalog), release.base_objects | release.objects
        leaving = [*listed, *release.strays]
        # Here Helm goes by the manifest, and keeps an object whatever its policy says.
        kept = [key for key, body in listed.items() if lookup(body, POLICY) is not None]
        hooked: list[Loss] = []
        if not self.handed(release, leaving):
            hooks = await self._members.hooks(release.ref, release.history.last.contents)
            hooked, foreign = await self._hooked(
                release.ref, None, release, hooks, "delete", cascade
            )
            hooked += (
                replace(each, hazard=f"a hook would delete {each.id}, which is not its own")
                for each in foreign
            )
        return await self._departure(None, release, leaving, kept, hooked, cascade)

    async def of_strays(self, wanted: Wanted, release: Installed) -> Departure:
        cascade = Cascade(self._api, self._catalog)
        return await self._departure(wanted, release, release.strays, (), [], cascade)

    async def precious(self, wanted: Wanted, release: Installed, leaving: Objects) -> list[Key]:
        """Those of the objects whose delete would need a person."""
        cascade, found = Cascade(self._api, self._catalog), []
        for key in leaving:
            losses = (await self._departure(wanted, release, [key], (), [], cascade)).losses
            if any(each.hazard or each.holds_data for each in losses):
                found.append(key)
        return found

    async def of_objects(self, lives: Objects) -> list[Loss]:
        cascade = Cascade(self._api, self._catalog)
        return [each for live in lives.values() for each in await _losses(cascade, live, True)]

    def handed(self, release: Installed, leaving: Collection[Key]) -> tuple[Key, ...]:
        lives = {key: release.live(key) if release.can_see(key) else None for key in leaving}
        return tuple(
            k for k, live in lives.items() if self._ownership.is_spared(release.ref, k, live)
        )

    async def _departure(
        self,
        wanted: Wanted | None,
        release: Installed,
        leaving: Collection[Key],
        kept: Collection[Key],
        hooked: list[Loss],
        cascade: Cascade,
    ) -> Departure:
        handed = self.handed(release, leaving)
        # A CRD that has moved from the chart's templates to its `crds/` stays.
        kept_crds = [key for key in leaving if wanted and key in wanted.crds and key not in handed]
        handed += tuple(kept_crds)
        doomed = (k for k in leaving if k not in handed and k not in kept and release.can_see(k))
        deleted = {key: live for key in doomed if (live := release.live(key))}
        declared = await self._secrets.among(deleted, release, wanted)
        losses = []
        for key, live in deleted.items():
            own, *others = await _losses(cascade, live, key not in declared)
            if not own.hazard and (unknown := self._claims.unknown(release.ref.key)):
                hazard = f"what it drops may have moved to {unknown}, which cannot be rendered"
                own = replace(own, hazard=hazard)
            if TAKEN_IN in live["metadata"].get("annotations", ()):
                own = replace(
                    own, hazard=own.hazard or f"{key} was there before the release had it"
                )
            losses += [own, *others]
        merged: dict[Key, Loss] = {}
        for loss in sorted((*losses, *hooked), key=lambda each: (each.follows, each.remade)):
            merged.setdefault(loss.id, loss)
        return Departure(tuple(merged.values()), deleted, handed)

    async def _hooked(
        self,
        ref: Ref,
        wanted: Wanted | None,
        release: Installed | None,
        hooks: Objects,
        action: str,
        cascade: Cascade,
    ) -> tuple[list[Loss], list[Loss]]:
        """The objects that have the names of this action's hooks: its own, and other people's.

        With any delete policy, Helm deletes such an object first, or writes over it, or fails.
        """
        history = release.history if release else None
        earlier: Objects = {}
        for revision in (*history.failed, history.base, history.last) if history else ():
            earlier |= await self._members.hooks(ref, revision.contents)
        running = {k: body for k, body in hooks.items() if deleted_in(body, action) is not None}
        own, foreign = [], []
        for key in running:
            if self._ownership.is_wanted_elsewhere(ref, key):
                foreign.append(Loss(key))
        for key, live in (await self._members.existing(running)).items():
            first, *others = await _losses(cascade, live, True)
            stateless = first.content is Content.NONE or _same_secret(live, running[key])
            if release_in(live) == ref:
                pass
            elif not is_hook(live) or release_in(live) or not (key in earlier or stateless):
                foreign.append(first)
                continue
            elif not await self._holds_data(live, running[key], release, wanted):
                first = replace(first, content=Content.NONE)
            # Helm 4 writes over a Secret that it does not delete.
            overwritten = first.holds_data and ObjectKind.of(live) == keys.SECRET
            if overwritten or deleted_in(running[key], action):
                own += [replace(first, remade=True), *others]
        return own, foreign

    async def _holds_data(
        self, live: Object, hook: Object, release: Installed | None, wanted: Wanted | None
    ) -> bool:
        """Whether a hook's object has anything that the hook does not bring back."""
        if keys.holds_data(ObjectKind.of(live), live):
            return True
        if is_passing(live) or (release and not release.history.ever_deployed):
            return False
        results = [] if is_passing(hook) else [hook]
        return bool(await self._secrets.generated(live, results, release, wanted))

    def _is_from_failed_install(self, live: Object, release: Installed | None) -> bool:
        """Nothing has come to depend on what that has generated."""
        if release is None or release.history.ever_deployed or release_in(live) != release.ref:
            return False
        taken = HANDED_OVER in live["metadata"]["annotations"] or self._ownership.has_our_mark(live)
        return not taken


async def _losses(cascade: Cascade, live: Object, generated: bool) -> list[Loss]:
    """A release's `protect` is about the release, and so does not give up a protected kind."""
    own, *others = await cascade.losses(live, generated=generated)
    if not own.hazard and keys.holds_data(ObjectKind.of(live), live):
        own = replace(own, hazard=f"Helm would delete {own.id}")
    return [own, *others]


def _same_secret(live: Object, hook: Object) -> bool:
    return ObjectKind.of(live) == keys.SECRET and live.get("data") == hook.get("data")
